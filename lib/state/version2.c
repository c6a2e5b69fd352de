#include "state/version2.h"

#include "state/breakdowns.h"
#include "state/records.h"

typedef void (*section_fn)(uint64_t tag, struct snapshot *in, struct arena *arena, void *state);

static void decode_sections(struct snapshot *in, struct arena *arena, section_fn decode,
                            void *state)
{
	while (in->size > 0 && !in->failed) {
		uint64_t tag = snapshot_get(in);
		struct snapshot section = snapshot_get_section(in);

		decode(tag, &section, arena, state);
		in->failed |= section.failed;
	}
}

static void decode_targets(struct snapshot *in, struct arena *arena, struct counters_state *state)
{
	in->failed |= !state->columns;
	for (struct target_state **end = &state->targets; in->size > 0; end = &(*end)->next) {
		const char *row_key = snapshot_get_string(in);
		bool unsure = snapshot_get(in);

		*end = decode_target(in, arena, state->n_columns);
		if (!*end)
			return;
		(*end)->row_key = row_key;
		(*end)->unsure = unsure;
	}
}

static void decode_tracepoints(struct snapshot *in, struct counters_state *state)
{
	in->failed |= !state->columns;
	for (size_t i = 0; !in->failed && i < state->n_columns; i++) {
		state->columns[i].hidden = snapshot_get(in);
		state->columns[i].foreign_token = snapshot_get(in);
		state->columns[i].foreign_key = (uint32_t)snapshot_get_below(in, UINT32_MAX);
	}
}

static void decode_pmu_columns(struct snapshot *in, struct counters_state *state)
{
	in->failed |= !state->columns;
	for (size_t i = 0; !in->failed && i < state->n_columns; i++) {
		state->columns[i].shift = (unsigned)snapshot_get_below(in, 64);
		state->columns[i].refused_parts = (unsigned)snapshot_get_below(in, UINT32_MAX);
		state->columns[i].tried_group = snapshot_get(in);
		state->columns[i].never_ran = snapshot_get(in);
	}
}

static void decode_counters_section(uint64_t tag, struct snapshot *in, struct arena *arena,
                                    void *state)
{
	if (tag == SECTION_COLUMNS)
		decode_columns(in, arena, state);
	else if (tag == SECTION_ONLINE_CPUS)
		decode_online_cpus(in, arena, state);
	else if (tag == SECTION_TARGETS)
		decode_targets(in, arena, state);
	else if (tag == SECTION_TRACEPOINTS)
		decode_tracepoints(in, state);
	else if (tag == SECTION_PMU_COLUMNS)
		decode_pmu_columns(in, state);
}

static void decode_binding(struct snapshot *in, struct arena *arena, bool of_tasks, size_t n_values,
                           struct binding_state *binding)
{
	binding->account = snapshot_get(in);
	binding->role = snapshot_get(in);
	binding->n_blurred = snapshot_get(in);
	if (of_tasks) {
		binding->pid = (pid_t)snapshot_get_below(in, INT32_MAX);
		binding->tid = (pid_t)snapshot_get_below(in, INT32_MAX);
		binding->start_nsec = snapshot_get(in);
		binding->since_nsec = snapshot_get(in);
	}
	binding->last = decode_words(in, arena, n_values);
}

static void decode_view(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	struct view_state *view = &state->view;
	size_t n_columns = state->counters.n_columns, n_values = 0;
	bool of_tasks;

	in->failed |= !state->counters.columns;
	view->core_instance = snapshot_get(in);
	view->seen_serial = snapshot_get(in);
	snapshot_get_bytes(in, view->seen_losses, sizeof(view->seen_losses));
	view->has_members = snapshot_get(in);
	of_tasks = snapshot_get(in);
	DECODE_ARRAY(in, arena, view->feeds, n_columns, sizeof(*view->feeds));
	for (size_t i = 0; !in->failed && i < n_columns; i++) {
		view->feeds[i].instance = snapshot_get(in);
		view->feeds[i].n_gaps = snapshot_get(in);
		view->feeds[i].n_values = snapshot_get_below(in, UINT16_MAX);
		n_values += view->feeds[i].n_values;
	}
	view->n_bindings = snapshot_get(in);
	DECODE_ARRAY(in, arena, view->bindings, view->n_bindings, 3 * sizeof(uint64_t));
	for (size_t i = 0; !in->failed && i < view->n_bindings; i++)
		decode_binding(in, arena, of_tasks, n_values, &view->bindings[i]);
}

static void decode_measure_feeds(struct snapshot *in, struct arena *arena,
                                 struct engine_state *state)
{
	struct measure_feed_state *feed;

	while (in->size > 0 && DECODE_ARRAY(in, arena, feed, 1, 5 * sizeof(uint64_t))) {
		feed->column = snapshot_get_below(in, state->counters.n_columns);
		feed->instance = snapshot_get(in);
		feed->n_losses = snapshot_get(in);
		feed->first_table = snapshot_get(in);
		feed->n_tables = snapshot_get(in);
		DECODE_ARRAY(in, arena, feed->tables, feed->n_tables, 2 * sizeof(uint64_t));
		for (size_t i = 0; !in->failed && i < feed->n_tables; i++) {
			feed->tables[i].table = snapshot_get(in);
			feed->tables[i].n_cells = snapshot_get(in);
			feed->tables[i].last = decode_words(in, arena, feed->tables[i].n_cells);
		}
		feed->next = TAKE(state->view.measure_feeds, feed);
	}
}

