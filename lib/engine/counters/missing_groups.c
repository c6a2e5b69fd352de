#include "engine/counters/missing_groups.h"

#include "base/hash.h"

/* With fewer members, a leader that counts nothing costs more than the reads that it saves. */
#define INHERITED_GROUP_MIN 3

static const struct perf_event_attr dummy = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.exclude_kernel = 1,
	.exclude_hv = 1,
};

struct gaps {
	const struct missing_request *request;
	const struct plan *plan;
	/* Where the target is counted: the online CPUs, or CPU_ANY alone. */
	const int *cpus;
	size_t n_cpus;
	/* By part, then by CPU. */
	bool *missing;
	/* Room for one group's parts and CPUs. */
	size_t *members;
	int *group_cpus;
};

static bool *missing(const struct gaps *gaps, size_t part, size_t cpu_index)
{
	return &gaps->missing[part * gaps->n_cpus + cpu_index];
}

static bool wants_part(const struct missing_request *request, const struct plan_part *part, int cpu)
{
	const struct column *column = &request->plan->columns[part->column];

	return request->wanted[part->column] &&
	       (cpu == CPU_ANY || set_config_wants_cpu(request->plan->config, cpu)) &&
	       column_part_counts_on(column, (size_t)(part->part - column->event->parts), cpu);
}

static void mark_open(struct gaps *gaps, const struct evgroup *group, const struct evsel *evsel)
{
	/* The kernel moves an uncore event along when its CPU goes, so it is never opened again. */
	bool everywhere = gaps->plan->on_tasks ||
	                  plan_column_of(gaps->plan, evsel)->event->kind == EVENT_UNCORE;

	for (size_t i = 0; i < gaps->n_cpus; i++) {
		int at = cpu_map_index(group->cpus, gaps->cpus[i]);

		if (everywhere || (at >= 0 && evsel_slot(evsel, (size_t)at)->item.fd >= 0))
			*missing(gaps, (size_t)evsel->tag, i) = false;
	}
}

static void find_gaps(struct gaps *gaps)
{
	const struct evlist *evlist;

	for (size_t part = 0; part < gaps->plan->n_parts; part++)
		for (size_t i = 0; i < gaps->n_cpus; i++)
			*missing(gaps, part, i) =
			        wants_part(gaps->request, &gaps->plan->parts[part], gaps->cpus[i]);
	DL_FOREACH (gaps->request->open, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			if (evsel->tag >= 0)
				mark_open(gaps, group, evsel);
}

/* Takes the CPUs that lack all of the members, and returns how many there are. */
static size_t take_cpus(struct gaps *gaps, size_t n_members)
{
	size_t count = 0;

	for (size_t i = 0; i < gaps->n_cpus; i++) {
		size_t lacking = 0;

		for (size_t m = 0; m < n_members; m++)
			lacking += *missing(gaps, gaps->members[m], i);
		if (lacking < n_members)
			continue;
		for (size_t m = 0; m < n_members; m++)
			*missing(gaps, gaps->members[m], i) = false;
		gaps->group_cpus[count++] = gaps->cpus[i];
	}
	return count;
}

static int add_extra(struct evgroup *group, const struct perf_event_attr *attr, int tag)
{
	struct evsel *evsel = evgroup_add(group, attr, tag);

	if (!evsel)
		return -ENOMEM;
	evsel->optional = true;
	return 0;
}

/* Software events need a leader of their own PMU (see plan.c), and each clock is a PMU apart. */
static void choose_leader(struct gaps *gaps, size_t n_members)
{
	for (size_t m = 0; m < n_members; m++) {
		size_t part = gaps->members[m];
		const struct perf_event_attr *attr = &gaps->plan->parts[part].part->attr;

		if (attr->type == PERF_TYPE_SOFTWARE && attr->config > PERF_COUNT_SW_TASK_CLOCK) {
			gaps->members[m] = gaps->members[0];
			gaps->members[0] = part;
			return;
		}
	}
}

/* Top-down events cannot count apart, even when the rest of their group has to. */
static bool share_group(const struct plan *plan, size_t first, size_t other)
{
	const struct plan_part *a = &plan->parts[first], *b = &plan->parts[other];

	if (plan->sched_groups[plan->columns[a->column].sched_group].split && a != b &&
	    !(a->part->topdown && b->part->topdown))
		return false;
	return a->group == b->group;
}

/* Adds the group of a part that is missing on one CPU, for all CPUs that lack the same. */
static int add_group(struct gaps *gaps, size_t first, size_t cpu_index, struct evlist *evlist)
{
	const struct plan *plan = gaps->plan;
	const struct sched_group *sched_group =
	        &plan->sched_groups[plan->columns[plan->parts[first].column].sched_group];
	const struct perf_event_attr *attr = &plan->parts[first].part->attr;
	size_t n_members = 0, n_cpus;
	struct evgroup *group;

	for (size_t part = first; part < plan->n_parts; part++)
		if (share_group(plan, first, part) && *missing(gaps, part, cpu_index))
			gaps->members[n_members++] = part;
	if (sched_group->kind == SCHED_AUTOMATIC)
		choose_leader(gaps, n_members);
	n_cpus = take_cpus(gaps, n_members);
	group = evlist_add_group(evlist, gaps->group_cpus, n_cpus);
	if (!group)
		return -ENOMEM;

	/*
	 * When an inherited group's read fails, members can be read one by one, but its leader
	 * cannot. So such a group is read in one call only behind a leader whose count nobody
	 * needs.
	 */
	group->read_together = n_members > 1;
	if (gaps->request->kind == TARGET_PROCESS) {
		group->read_together =
		        sched_group->kind == SCHED_AUTOMATIC && n_members >= INHERITED_GROUP_MIN;
		if (attr->type != PERF_TYPE_TRACEPOINT)
			attr = &dummy;
		if (group->read_together && add_extra(group, attr, TAG_NONE) < 0)
			return -ENOMEM;
	}
	return plan_add_members(plan, gaps->members, n_members, group);
}

/*
 * A task's event of one core type is enabled wherever the task runs. A dummy event for each CPU of
 * that type tells how long it could have counted. Returns whether it added such a clock.
 */
static int add_core_type_clock(const struct plan *plan, struct evlist *evlist)
{
	bool wanted[CPU_LIMIT] = { false };
	int cpus[CPU_LIMIT];
	struct evgroup *clock;
	size_t n_cpus = 0;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		const struct cpu_map *own;

		if (evsel->tag < 0 || !column_is_confined(plan_column_of(plan, evsel)))
			continue;
		own = plan->parts[evsel->tag].part->cpus;
		for (size_t i = 0; i < own->count; i++)
			if (!TAKE(wanted[own->cpus[i]], true))
				cpus[n_cpus++] = own->cpus[i];
	}
	if (n_cpus == 0)
		return false;
	clock = evlist_add_group(evlist, cpus, n_cpus);
	return clock ? add_extra(clock, &dummy, TAG_CLOCK) ?: true : -ENOMEM;
}

