#include "engine/plan/grouping.h"

/* A metric with more hardware inputs than this is not worth trying to schedule at once. */
#define METRIC_GROUP_LIMIT 4

#define NO_SCHED_GROUP SIZE_MAX

static bool is_pinned(const struct event_spec *event)
{
	return event->parts[0].attr.pinned || event->parts[0].attr.exclusive;
}

/*
 * Whether it may join an automatic group, whose leader stays open as long as any member. A
 * breakpoint would keep its register, and a uprobe is never inherited and follows its file.
 */
static bool is_free(const struct event_spec *event)
{
	return (event->kind == EVENT_SOFTWARE || event->kind == EVENT_TRACEPOINT ||
	        event->kind == EVENT_MSR) &&
	       !is_pinned(event);
}

static size_t new_sched_group(struct plan *plan, enum sched_kind kind)
{
	plan->sched_groups[plan->n_sched_groups] =
	        (struct sched_group){ .kind = kind, .active = true };
	return plan->n_sched_groups++;
}

/* The part that is `slots` or a top-down metric event, or NULL. */
static const struct event_part *topdown_part(const struct column *column)
{
	for (size_t i = 0; column_is_countable(column) && i < column->event->n_parts; i++)
		if (column->event->parts[i].topdown)
			return &column->event->parts[i];
	return NULL;
}

static void join(struct plan *plan, struct column *column, size_t index)
{
	struct sched_group *sched_group = &plan->sched_groups[index];
	const struct event_part *topdown = topdown_part(column);

	column->sched_group = index;
	sched_group->size++;
	sched_group->n_counters += event_spec_needs_counter(column->event);
	sched_group->has_topdown |= topdown && topdown->topdown == TOPDOWN_METRIC;
	sched_group->identity += column->identity;
}

static bool is_unplaced(const struct column *column)
{
	return column->sched_group == NO_SCHED_GROUP && column_is_countable(column);
}

/* A group with nothing to schedule is as well served by the automatic one. */
static void place_groups(struct plan *plan, const struct event_spec *events)
{
	for (size_t first = 0, end; first < plan->n_columns; first = end) {
		const struct event_spec *leader = &events[first];
		bool binds = false;
		size_t sched_group;

		for (end = first; end < plan->n_columns; end++) {
			const struct event_spec *event = &events[end];

			if (event->group != leader->group)
				break;
			binds |= column_is_countable(&plan->columns[end]) &&
			         (plan->rotating || !is_free(event));
		}
		if (leader->group == 0 || !binds)
			continue;
		sched_group = new_sched_group(plan, leader->weak ? SCHED_LOOSE : SCHED_STRICT);
		plan->sched_groups[sched_group].head =
		        leader->n_parts > 0 ? &leader->parts[0].attr : NULL;
		for (size_t i = first; i < end; i++)
			if (is_unplaced(&plan->columns[i]))
				join(plan, &plan->columns[i], sched_group);
	}
}

/*
 * Whether two top-down events cannot be in one group: each has a single counter, and a metric event
 * counts at the levels of its leader, whatever its own are.
 */
static bool topdown_clashes(const struct event_part *a, const struct event_part *b)
{
	const struct perf_event_attr *left = &a->attr, *right = &b->attr;

	return a->topdown && b->topdown &&
	       (left->config == right->config || left->exclude_user != right->exclude_user ||
	        left->exclude_kernel != right->exclude_kernel ||
	        left->exclude_host != right->exclude_host ||
	        left->exclude_guest != right->exclude_guest);
}

static bool takes_topdown(const struct plan *plan, size_t sched_group,
                          const struct event_part *part)
{
	bool found = false;

	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *other = &plan->columns[i];

		if (other->sched_group != sched_group || !topdown_part(other))
			continue;
		if (topdown_clashes(topdown_part(other), part))
			return false;
		found = true;
	}
	return found;
}

/* There is one `slots` counter, so top-down events count all the time only in one group. */
static void place_topdown(struct plan *plan)
{
	for (struct column *column = plan->columns; column < plan->columns + plan->n_columns;
	     column++) {
		const struct event_part *part = topdown_part(column);
		size_t sched_group = 0;

		if (!part || !is_unplaced(column) || is_pinned(column->event))
			continue;
		while (sched_group < plan->n_sched_groups &&
		       !takes_topdown(plan, sched_group, part))
			sched_group++;
		if (sched_group == plan->n_sched_groups)
			new_sched_group(plan, SCHED_LOOSE);
		join(plan, column, sched_group);
	}
}

/* Whether a metric's ratio would be the better for this column sharing its time with the others. */
static bool shares_time(const struct plan *plan, const struct expr *expr, size_t index)
{
	const struct column *column = &plan->columns[index];

	if (!expr_uses(expr, index) || !column_is_countable(column) || is_pinned(column->event))
		return false;
	if (column->sched_group != NO_SCHED_GROUP &&
	    (column->event->group != 0 || topdown_part(column)))
		return false;
	return plan->rotating || column->event->kind == EVENT_CORE;
}

