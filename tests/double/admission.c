#include "admission.h"

#include <errno.h>

#define SLOTS 0x400
#define EVENT_AND_UMASK UINT64_C(0xffff)
#define N_COUNTERS 64

static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

const struct double_pmu *admission_find_pmu(const struct perf_event_attr *attr)
{
	uint64_t type = is_generic(attr) ? attr->config >> PERF_PMU_TYPE_SHIFT : attr->type;

	if (type == 0 || type == PERF_TYPE_RAW)
		return &double_rules.pmus[0];
	for (size_t i = 0; i < double_rules.n_pmus; i++)
		if (double_rules.pmus[i].type == type)
			return &double_rules.pmus[i];
	return NULL;
}

static int find_code(const struct double_pmu *pmu, const struct perf_event_attr *attr,
                     uint64_t *ret)
{
	*ret = attr->config;
	if (!is_generic(attr))
		return 0;
	for (size_t i = 0; i < pmu->n_generics; i++) {
		const struct double_generic *generic = &pmu->generics[i];

		*ret = generic->code;
		if (generic->type == attr->type &&
		    generic->config == (attr->config & PERF_HW_EVENT_MASK))
			return generic->code == UINT64_MAX ? -EINVAL : 0;
	}
	return -ENOENT;
}

static uint64_t counters_for(const struct double_pmu *pmu, uint64_t code)
{
	for (size_t i = 0; i < pmu->n_constraints; i++) {
		const struct double_constraint *limit = &pmu->constraints[i];

		if ((code & limit->mask) >= limit->first && (code & limit->mask) <= limit->last)
			return limit->counters;
	}
	return pmu->general_counters;
}

/* Gives an event a counter, and moves others aside if it has to. `holders` has their masks. */
// NOLINTNEXTLINE(misc-no-recursion): each call marks one of 64 counters as seen
static bool assign(uint64_t counters, uint64_t *holders, uint64_t *seen)
{
	for (int i = 0; i < N_COUNTERS; i++) {
		uint64_t bit = UINT64_C(1) << i;

		if (!(counters & bit) || *seen & bit)
			continue;
		*seen |= bit;
		if (!holders[i] || assign(holders[i], holders, seen)) {
			holders[i] = counters;
			return true;
		}
	}
	return false;
}

/* The check at open sees an empty PMU. It skips disabled members, and on Arm such a leader too. */
static bool fits(const struct double_group *group, bool at_open)
{
	const struct double_pmu *pmu = group->events[group->count - 1].pmu;
	uint64_t holders[N_COUNTERS] = { 0 };

	if (!at_open && pmu->watchdog)
		assign(counters_for(pmu, pmu->watchdog), holders, &(uint64_t){ 0 });
	for (size_t i = 0; i < group->count; i++) {
		const struct double_event *event = &group->events[i];
		bool checked = pmu->kind != DOUBLE_ARM && (event->leads || i == group->count - 1);

		if (event->pmu != pmu || (at_open && event->disabled && !checked))
			continue;
		if (!assign(event->counters, holders, &(uint64_t){ 0 }))
			return false;
	}
	return true;
}

static bool is_led_by_slots(const struct double_group *group)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->events[i].leads)
			return group->events[i].code == SLOTS;
	return false;
}

static bool suits_pmu(const struct double_pmu *pmu, const struct perf_event_attr *attr,
                      bool machine_wide)
{
	bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
	                attr->exclude_idle || attr->exclude_host || attr->exclude_guest;

	if (pmu->kind == DOUBLE_UNCORE)
		return machine_wide && !excludes;
	return pmu->kind != DOUBLE_MSR || !excludes;
}

static bool suits_group(const struct double_group *group, const struct double_event *event,
                        const struct perf_event_attr *attr)
{
	for (size_t i = 0; event->pmu->kind != DOUBLE_MSR && i < group->count; i++)
		if (group->events[i].pmu != event->pmu && group->events[i].pmu->kind != DOUBLE_MSR)
			return false;
	if (event->counters >> FIRST_METRIC_COUNTER)
		return is_led_by_slots(group) && !(event->code & ~EVENT_AND_UMASK) &&
		       !attr->config1 && !attr->config2;
	return group->count < GROUP_LIMIT;
}

/* A pinned or exclusive member, or one that inherits unlike its leader, the real kernel refuses. */
int admission_add(struct double_group *group, const struct perf_event_attr *attr, bool leads,
                  bool machine_wide, int cpu)
{
	struct double_event event = {
		.pmu = admission_find_pmu(attr),
		.leads = leads,
		.disabled = attr->disabled && !attr->enable_on_exec,
	};
	int r;

	if (!event.pmu)
		return -ENOENT;
	r = find_code(event.pmu, attr, &event.code);
	if (cpu >= 0 && event.pmu->cpu != UINT64_MAX && event.pmu->cpu != (uint64_t)cpu)
		return -ENOENT;
	if (r < 0)
		return r;
	/* x86 checks an event on a copy of one of its PMU's CPUs, and cannot allocate that. */
	if (event.pmu->cpu == NO_CPU)
		return -ENOMEM;
	event.counters = counters_for(event.pmu, event.code);
	if (!suits_pmu(event.pmu, attr, machine_wide) || !suits_group(group, &event, attr))
		return -EINVAL;
	group->events[group->count++] = event;
	return fits(group, true) ? 0 : -EINVAL;
}

bool admission_can_run(const struct double_group *group)
{
	return fits(group, false);
}
