#include "engine/plan/plan_init.h"

#include "base/digest.h"
#include "engine/plan/grouping.h"
#include "event/spec.h"

static bool has_cpu_for(const struct set_config *config, const struct event_spec *event)
{
	for (size_t i = 0; i < event->n_parts; i++)
		for (size_t j = 0; j < event->parts[i].cpus->count; j++)
			if (set_config_wants_cpu(config, event->parts[i].cpus->cpus[j]))
				return true;
	return false;
}

static int init_column(struct column *column, const struct set_config *config,
                       const struct event_spec *event)
{
	AUTO_CLEAR(buffer) identity = { 0 };

	*column = (struct column){ .event = event, .fresh = true };
	buffer_add(&identity, event->name, strlen(event->name) + 1);
	event_spec_identity(event, &identity);
	column->identity = digest_add(DIGEST_INITIAL, identity.data, identity.size);
	if (event->unavailable)
		column_set_note(column, event->denied ? REASON_DENIED : REASON_UNSUPPORTED, "%s",
		                event->unavailable);
	else if (column_is_hybrid(column) && !has_cpu_for(config, event))
		column_set_note(column, REASON_UNSUPPORTED,
		                "none of the set's CPUs is of the type %s", event->parts[0].pmu);
	else if (event->caveat)
		column_set_note(column, REASON_NONE, "%s", event->caveat);
	return identity.failed ? -ENOMEM : 0;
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
		const struct event_spec *event = &config->events.events[i];

		n_parts += event->n_parts;
		n_countable += !event->unavailable && event->n_parts > 0 && !event->measure;
	}
	*plan = (struct plan){
		.config = set_config_ref(config),
		.rotating = config->slots > 0 && n_countable > config->slots,
	};
	if (allocate(plan, n_columns, n_parts) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < n_columns; i++) {
		if (init_column(&plan->columns[i], config, &config->events.events[i]) < 0)
			return -ENOMEM;
		plan->has_measures |= config->events.events[i].measure != NULL;
	}
	grouping_choose(plan);
	return 0;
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
	for (size_t i = 0; i < n_columns; i++)
		if (init_column(&plan->columns[i], plan->config, whole->columns[columns[i]].event) <
		    0)
			return -ENOMEM;
	grouping_copy(plan, whole, columns);
	return 0;
}
