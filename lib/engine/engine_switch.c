/* Starts and stops a set's counters, and collects what they counted meanwhile. */
#include "base/clock.h"
#include "engine/source.h"
#include "engine/turns.h"

bool engine_wants_group(const struct engine *engine, const struct evgroup *group)
{
	const struct unit *unit = plan_unit_of(&engine->plan, group);

	return engine->enabled && !(engine->paused && group->hardware) && (!unit || unit->active);
}

/* Stopping comes first, so that the budget of slots is never exceeded. */
int engine_apply(struct engine *engine)
{
	struct source *source;
	int r = 0;

	for (int enable = 0; enable <= 1; enable++)
		DL_FOREACH (engine->sources, source)
			r = r < 0 ? r : source_apply(source, enable);
	return r;
}

static HOT void collect(struct engine *engine, uint64_t now_usec, bool commit)
{
	uint64_t wall_nsec = counts_gain(now_usec, engine->wall_mark_usec) * NSEC_PER_USEC;
	struct row *row;

	ENGINE_CALL(engine, collect, engine, commit);
	for (size_t i = 0; i < engine->plan.n_columns; i++)
		if (engine->plan.columns[i].event->kind == EVENT_WALL_TIME)
			DL_FOREACH (engine->rows.list, row)
				tally_add_exact(&row->tallies[i], wall_nsec);
	if (commit)
		engine->wall_mark_usec = now_usec;
}

HOT void engine_collect(struct engine *engine, uint64_t now_usec, bool commit)
{
	if (engine->enabled)
		collect(engine, now_usec, commit);
}

static bool has_counters(const struct engine *engine)
{
	for (size_t i = 0; i < engine->plan.n_units; i++)
		if (engine->plan.units[i].n_counters > 0)
			return true;
	return false;
}

/* Collecting on both sides of the change keeps stopped time out of every estimate. */
int engine_set_state(struct engine *engine, bool enabled, bool paused)
{
	bool was_enabled = engine->enabled, was_paused = engine->paused;
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	struct row *row;
	int r;

	if (enabled == was_enabled && paused == was_paused)
		return 0;
	engine_collect(engine, now, true);
	engine->enabled = enabled;
	engine->paused = paused;
	r = engine_apply(engine);
	if (r < 0) {
		engine->enabled = was_enabled;
		engine->paused = was_paused;
		engine_apply(engine);
		return r;
	}
	if (was_enabled)
		collect(engine, now, true);
	engine->wall_mark_usec = now;
	DL_FOREACH (engine->rows.list, row)
		row->cut_short |= enabled != was_enabled || has_counters(engine);
	engine->was_enabled |= enabled;
	engine->was_unpaused |= enabled && !paused;
	if (engine->turns && enabled != was_enabled)
		turns_advance(engine->turns);
	return 0;
}