/* A stopped event's times stand still, so it takes another event to tell how long it was wanted. */
static int add_clock(struct gaps *gaps, struct evlist *evlist)
{
	bool needed = gaps->plan->rotating;
	struct evgroup *clock;
	size_t n_cpus = 0;
	int r = gaps->plan->on_tasks ? add_core_type_clock(gaps->plan, evlist) : 0;

	if (r != 0)
		return r;
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		needed |= evsel->attr.pinned || group->pinned;
	if (!needed)
		return 0;
	for (size_t i = 0; i < gaps->n_cpus; i++) {
		const struct evgroup *group = evlist->groups;

		while (group && !cpu_map_has(group->cpus, gaps->cpus[i]))
			group = group->next;
		if (group)
			gaps->group_cpus[n_cpus++] = gaps->cpus[i];
	}
	clock = evlist_add_group(evlist, gaps->group_cpus, n_cpus);
	return clock ? add_extra(clock, &dummy, TAG_CLOCK) : -ENOMEM;
}

static void set_task_flags(const struct missing_request *request, struct evlist *evlist)
{
	bool inherit = request->kind == TARGET_PROCESS;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		evsel->attr.inherit = inherit;
		evsel->attr.inherit_thread = inherit && request->plan->config->by != BY_TOTAL;
		evsel->attr.enable_on_exec =
		        request->enable_on_exec && plan_wants_group(request->plan, group);
	}
}

int missing_groups_list(const struct missing_request *request, struct evlist **ret)
{
	static const int any = CPU_ANY;
	const struct plan *plan = request->plan;
	size_t n_cpus = plan->on_tasks ? 1 : request->online->count;
	AUTO_FREE bool *lacks = calloc(plan->n_parts * n_cpus + 1, sizeof(*lacks));
	AUTO_FREE size_t *members = calloc(plan->n_parts + 1, sizeof(*members));
	AUTO_FREE int *group_cpus = calloc(n_cpus + 1, sizeof(*group_cpus));
	AUTO(evlist) evlist = evlist_new();
	struct gaps gaps = {
		.request = request,
		.plan = plan,
		.cpus = plan->on_tasks ? &any : request->online->cpus,
		.n_cpus = n_cpus,
		.missing = lacks,
		.members = members,
		.group_cpus = group_cpus,
	};

	if (!lacks || !members || !group_cpus || !evlist)
		return -ENOMEM;
	find_gaps(&gaps);
	for (size_t part = 0; part < plan->n_parts; part++)
		for (size_t i = 0; i < n_cpus; i++)
			if (*missing(&gaps, part, i) && add_group(&gaps, part, i, evlist) < 0)
				return -ENOMEM;
	if (evlist->groups && add_clock(&gaps, evlist) < 0)
		return -ENOMEM;
	if (plan->on_tasks)
		set_task_flags(request, evlist);
	*ret = evlist->groups ? TAKE_PTR(evlist) : NULL;
	return 0;
}
