#include "engine/engine.h"

#include <stdarg.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/digest.h"
#include "build-config.h"
#include "engine/probe.h"
#include "engine/source.h"
#include "engine/turns.h"
#include "engine/uprobe_watch.h"
#include "event/diagnose.h"

/* With targets that never stop coming, the set must still get ready. */
#define STARTING_LIMIT_USEC (10 * USEC_PER_SEC)

/* When to try again an event that found its breakpoint register or PMU taken. The wait doubles. */
#define BUSY_RETRY_USEC (100 * USEC_PER_MSEC)
#define BUSY_RETRY_LIMIT_USEC USEC_PER_MINUTE

static void restore_clear(struct restore *restore)
{
	free(restore->columns);
	free(restore->rebound);
}

void engine_hold(struct engine *engine)
{
	engine->n_holds++;
}

void engine_release(struct engine *engine)
{
	if (--engine->n_holds == 0 && engine->started)
		event_active(engine->ready_event, 0, 0);
}

bool engine_is_starting(const struct engine *engine)
{
	return !engine->ready &&
	       clock_usec(CLOCK_MONOTONIC) - engine->start_usec < STARTING_LIMIT_USEC;
}

void engine_fds_changed(struct engine *engine)
{
	if (engine->started)
		engine->listener.fds_changed(engine->listener.userdata);
}

void engine_fail(struct engine *engine, struct origin origin, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(engine->failure.message, sizeof(engine->failure.message), format, arguments);
	va_end(arguments);
	engine->failure_origin = origin.file ? origin : engine->config->origin;
}

void engine_mark_gap(struct engine *engine, struct row *row, size_t column)
{
	if (row) {
		row->tallies[column].estimated = true;
		return;
	}
	DL_FOREACH (engine->rows.list, row)
		row->tallies[column].estimated = true;
}

static void on_busy_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;
	struct source *source;

	engine->busy_retry_usec = MIN(2 * engine->busy_retry_usec, BUSY_RETRY_LIMIT_USEC);
	DL_FOREACH (engine->sources, source)
		if (memchr(source->refusals, REASON_UNSCHEDULED, engine->plan.n_columns))
			source_retry(source);
}

enum reason engine_note_refusal(struct engine *engine, const struct evsel *evsel)
{
	struct column *column = plan_column_of(&engine->plan, evsel);
	struct timeval delay = timeval_from_usec(engine->busy_retry_usec);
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
	else if (event_diagnose(column->event, evsel->error, !scope_is_tasks(engine->config->scope),
	                        engine->host->sysfs, &why))
		reason = REASON_DENIED;
	else
		reason = REASON_UNSUPPORTED;
	column_set_note(column, column->opened ? REASON_NONE : reason, "%s%s",
	                column->opened ? "not counted on some targets: " : "", why.message);
	if (evsel->error != -ENOSPC && evsel->error != -EBUSY)
		return reason;
	if (!evtimer_pending(engine->busy_retry, NULL))
		event_add(engine->busy_retry, &delay);
	return REASON_UNSCHEDULED;
}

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

static void collect(struct engine *engine, uint64_t now_usec, bool commit)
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

void engine_collect(struct engine *engine, uint64_t now_usec, bool commit)
{
	if (engine->enabled)
		collect(engine, now_usec, commit);
}

/* Collecting on both sides of the change keeps stopped time out of every estimate. */
int engine_set_state(struct engine *engine, bool enabled, bool paused)
{
	bool was_enabled = engine->enabled, was_paused = engine->paused;
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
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
	engine->was_enabled |= enabled;
	engine->was_unpaused |= enabled && !paused;
	if (engine->turns && enabled != was_enabled)
		turns_advance(engine->turns);
	return 0;
}

static void destroy_back_end(struct engine *engine)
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
	destroy_back_end(engine);
	engine->n_holds = engine->probe ? 1 : 0;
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

/* `saved` names the back end whose state is in `restore`, if any. */
static int choose_back_end(struct engine *engine, const char *saved, struct restore *restore)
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
	destroy_back_end(engine);
	if (needs_bpf(engine->config))
		engine_fail(engine, engine->config->origin, "this set needs BPF: %s",
		            engine->fallback.message);
	else
		create_back_end(engine, &perf_engine_ops, NULL);
	ENGINE_CALL(engine, start, engine);
	engine_fds_changed(engine);
	engine_release(engine);
}

static int check_cpus(struct engine *engine)
{
	const struct cpu_map *listed = engine->config->cpus;
	AUTO(cpu_map) present = NULL;
	AUTO_CLEAR(buffer) text = { 0 };
	int r = listed ? cpu_map_read(engine->host->sysfs, "present", &present) : 0;

	for (size_t i = 0; r == 0 && listed && i < listed->count; i++) {
		if (cpu_map_has(present, listed->cpus[i]))
			continue;
		cpu_map_format(present, &text);
		engine_fail(engine, engine->config->cpus_origin,
		            "CPU %d does not exist (this machine has %s)", listed->cpus[i],
		            buffer_string(&text) ?: "fewer");
		break;
	}
	return r;
}

