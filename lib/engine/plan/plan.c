#include "engine/plan/plan.h"

#include <stdarg.h>

#include "event/diagnose.h"
#include "event/spec.h"

_Static_assert(EVENT_LIST_LIMIT < EVGROUP_LIMIT, "a group must hold all events and a leader");

bool column_part_counts_on(const struct column *column, size_t part, int cpu)
{
	const struct cpu_map *cpus = column->event->parts[part].cpus;

	if (column->refused_parts && column->refused_parts >> part & 1)
		return false;
	return cpu == CPU_ANY || !cpus || cpu_map_has(cpus, cpu);
}

void plan_clear(struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		free(plan->columns[i].note);
	free(plan->columns);
	free(plan->parts);
	free(plan->sched_groups);
	set_config_unref(plan->config);
	*plan = (struct plan){ 0 };
}

static void save_pmu_columns(const struct plan *plan, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_PMU_COLUMNS);

	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];
		const struct sched_group *sched_group = &plan->sched_groups[column->sched_group];

		SNAPSHOT_PUT(out, column->event->shift, column->refused_parts,
		             sched_group->tried ? sched_group->identity : 0,
		             sched_group->never_ran && (sched_group->split || column->stuck));
	}
	snapshot_end_section(out, section);
}

void plan_restore_trial(struct plan *plan, size_t column, const struct column_state *saved)
{
	struct sched_group *sched_group = &plan->sched_groups[plan->columns[column].sched_group];

	if (column_is_hybrid(&plan->columns[column]))
		plan->columns[column].refused_parts = saved->refused_parts;
	if (saved->tried_group != sched_group->identity)
		return;
	sched_group->tried = true;
	if (saved->never_ran) {
		sched_group->never_ran = true;
		sched_group->split = sched_group->kind == SCHED_LOOSE;
		plan->columns[column].stuck = !sched_group->split;
	}
}

HOT void plan_save_columns(const struct plan *plan, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_COLUMNS);
	bool has_pmu = false;

	snapshot_put(out, plan->n_columns);
	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];

		SNAPSHOT_PUT(out, column->identity, column->binding, column->probe_offset,
		             column->probe_version);
		has_pmu |= column->event->kind == EVENT_CORE || column->event->kind == EVENT_UNCORE;
	}
	snapshot_end_section(out, section);
	if (has_pmu)
		save_pmu_columns(plan, out);
}

int plan_find_column(const struct plan *plan, const struct column_state *saved)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].identity == saved->identity)
			return (int)i;
	return -1;
}

void column_set_note(struct column *column, enum reason refusal, const char *format, ...)
{
	va_list arguments;

	column->refusal = refusal;
	free(column->note);
	va_start(arguments, format);
	if (vasprintf(&column->note, format, arguments) < 0)
		column->note = NULL;
	va_end(arguments);
}

/* The sched_group that an open group serves; NULL for the clock. */
static struct sched_group *sched_group_of(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0)
			return &plan->sched_groups[plan_column_of(plan, evsel)->sched_group];
	return NULL;
}

static int add_member(const struct plan *plan, size_t part, struct evgroup *group)
{
	const struct column *column = &plan->columns[plan->parts[part].column];
	struct evsel *evsel = evgroup_add(group, &plan->parts[part].part->attr, (int)part);

	if (!evsel)
		return -ENOMEM;
	evsel->optional = true;
	evsel->needs_leader = plan->parts[part].part->topdown == TOPDOWN_METRIC;
	evsel->filter = column->event->kernel_filter;
	if (column->event->kind == EVENT_UPROBE) {
		evsel->probe_path = column->event->probe_file;
		evsel->attr.probe_offset = column->probe_offset;
	}
	if (plan->sched_groups[column->sched_group].head) {
		group->pinned = plan->sched_groups[column->sched_group].head->pinned;
		group->exclusive = plan->sched_groups[column->sched_group].head->exclusive;
	}
	group->hardware |= event_spec_needs_counter(column->event);
	return 0;
}

/* The index among `parts` of the first with that role, or n_parts. */
static size_t find_topdown(const struct plan *plan, const size_t *parts, size_t n_parts,
                           enum topdown_role role)
{
	size_t i = 0;

	while (i < n_parts && plan->parts[parts[i]].part->topdown != role)
		i++;
	return i;
}

static int add_topdown_leader(const struct event_part *metric, struct evgroup *group)
{
	struct perf_event_attr attr = event_part_topdown_leader(metric);
	struct evsel *evsel = evgroup_add(group, &attr, TAG_NONE);

	if (!evsel)
		return -ENOMEM;
	evsel->optional = true;
	return 0;
}

int plan_add_members(const struct plan *plan, const size_t *parts, size_t n_parts,
                     struct evgroup *group)
{
	size_t metric = find_topdown(plan, parts, n_parts, TOPDOWN_METRIC), leader = n_parts;
	int r = 0;

	if (metric < n_parts) {
		leader = find_topdown(plan, parts, n_parts, TOPDOWN_SLOTS);
		r = leader < n_parts ? add_member(plan, parts[leader], group)
		                     : add_topdown_leader(plan->parts[parts[metric]].part, group);
	}
	for (size_t i = 0; r == 0 && i < n_parts; i++)
		if (i != leader)
			r = add_member(plan, parts[i], group);
	return r;
}

bool plan_wants_group(const struct plan *plan, const struct evgroup *group)
{
	const struct sched_group *sched_group = sched_group_of(plan, group);

	return plan->enabled && !(plan->paused && group->hardware) &&
	       (!sched_group || sched_group->active);
}

enum reason plan_note_refusal(struct plan *plan, const struct evsel *evsel, const char *sysfs)
{
	struct column *column = plan_column_of(plan, evsel);
	enum reason reason = REASON_FAILED;
	struct error why;

	if (evsel->error == -ESTALE)
		return REASON_PENDING;
	if (evsel->error == -ENODEV && column->opened)
		return REASON_OFFLINE;
	if (evsel->filter_refused)
		error_format(&why,
		             "the kernel refused the filter \"%s\"; check its syntax and types",
		             column->event->filter);
	else if (event_diagnose(column->event, evsel->error, !plan->on_tasks, sysfs, &why))
		reason = REASON_DENIED;
	else
		reason = REASON_UNSUPPORTED;
	column_set_note(column, column->opened ? REASON_NONE : reason, "%s%s",
	                column->opened ? "not counted on some targets: " : "", why.message);
	/* Its breakpoint registers or its PMU are taken, for now. */
	return evsel->error == -ENOSPC || evsel->error == -EBUSY ? REASON_UNSCHEDULED : reason;
}
