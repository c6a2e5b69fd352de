#include "engine/bpf/view_flush.h"

/* A perf event counts the switch to the idle task too late: in the idle slice. */
static bool counts_while_idle(const struct feed *feed, const struct event_spec *event)
{
	if (feed->counter->source == WORD_SWITCHES)
		return false;
	if (feed->counter->kind != WORD_COUNT || event->kind != EVENT_SOFTWARE)
		return true;
	switch (event->parts[0].attr.config) {
	case PERF_COUNT_SW_CPU_MIGRATIONS:
	case PERF_COUNT_SW_PAGE_FAULTS:
	case PERF_COUNT_SW_PAGE_FAULTS_MIN:
	case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
	case PERF_COUNT_SW_ALIGNMENT_FAULTS:
	case PERF_COUNT_SW_EMULATION_FAULTS:
		return false;
	default:
		return true;
	}
}

static bool counts_idle_cpus(const struct column_map *map)
{
	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++)
		if (counts_while_idle(feed, map->plan->columns[feed->column].event))
			return true;
	return false;
}

/* An idle task has no software event but the clocks, which the remainder leaves out. */
static bool remainder_counts_idle_tasks(const struct column_map *map)
{
	const struct plan *plan = map->plan;

	if (!plan->config->remainder_events)
		return false;
	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++)
		if (plan->config->remainder_events[feed->column] &&
		    plan->columns[feed->column].event->kind != EVENT_SOFTWARE)
			return true;
	return false;
}

struct view_flush view_flush_choose(const struct binding_table *members,
                                    const struct core_client *client)
{
	const struct column_map *map = members->context.columns;

	if (client->needs_cpus)
		return (struct view_flush){ 1U << OWNER_CPU |
			                    (counts_idle_cpus(map) ? FLUSH_IDLE : 0) };
	if (client->detail[TABLE_TASKS] != DETAIL_NONE)
		return (struct view_flush){ 1U << OWNER_TASK };
	if (remainder_counts_idle_tasks(map))
		return (struct view_flush){ 1U << OWNER_CGROUP | FLUSH_IDLE };
	return (struct view_flush){ 1U << OWNER_CGROUP, .follows_root = true };
}

static HOT bool has_root_cgroup(const struct binding_table *members)
{
	const struct accounts *accounts = members->context.accounts;
	const struct account *root = accounts_find_cgroup(accounts, accounts->root_id);
	const struct row_binding *binding = root ? binding_table_find(members, root->id) : NULL;

	return binding && binding->verdict.role & ROLE_MEMBER;
}

HOT void view_flush_run(const struct view_flush *flush, const struct binding_table *members)
{
	unsigned idle = flush->follows_root && has_root_cgroup(members) ? FLUSH_IDLE : 0;

	bpf_table_flush(members->context.accounts->table, flush->owner_mask | idle,
	                members->membership.config->cpus);
}