/*
 * The last close of a tracepoint blocks all tracepoint opens for 50 ms. While targets come and go,
 * a disabled event stays open on each, so that no target's close is the last.
 */
static void drop_anchors(struct engine *engine, bool all)
{
	struct evgroup *group, *next;

	if (!engine->anchors)
		return;
	engine->host->fds_used -= evlist_n_open(engine->anchors);
	DL_FOREACH_SAFE (engine->anchors->groups, group, next)
		if (all || !group->members || group->members->attr.type != PERF_TYPE_TRACEPOINT)
			evlist_remove_group(engine->anchors, group);
	engine->host->fds_used += evlist_n_open(engine->anchors);
}

static void on_ready(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;

	if (engine->ready || engine->n_holds > 0)
		return;
	engine->ready = true;
	drop_anchors(engine, !engine_follows_globs(engine));
	rows_release_unheld(&engine->rows);
	engine->listener.ready(engine->listener.userdata);
}

static void on_probed(struct engine *engine)
{
	struct source *source;

	engine->probe = NULL;
	engine->probed = true;
	if (engine->anchors)
		engine->host->fds_used += evlist_n_open(engine->anchors);
	if (engine->turns && turns_start(engine->turns) < 0)
		engine_fail(engine, engine->config->origin, "cannot start the rotation");
	/* A back end may fall back from within, which frees the source. */
	for (source = engine->sources; source;) {
		const struct engine_ops *ops = engine->ops;
		struct source *next = source->next;

		source_reconcile(source);
		source = engine->data && engine->ops == ops ? next : NULL;
	}
	engine_release(engine);
}

static int engine_init(struct engine *engine, struct snapshot *saved, struct fdbag *fds)
{
	AUTO_CLEAR(restore) restore = { .fds = fds };
	AUTO_CLEAR(buffer) target = { 0 };
	const char *back_end = NULL;
	int r;

	set_config_target_identity(engine->config, &target);
	engine->target_digest = digest_add(DIGEST_INITIAL, target.data, target.size);
	engine->ready_event = event_new(engine->host->poller->base, -1, 0, on_ready, engine);
	engine->busy_retry = evtimer_new(engine->host->poller->base, on_busy_retry, engine);
	engine->busy_retry_usec = BUSY_RETRY_USEC;
	if (target.failed || !engine->ready_event || !engine->busy_retry)
		return -ENOMEM;
	r = plan_init(&engine->plan, engine->config);
	engine->rows.n_columns = engine->plan.n_columns;
	if (r == 0 && saved)
		r = engine_load(engine, saved, &restore, &back_end);
	if (r == 0)
		r = engine_add_cpu_rows(engine);
	if (r == 0)
		r = check_cpus(engine);
	if (r == 0 && engine->plan.rotating)
		r = turns_new(engine, &engine->turns);
	if (r == 0)
		r = uprobe_watch_new(engine, &engine->uprobes);
	if (r == 0)
		r = probe_new(engine, on_probed, &engine->probe);
	if (r < 0)
		return r;
	engine_hold(engine);
	engine_update_cpu_rows(engine, true);
	return engine_has_failed(engine) ? 0 : choose_back_end(engine, back_end, &restore);
}

int engine_new(struct host *host, struct set_config *config, struct engine_listener listener,
               struct snapshot *saved, struct fdbag *fds, struct engine **ret)
{
	AUTO(engine) engine = calloc(1, sizeof(*engine));
	int r;

	if (!engine)
		return -ENOMEM;
	engine->host = host;
	engine->config = set_config_ref(config);
	engine->listener = listener;
	engine->ops = &perf_engine_ops;
	r = engine_init(engine, saved, fds);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(engine);
	return 0;
}

void engine_start(struct engine *engine, bool enabled, bool paused)
{
	struct source *source;

	engine->started = true;
	engine->start_usec = clock_usec(CLOCK_MONOTONIC);
	DL_APPEND(engine->host->engines, engine);
	DL_FOREACH (engine->sources, source)
		source_start(source);
	ENGINE_CALL(engine, start, engine);
	engine_set_state(engine, enabled, paused);
	if (engine->uprobes)
		uprobe_watch_start(engine->uprobes);
	probe_start(engine->probe);
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	if (TAKE(engine->started, false))
		DL_DELETE(engine->host->engines, engine);
	destroy_back_end(engine);
	probe_cancel(engine->probe);
	uprobe_watch_free(engine->uprobes);
	turns_free(engine->turns);
	drop_anchors(engine, true);
	evlist_free(engine->anchors);
	if (engine->ready_event)
		event_free(engine->ready_event);
	if (engine->busy_retry)
		event_free(engine->busy_retry);
	rows_clear(&engine->rows);
	plan_clear(&engine->plan);
	buffer_clear(&engine->scratch);
	set_config_unref(engine->config);
	free(engine->cpu_rows);
	free(engine);
}
