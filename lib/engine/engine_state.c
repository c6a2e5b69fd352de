/* Saves an engine, and reads it back under a config that may have changed. */
#include "engine/source.h"

enum {
	SAVED_ENABLED = 1,
	SAVED_PAUSED = 2,
	SAVED_WAS_ENABLED = 4,
	SAVED_WAS_UNPAUSED = 8,
};

static void save_cpus(const struct engine *engine, struct buffer *out)
{
	const struct cpu_map *online = cpu_watch_online(engine->host->cpus);

	snapshot_put(out, online->count);
	for (size_t i = 0; i < online->count; i++)
		SNAPSHOT_PUT(out, (uint64_t)online->cpus[i],
		             cpu_watch_stay(engine->host->cpus, online->cpus[i]));

	/* sysfs does not tell where an offline CPU sits, and any may be so by the next start. */
	for (size_t cpu = 0; cpu < engine->n_cpu_rows; cpu++) {
		if (engine->cpu_rows[cpu]) {
			snapshot_put_string(out, engine->cpu_rows[cpu]->key);
			snapshot_put(out, cpu);
		}
	}
	snapshot_put_string(out, NULL);
}

HOT void engine_save(const struct engine *engine, struct buffer *out)
{
	snapshot_put(out, engine->rows.last_serial);
	snapshot_put(out, (engine->enabled ? SAVED_ENABLED : 0) |
	                          (engine->paused ? SAVED_PAUSED : 0) |
	                          (engine->was_enabled ? SAVED_WAS_ENABLED : 0) |
	                          (engine->was_unpaused ? SAVED_WAS_UNPAUSED : 0));
	SNAPSHOT_PUT(out, engine->wall_mark_usec, engine->target_digest, engine->plan.n_columns);
	for (size_t i = 0; i < engine->plan.n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];

		SNAPSHOT_PUT(out, column->identity, column->binding, column->probe_offset,
		             column->probe_version);
	}
	rows_save(&engine->rows, out);
	save_cpus(engine, out);
	snapshot_put_string(out, engine->fallback.message);
	snapshot_put_string(out, engine->data ? engine->ops->name : NULL);
	ENGINE_CALL(engine, save, engine, out);
}

static int load_columns(struct plan *plan, struct snapshot *in, struct restore *restore)
{
	restore->n_columns = snapshot_get_below(in, EVENT_LIST_LIMIT + 1);
	restore->columns = calloc(restore->n_columns + 1, sizeof(*restore->columns));
	restore->rebound = calloc(restore->n_columns + 1, sizeof(*restore->rebound));
	if (!restore->columns || !restore->rebound)
		return -ENOMEM;

	for (size_t saved = 0; saved < restore->n_columns; saved++) {
		uint64_t identity = snapshot_get(in), binding = snapshot_get(in);
		uint64_t offset = snapshot_get(in), version = snapshot_get(in);

		restore->columns[saved] = -1;
		for (size_t i = 0; i < plan->n_columns; i++) {
			if (plan->columns[i].identity != identity)
				continue;
			restore->columns[saved] = (int)i;
			restore->rebound[saved] = plan->columns[i].binding != binding;
			plan->columns[i].probe_offset = offset;
			plan->columns[i].probe_version = version;
		}
	}
	return 0;
}

static int load_cpus(struct engine *engine, struct snapshot *in)
{
	uint64_t stays[CPU_LIMIT] = { 0 };
	int changed[CPU_LIMIT], r = 0;
	size_t n_changed = 0;
	const char *key;

	for (size_t n = snapshot_get_count(in); n > 0; n--) {
		size_t cpu = snapshot_get_below(in, CPU_LIMIT);

		stays[cpu] = snapshot_get(in);
	}
	for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
		if (stays[cpu] != cpu_watch_stay(engine->host->cpus, cpu))
			changed[n_changed++] = cpu;
	engine->changed_cpus = cpu_map_new(changed, n_changed);
	if (!engine->changed_cpus)
		return -ENOMEM;

	while (r == 0 && (key = snapshot_get_string(in)))
		r = engine_add_cpu_row(engine, (int)snapshot_get_below(in, CPU_LIMIT), key);
	return r;
}

int engine_load(struct engine *engine, struct snapshot *in, struct restore *restore,
                const char **ret_back_end)
{
	const char *fallback;
	uint64_t flags;
	int r;

	engine->rows.last_serial = snapshot_get(in);
	flags = snapshot_get(in);
	engine->enabled = flags & SAVED_ENABLED;
	engine->paused = flags & SAVED_PAUSED;
	engine->was_enabled = flags & SAVED_WAS_ENABLED;
	engine->was_unpaused = flags & SAVED_WAS_UNPAUSED;
	engine->wall_mark_usec = snapshot_get(in);
	/* Another target has other rows: nothing of them carries over. */
	if (snapshot_get(in) != engine->target_digest)
		return in->failed ? -EBADMSG : 0;

	r = load_columns(&engine->plan, in, restore);
	if (r == 0)
		r = rows_load(&engine->rows, in, restore->columns, restore->n_columns);
	if (r == 0)
		r = load_cpus(engine, in);
	if (r < 0)
		return r;
	fallback = snapshot_get_string(in);
	error_format(&engine->fallback, "%s", fallback ?: "");
	*ret_back_end = snapshot_get_string(in);
	for (size_t i = 0; *ret_back_end && i < restore->n_columns; i++)
		if (restore->columns[i] >= 0)
			engine->plan.columns[restore->columns[i]].fresh = false;
	restore->in = *in;
	return in->failed ? -EBADMSG : 0;
}

void engine_lend_fds(const struct engine *engine, struct fdbag *fds)
{
	const struct source *source;

	DL_FOREACH (engine->sources, source)
		source_lend_fds(source, fds);
	ENGINE_CALL(engine, lend_fds, engine, fds);
}

void engine_disown_fds(struct engine *engine, struct fdbag *fds)
{
	struct source *source;

	DL_FOREACH (engine->sources, source)
		source_disown_fds(source, fds);
}