/* Inputs join the sched_group of an earlier metric that shares one of them, if there is room. */
static void place_metric(struct plan *plan, const struct expr *expr, unsigned room)
{
	size_t sched_group = NO_SCHED_GROUP;
	unsigned n_new = 0;

	for (size_t i = 0; i < plan->n_columns; i++) {
		if (!shares_time(plan, expr, i))
			continue;
		if (plan->columns[i].sched_group == NO_SCHED_GROUP)
			n_new++;
		else
			sched_group = plan->columns[i].sched_group;
	}
	if (sched_group == NO_SCHED_GROUP || plan->sched_groups[sched_group].size + n_new > room) {
		if (n_new < 2 || n_new > room)
			return;
		sched_group = new_sched_group(plan, SCHED_LOOSE);
	}
	for (size_t i = 0; i < plan->n_columns; i++)
		if (shares_time(plan, expr, i) && plan->columns[i].sched_group == NO_SCHED_GROUP)
			join(plan, &plan->columns[i], sched_group);
}

/*
 * Tracepoints could share a group with software events, but must not. Starting any event takes the
 * groups led by its PMU off the CPU and puts them back, from an interrupt, at the head of the list
 * that each tracepoint or software event walks as it fires. If that reorders a list during a walk,
 * some counters see the occurrence twice and others never. Under a leader of their own PMU, all on
 * one list move together, and their order holds.
 */
static void place_rest(struct plan *plan)
{
	size_t open_sched_groups[2] = { NO_SCHED_GROUP, NO_SCHED_GROUP };

	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];
		size_t *automatic = &open_sched_groups[column->event->kind == EVENT_TRACEPOINT];

		if (column->sched_group != NO_SCHED_GROUP)
			continue;
		if (!column_is_countable(column) || plan->rotating || !is_free(column->event)) {
			join(plan, column, new_sched_group(plan, SCHED_LOOSE));
			continue;
		}
		if (*automatic == NO_SCHED_GROUP)
			*automatic = new_sched_group(plan, SCHED_AUTOMATIC);
		join(plan, column, *automatic);
	}
}

static bool share_group(const struct plan *plan, const struct plan_part *a,
                        const struct plan_part *b)
{
	const struct column *left = &plan->columns[a->column], *right = &plan->columns[b->column];

	if (left->sched_group != right->sched_group || left == right)
		return false;
	if (left->event->kind == EVENT_UPROBE || right->event->kind == EVENT_UPROBE)
		return false;
	if (!a->part->cpus || !b->part->cpus)
		return a->part->cpus == b->part->cpus;
	return strcmp(a->part->pmu, b->part->pmu) == 0;
}

static bool fits_group(const struct plan *plan, const struct plan_part *part, size_t group)
{
	for (const struct plan_part *other = plan->parts; part->part->topdown && other < part;
	     other++)
		if (other->group == group && topdown_clashes(other->part, part->part))
			return false;
	return true;
}

static void add_parts(struct plan *plan, size_t index)
{
	struct column *column = &plan->columns[index];

	column->first_part = plan->n_parts;
	for (size_t i = 0; column_is_countable(column) && i < column->event->n_parts; i++) {
		struct plan_part *part = &plan->parts[plan->n_parts++], *other = plan->parts;

		*part = (struct plan_part){ .column = index, .part = &column->event->parts[i] };
		if (plan->sched_groups[column->sched_group].size == 1)
			other = part;
		while (other < part &&
		       !(share_group(plan, other, part) && fits_group(plan, part, other->group)))
			other++;
		part->group = other < part ? other->group : plan->n_groups++;
	}
}

/*
 * Open fds can serve any grouping but one that the config or the rotation dictates. Nor can they
 * take in a top-down event, and a second group would take turns with the first for the `slots`
 * counter.
 */
static void bind_columns(struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];
		const struct sched_group *sched_group = &plan->sched_groups[column->sched_group];

		if (plan->rotating || sched_group->has_topdown ||
		    (sched_group->kind == SCHED_STRICT && sched_group->n_counters > 0))
			column->binding = plan->rotating + sched_group->identity;
	}
}

void grouping_choose(struct plan *plan)
{
	const struct set_config *config = plan->config;

	for (size_t i = 0; i < plan->n_columns; i++)
		plan->columns[i].sched_group = NO_SCHED_GROUP;
	place_groups(plan, config->events.events);
	place_topdown(plan);
	for (size_t i = 0; i < config->n_metrics; i++)
		place_metric(plan, config->metrics[i].expr,
		             plan->rotating ? config->slots : METRIC_GROUP_LIMIT);
	place_rest(plan);
	bind_columns(plan);
	for (size_t i = 0; i < plan->n_columns; i++)
		add_parts(plan, i);
}

/* The sched_group of the subset's column `index`, which is made for the first of its members. */
static size_t copy_sched_group(struct plan *plan, const struct plan *whole, const size_t *columns,
                               size_t index)
{
	size_t original = whole->columns[columns[index]].sched_group, copy;

	for (size_t i = 0; i < index; i++)
		if (whole->columns[columns[i]].sched_group == original)
			return plan->columns[i].sched_group;
	copy = new_sched_group(plan, whole->sched_groups[original].kind);
	plan->sched_groups[copy].head = whole->sched_groups[original].head;
	return copy;
}

void grouping_copy(struct plan *plan, const struct plan *whole, const size_t *columns)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		join(plan, &plan->columns[i], copy_sched_group(plan, whole, columns, i));
	for (size_t i = 0; i < plan->n_columns; i++)
		add_parts(plan, i);
}
