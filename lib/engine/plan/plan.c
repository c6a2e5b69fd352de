#include "engine/plan/plan.h"

#include <stdarg.h>

#include "base/digest.h"
#include "event/diagnose.h"

/* A metric with more hardware inputs than this is not worth trying to schedule at once. */
#define METRIC_GROUP_LIMIT 4

#define NO_SCHED_GROUP SIZE_MAX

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

static size_t new_sched_group(struct plan *plan, enum sched_kind kind)
{
	plan->sched_groups[plan->n_sched_groups] =
	        (struct sched_group){ .kind = kind, .active = true };
	return plan->n_sched_groups++;
}

static void join(struct plan *plan, struct column *column, size_t sched_group)
{
	column->sched_group = sched_group;
	plan->sched_groups[sched_group].size++;
	plan->sched_groups[sched_group].n_counters += event_spec_needs_counter(column->event);
}

static bool is_unplaced(const struct column *column)
{
	return column->sched_group == NO_SCHED_GROUP && has_parts(column->event);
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
			binds |= has_parts(event) && (plan->rotating || !is_free(event));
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

/* Whether a metric's ratio would be the better for this column sharing its time with the others. */
static bool shares_time(const struct plan *plan, const struct expr *expr, size_t index)
{
	const struct column *column = &plan->columns[index];

	if (!expr_uses(expr, index) || !has_parts(column->event) || is_pinned(column->event))
		return false;
	if (column->sched_group != NO_SCHED_GROUP && column->event->group != 0)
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
		if (!has_parts(column->event) || plan->rotating || !is_free(column->event)) {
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

static void add_parts(struct plan *plan, size_t index)
{
	struct column *column = &plan->columns[index];

	column->first_part = plan->n_parts;
	for (size_t i = 0; has_parts(column->event) && i < column->event->n_parts; i++) {
		struct plan_part *part = &plan->parts[plan->n_parts++], *other = plan->parts;

		*part = (struct plan_part){ .column = index, .part = &column->event->parts[i] };
		if (plan->sched_groups[column->sched_group].size == 1)
			other = part;
		while (other < part && !share_group(plan, other, part))
			other++;
		part->group = other < part ? other->group : plan->n_groups++;
	}
}

static int init_column(struct column *column, const struct event_spec *event)
{
	AUTO_CLEAR(buffer) identity = { 0 };

	*column = (struct column){ .event = event, .sched_group = NO_SCHED_GROUP, .fresh = true };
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
		const struct sched_group *sched_group = &plan->sched_groups[column->sched_group];

		if (!plan->rotating &&
		    (sched_group->kind != SCHED_STRICT || sched_group->n_counters == 0))
			continue;
		column->binding = plan->rotating;
		for (size_t j = 0; j < plan->n_columns; j++)
			if (plan->columns[j].sched_group == column->sched_group)
				column->binding += plan->columns[j].identity;
	}
}

static int allocate(struct plan *plan, size_t n_columns, size_t n_parts)
{
	plan->columns = calloc(n_columns + 1, sizeof(*plan->columns));
	plan->sched_groups = calloc(n_columns + 1, sizeof(*plan->sched_groups));
	plan->parts = calloc(n_parts + 1, sizeof(*plan->parts));
	if (!plan->columns || !plan->sched_groups || !plan->parts)
		return -ENOMEM;
	plan->n_columns = n_columns;
	return 0;
}

int plan_init(struct plan *plan, struct set_config *config)
{
	size_t n_columns = config->events.count, n_parts = 0, n_countable = 0;

	for (size_t i = 0; i < n_columns; i++) {
		n_parts += config->events.events[i].n_parts;
		n_countable += has_parts(&config->events.events[i]);
	}
	*plan = (struct plan){
		.config = set_config_ref(config),
		.rotating = config->slots > 0 && n_countable > config->slots,
	};
	if (allocate(plan, n_columns, n_parts) < 0)
		return -ENOMEM;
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

int plan_init_subset(struct plan *plan, const struct plan *whole, const size_t *columns,
                     size_t n_columns)
{
	*plan = (struct plan){
		.config = set_config_ref(whole->config),
		.on_tasks = whole->on_tasks,
		.rotating = whole->rotating,
	};
	if (allocate(plan, n_columns, whole->n_parts) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < n_columns; i++) {
		if (init_column(&plan->columns[i], whole->columns[columns[i]].event) < 0)
			return -ENOMEM;
		join(plan, &plan->columns[i], copy_sched_group(plan, whole, columns, i));
	}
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
	free(plan->sched_groups);
	set_config_unref(plan->config);
	*plan = (struct plan){ 0 };
}

HOT void plan_save_columns(const struct plan *plan, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_COLUMNS);

	snapshot_put(out, plan->n_columns);
	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];

		SNAPSHOT_PUT(out, column->identity, column->binding, column->probe_offset,
		             column->probe_version);
	}
	snapshot_end_section(out, section);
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

struct sched_group *plan_sched_group_of(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0)
			return &plan->sched_groups[plan_column_of(plan, evsel)->sched_group];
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
	if (plan->sched_groups[column->sched_group].head) {
		group->pinned = plan->sched_groups[column->sched_group].head->pinned;
		group->exclusive = plan->sched_groups[column->sched_group].head->exclusive;
	}
	group->hardware |= event_spec_needs_counter(column->event);
	return evsel;
}

bool plan_wants_group(const struct plan *plan, const struct evgroup *group)
{
	const struct sched_group *sched_group = plan_sched_group_of(plan, group);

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
