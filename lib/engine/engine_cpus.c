/* The rows that stand for CPUs, or for all of them, and what a CPU's going and coming does. */
#include "base/array.h"
#include "engine/source.h"
#include "target/cpu/topology.h"

bool engine_wants_cpu(const struct engine *engine, int cpu)
{
	return !engine->config->cpus || cpu_map_has(engine->config->cpus, cpu);
}

int engine_add_cpu_row(struct engine *engine, int cpu, const char *key)
{
	int r = ARRAY_RESERVE(engine->cpu_rows, engine->n_cpu_rows, (size_t)cpu + 1);

	if (r < 0 || engine->cpu_rows[cpu])
		return r;
	r = rows_hold(&engine->rows, key, 0, SIZE_MAX, &engine->cpu_rows[cpu]);
	if (r == 0)
		engine->cpu_rows[cpu]->hidden = false;
	return r;
}

int engine_add_cpu_rows(struct engine *engine)
{
	const struct cpu_map *online = cpu_watch_online(engine->host->cpus);
	enum by by = engine->config->by;

	if (by == BY_CGROUP || by == BY_PROCESS || by == BY_THREAD)
		return 0;
	for (size_t i = 0; i < online->count; i++) {
		int cpu = online->cpus[i], r;
		struct topology_key key;

		/* The row `all` is there even when none of the set's CPUs is. */
		if (engine_cpu_row(engine, cpu) ||
		    (by != BY_TOTAL && !engine_wants_cpu(engine, cpu)))
			continue;
		r = topology_key(engine->host->sysfs, cpu, by, &key);
		if (r == 0)
			r = engine_add_cpu_row(engine, cpu, key.text);
		if (r < 0)
			return r;
	}
	return 0;
}

void engine_update_cpu_rows(struct engine *engine, enum reason absence)
{
	const struct cpu_map *online = cpu_watch_online(engine->host->cpus);

	/* Where targets come and go, it is for the back end to say. */
	if (engine->config->scope != SCOPE_MACHINE)
		absence = REASON_NONE;
	for (size_t cpu = 0; cpu < engine->n_cpu_rows; cpu++)
		if (engine->cpu_rows[cpu])
			engine->cpu_rows[cpu]->absence = REASON_OFFLINE;
	for (size_t i = 0; i < online->count; i++)
		if (engine_cpu_row(engine, online->cpus[i]) &&
		    engine_wants_cpu(engine, online->cpus[i]))
			engine->cpu_rows[online->cpus[i]]->absence = absence;
}

static bool has_events_on(const struct engine *engine, int cpu)
{
	return engine_wants_cpu(engine, cpu) && !scope_is_tasks(engine->config->scope);
}

/* The events of a CPU that goes stay frozen when it returns, so they are opened again. */
void engine_cpu_changed(struct engine *engine, int cpu, bool online)
{
	struct source *source;
	int r;

	if (!has_events_on(engine, cpu))
		return;
	r = online ? engine_add_cpu_rows(engine) : 0;
	if (r == -ENOMEM)
		engine_fail(engine, engine->config->origin, "out of memory for the row of CPU %d",
		            cpu);
	engine_update_cpu_rows(engine, REASON_PENDING);
	DL_FOREACH (engine->sources, source) {
		source_close(source, -1, cpu);
		source_retry(source);
	}
}

void engine_catch_up_with_cpus(struct engine *engine)
{
	AUTO(cpu_map) changed = TAKE_PTR(engine->changed_cpus);
	struct source *source;

	for (size_t i = 0; changed && i < changed->count; i++) {
		int cpu = changed->cpus[i];

		if (!has_events_on(engine, cpu))
			continue;
		DL_FOREACH (engine->sources, source)
			source_close(source, -1, cpu);
		/* Nothing has counted there since it came back. */
		for (size_t column = 0;
		     cpu_watch_stay(engine->host->cpus, cpu) && column < engine->plan.n_columns;
		     column++)
			engine_mark_gap(engine, engine_cpu_row(engine, cpu), column);
	}
}
