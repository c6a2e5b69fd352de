#include "engine/plan.h"

#include <stdarg.h>

#include "base/digest.h"

/* A metric with more hardware inputs than this is not worth trying to schedule at once. */
#define METRIC_GROUP_LIMIT 4

#define NO_UNIT SIZE_MAX

_Static_assert(EVENT_LIST_LIMIT < EVGROUP_LIMIT, "a group must hold all events and a leader");

static bool has_parts(const struct event_spec *event)
{
	return !event->unavailable && event->n_parts > 0;
}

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

static size_t new_unit(struct plan *plan, enum unit_kind kind)
{
	plan->units[plan->n_units] = (struct unit){ .kind = kind, .active = true };
	return plan->n_units++;
}

static void join(struct plan *plan, struct column *column, size_t unit)
{
	column->unit = unit;
	plan->units[unit].size++;
	plan->units[unit].n_counters += event_spec_needs_counter(column->event);
}

static bool is_unplaced(const struct column *column)
{
	return column->unit == NO_UNIT && has_parts(column->event);
}

/* A group with nothing to schedule is as well served by the automatic one. */
static void place_groups(struct plan *plan, const struct event_spec *events)
{
	for (size_t first = 0, end; first < plan->n_columns; first = end) {
		const struct event_spec *leader = &events[first];
		bool binds = false;
		size_t unit;

		for (end = first; end < plan->n_columns; end++) {
			const struct event_spec *event = &events[end];

			if (event->group != leader->group)
				break;
			binds |= has_parts(event) && (plan->rotating || !is_free(event));
		}
		if (leader->group == 0 || !binds)
			continue;
		unit = new_unit(plan, leader->weak ? UNIT_LOOSE : UNIT_STRICT);
		plan->units[unit].head = leader->n_parts > 0 ? &leader->parts[0].attr : NULL;
		for (size_t i = first; i < end; i++)
			if (is_unplaced(&plan->columns[i]))
				join(plan, &plan->columns[i], unit);
	}
}

/* Whether a metric's ratio would be the better for this column sharing its time with the others. */
static bool shares_time(const struct plan *plan, const struct expr *expr, size_t index)
{
	const struct column *column = &plan->columns[index];

	if (!expr_uses(expr, index) || !has_parts(column->event) || is_pinned(column->event))
		return false;
	if (column->unit != NO_UNIT && column->event->group != 0)
		return false;
	return plan->rotating || column->event->kind == EVENT_CORE;
}

/* Inputs join the unit of an earlier metric that shares one of them, if there is room. */
static void place_metric(struct plan *plan, const struct expr *expr, unsigned room)
{
	size_t unit = NO_UNIT;
	unsigned n_new = 0;

	for (size_t i = 0; i < plan->n_columns; i++) {
		if (!shares_time(plan, expr, i))
			continue;
		if (plan->columns[i].unit == NO_UNIT)
			n_new++;
		else
			unit = plan->columns[i].unit;
	}
	if (unit == NO_UNIT || plan->units[unit].size + n_new > room) {
		if (n_new < 2 || n_new > room)
			return;
		unit = new_unit(plan, UNIT_LOOSE);
	}
	for (size_t i = 0; i < plan->n_columns; i++)
		if (shares_time(plan, expr, i) && plan->columns[i].unit == NO_UNIT)
			join(plan, &plan->columns[i], unit);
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
	size_t open_units[2] = { NO_UNIT, NO_UNIT };

	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];
		size_t *automatic = &open_units[column->event->kind == EVENT_TRACEPOINT];

		if (column->unit != NO_UNIT)
			continue;
		if (!has_parts(column->event) || plan->rotating || !is_free(column->event)) {
			join(plan, column, new_unit(plan, UNIT_LOOSE));
			continue;
		}
		if (*automatic == NO_UNIT)
			*automatic = new_unit(plan, UNIT_AUTOMATIC);
		join(plan, column, *automatic);
	}
}

static bool share_group(const struct plan *plan, const struct plan_part *a,
                        const struct plan_part *b)
{
	const struct column *left = &plan->columns[a->column], *right = &plan->columns[b->column];

	if (left->unit != right->unit || left == right)
		return false;
	if (left->event->kind == EVENT_UPROBE || right->event->kind == EVENT_UPROBE)
		return false;
	if (!a->part->cpus || !b->part->cpus)
		return a->part->cpus == b->part->cpus;
	return strcmp(a->part->pmu, b->part->pmu) == 0;
}