static void decode_cgroup_stats(struct snapshot *in, struct arena *arena,
                                struct cgroup_stats_state *state)
{
	state->counting = snapshot_get(in);
	state->highest_id = snapshot_get(in);
	state->n_cgroups = snapshot_get(in);
	DECODE_ARRAY(in, arena, state->cgroups, state->n_cgroups, 5 * sizeof(uint64_t));
	for (size_t i = 0; !in->failed && i < state->n_cgroups; i++) {
		struct cgroup_state *cgroup = &state->cgroups[i];
		size_t size = sizeof(*cgroup->counters);

		cgroup->id = snapshot_get(in);
		cgroup->row_serial = snapshot_get(in);
		cgroup->known = snapshot_get(in);
		cgroup->absent = snapshot_get(in);
		cgroup->n_counters = snapshot_get(in);
		if (DECODE_ARRAY(in, arena, cgroup->counters, cgroup->n_counters, size))
			snapshot_get_bytes(in, cgroup->counters, cgroup->n_counters * size);
	}
}

static void decode_ended_owners(struct snapshot *in, struct arena *arena, struct view_state *view)
{
	view->n_ended_owners = in->size / sizeof(*view->ended_owners);
	if (DECODE_ARRAY(in, arena, view->ended_owners, view->n_ended_owners, 0))
		snapshot_get_bytes(in, view->ended_owners,
		                   view->n_ended_owners * sizeof(*view->ended_owners));
}

static void decode_engine(struct snapshot *in, struct engine_state *state)
{
	state->flags = snapshot_get(in);
	state->last_serial = snapshot_get(in);
	state->wall_mark_usec = snapshot_get(in);
	state->target_digest = snapshot_get(in);
	state->n_omitted_gone = snapshot_get(in);
	state->backend = (enum backend_kind)snapshot_get_below(in, BACKEND_BPF + 1);
}

static void decode_set_section(uint64_t tag, struct snapshot *in, struct arena *arena,
                               void *userdata)
{
	struct set_state *state = userdata;

	switch (tag) {
	case SECTION_SET:
		decode_set_head(in, state);
		break;
	case SECTION_ALERTS:
		state->alerts = *in;
		break;
	case SECTION_ALERT_DETAILS:
		state->alert_details = *in;
		break;
	case SECTION_ALERT_FIRINGS:
		state->alert_firings = *in;
		break;
	case SECTION_ALERT_RING:
		state->alert_ring = *in;
		break;
	case SECTION_HISTORY:
		state->history = *in;
		break;
	case SECTION_ENGINE:
		decode_engine(in, &state->engine);
		break;
	case SECTION_ROWS:
		decode_rows(in, arena, true, &state->engine);
		break;
	case SECTION_BREAKDOWNS:
		decode_breakdowns(in, arena, &state->engine);
		break;
	case SECTION_CGROUP_STATS:
		decode_cgroup_stats(in, arena, &state->engine.cgroup_stats);
		break;
	case SECTION_CPU_ROWS:
		decode_cpu_rows(in, arena, &state->engine);
		break;
	case SECTION_WATCH:
	case SECTION_UPROBE_WATCH:
		state->engine.watches[tag == SECTION_UPROBE_WATCH] = *in;
		break;
	case SECTION_VIEW:
		decode_view(in, arena, &state->engine);
		break;
	case SECTION_ENDED_OWNERS:
		decode_ended_owners(in, arena, &state->engine.view);
		break;
	case SECTION_MEASURE_FEEDS:
		decode_measure_feeds(in, arena, &state->engine);
		break;
	default:
		decode_counters_section(tag, in, arena, &state->engine.counters);
	}
}

int version2_decode_set(struct snapshot in, struct set_state *state)
{
	decode_sections(&in, &state->arena, decode_set_section, state);
	in.failed |= state->engine.backend == BACKEND_BPF && !state->engine.view.feeds;
	return decode_result(&in, &state->arena);
}

static void decode_core_section(uint64_t tag, struct snapshot *in, struct arena *arena,
                                void *userdata)
{
	struct core_state *state = userdata;
	struct measurement_state *measurement;
	struct shared_counter_state *counter;

	if (tag == SECTION_CORE)
		state->token = snapshot_get(in);
	if (tag == SECTION_MEASUREMENT && DECODE_ARRAY(in, arena, measurement, 1, 0)) {
		measurement->identity = snapshot_get(in);
		measurement->instance = snapshot_get(in);
		measurement->next = TAKE(state->measurements, measurement);
	}
	if (tag != SECTION_SHARED_COUNTER || !DECODE_ARRAY(in, arena, counter, 1, 0))
		return;
	counter->identity = snapshot_get(in);
	counter->instance = snapshot_get(in);
	counter->first_word = snapshot_get(in);
	decode_sections(in, arena, decode_counters_section, &counter->counters);
	counter->next = TAKE(state->counters, counter);
}

int version2_decode_core(struct snapshot in, struct core_state *state)
{
	decode_sections(&in, &state->arena, decode_core_section, state);
	return decode_result(&in, &state->arena);
}
