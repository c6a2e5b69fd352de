/* Which back end serves a set, and the fall back from BPF to plain perf events. */
#include "build-config.h"
#include "engine/source.h"

void engine_destroy_back_end(struct engine *engine)
{
	ENGINE_CALL(engine, destroy, engine);
	engine->data = NULL;
	engine->n_omitted = engine->n_other_fds = 0;
	while (engine->sources)
		source_free(engine->sources);
}

static int create_back_end(struct engine *engine, const struct engine_ops *ops,
                           struct restore *restore)
{
	struct error error = { "out of memory" };
	int r;

	engine->ops = ops;
	r = ops->create(engine, restore, &error);
	if (r == 0)
		return 0;
	engine_destroy_back_end(engine);
	engine_fail(engine, engine->config->scope_origin, "%s", error.message);
	/* A set that has counters to go on with must not lose them to a passing error. */
	return restore || r == -ENOMEM || r == -EMFILE ? r : 0;
}

static bool needs_bpf(const struct set_config *config)
{
	return config->engine == ENGINE_BPF ||
	       (config->scope == SCOPE_MACHINE &&
	        (config->by == BY_PROCESS || config->by == BY_THREAD));
}

static bool prefers_bpf(const struct set_config *config)
{
	if (config->engine != ENGINE_AUTO || !scope_is_cgroups(config->scope))
		return false;
	for (size_t i = 0; i < config->n_patterns; i++)
		if (strpbrk(config->patterns[i], "*?["))
			return true;
	return false;
}

static const struct engine_ops *find_bpf(UNUSED const struct engine *engine, struct error *why)
{
#if HAVE_BPF
	return bpf_engine_ops.suits(engine, why) ? &bpf_engine_ops : NULL;
#else
	error_format(why, "this build has no BPF support");
	return NULL;
#endif
}

int engine_choose_back_end(struct engine *engine, const char *saved, struct restore *restore)
{
	const struct set_config *config = engine->config;
	const struct engine_ops *ops = NULL;
	bool was_perf = saved && strcmp(saved, perf_engine_ops.name) == 0;

	if (needs_bpf(config) || (prefers_bpf(config) && !was_perf)) {
		ops = find_bpf(engine, &engine->fallback);
	} else if (prefers_bpf(config) && !engine->fallback.message[0]) {
		error_format(&engine->fallback, "its counters were opened under engine = perf");
	}
	if (!ops && needs_bpf(config)) {
		engine_fail(engine, config->origin, "this set needs BPF: %s",
		            engine->fallback.message);
		return 0;
	}
	if (ops || !prefers_bpf(config))
		engine->fallback.message[0] = '\0';
	ops = ops ?: &perf_engine_ops;
	if (saved && strcmp(saved, ops->name) == 0)
		return create_back_end(engine, ops, restore);

	for (size_t i = 0; saved && i < restore->n_columns; i++)
		if (restore->columns[i] >= 0)
			engine_mark_gap(engine, NULL, (size_t)restore->columns[i]);
	return create_back_end(engine, ops, NULL);
}

void engine_fall_back(struct engine *engine, const char *why)
{
	error_format(&engine->fallback, "%s", why);
	engine_hold(engine);
	engine_destroy_back_end(engine);
	if (needs_bpf(engine->config))
		engine_fail(engine, engine->config->origin, "this set needs BPF: %s",
		            engine->fallback.message);
	else
		create_back_end(engine, &perf_engine_ops, NULL);
	ENGINE_CALL(engine, start, engine);
	engine_fds_changed(engine);
	engine_release(engine);
}