static void add_parts(struct plan *plan, size_t index)
{
	struct column *column = &plan->columns[index];

	column->first_part = plan->n_parts;
	for (size_t i = 0; has_parts(column->event) && i < column->event->n_parts; i++) {
		struct plan_part *part = &plan->parts[plan->n_parts++], *other = plan->parts;

		*part = (struct plan_part){ .column = index, .part = &column->event->parts[i] };
		if (plan->units[column->unit].size == 1)
			other = part;
		while (other < part && !share_group(plan, other, part))
			other++;
		part->group = other < part ? other->group : plan->n_groups++;
	}
}

static int init_column(struct column *column, const struct event_spec *event)
{
	AUTO_CLEAR(buffer) identity = { 0 };

	*column = (struct column){ .event = event, .unit = NO_UNIT, .fresh = true };
	buffer_add(&identity, event->name, strlen(event->name) + 1);
	event_spec_identity(event, &identity);
	column->identity = digest_add(DIGEST_INITIAL, identity.data, identity.size);
	if (event->unavailable)
		column_set_note(column, event->denied ? REASON_DENIED : REASON_UNSUPPORTED, "%s",
		                event->unavailable);
	else if (event->caveat)
		column_set_note(column, REASON_NONE, "%s", event->caveat);
	return identity.failed ? -ENOMEM : 0;
}

/* Open fds can serve any grouping but one that the config or the rotation dictates. */
static void bind_columns(struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];
		const struct unit *unit = &plan->units[column->unit];

		if (!plan->rotating && (unit->kind != UNIT_STRICT || unit->n_counters == 0))
			continue;
		column->binding = plan->rotating;
		for (size_t j = 0; j < plan->n_columns; j++)
			if (plan->columns[j].unit == column->unit)
				column->binding += plan->columns[j].identity;
	}
}

int plan_init(struct plan *plan, const struct set_config *config)
{
	size_t n_columns = config->events.count, n_parts = 0, n_countable = 0;

	for (size_t i = 0; i < n_columns; i++) {
		n_parts += config->events.events[i].n_parts;
		n_countable += has_parts(&config->events.events[i]);
	}
	*plan = (struct plan){ .rotating = config->slots > 0 && n_countable > config->slots };
	plan->columns = calloc(n_columns + 1, sizeof(*plan->columns));
	plan->units = calloc(n_columns + 1, sizeof(*plan->units));
	plan->parts = calloc(n_parts + 1, sizeof(*plan->parts));
	if (!plan->columns || !plan->units || !plan->parts)
		return -ENOMEM;
	plan->n_columns = n_columns;
	for (size_t i = 0; i < n_columns; i++)
		if (init_column(&plan->columns[i], &config->events.events[i]) < 0)
			return -ENOMEM;

	place_groups(plan, config->events.events);
	for (size_t i = 0; i < config->n_metrics; i++)
		place_metric(plan, config->metrics[i].expr,
		             plan->rotating ? config->slots : METRIC_GROUP_LIMIT);
	place_rest(plan);
	bind_columns(plan);
	for (size_t i = 0; i < n_columns; i++)
		add_parts(plan, i);
	return 0;
}

void plan_clear(struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		free(plan->columns[i].note);
	free(plan->columns);
	free(plan->parts);
	free(plan->units);
	*plan = (struct plan){ 0 };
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

struct unit *plan_unit_of(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0)
			return &plan->units[plan_column_of(plan, evsel)->unit];
	return NULL;
}

struct evsel *plan_add_member(const struct plan *plan, size_t part, struct evgroup *group)
{
	const struct column *column = &plan->columns[plan->parts[part].column];
	struct evsel *evsel = evgroup_add(group, &plan->parts[part].part->attr, (int)part);

	if (!evsel)
		return NULL;
	evsel->optional = true;
	evsel->filter = column->event->filter;
	if (column->event->kind == EVENT_UPROBE) {
		evsel->probe_path = column->event->probe_file;
		evsel->attr.probe_offset = column->probe_offset;
	}
	if (plan->units[column->unit].head) {
		group->pinned = plan->units[column->unit].head->pinned;
		group->exclusive = plan->units[column->unit].head->exclusive;
	}
	group->hardware |= event_spec_needs_counter(column->event);
	return evsel;
}
