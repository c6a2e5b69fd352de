#include "engine/engine.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/loop.h"
#include "engine/probe.h"
#include "engine/source.h"
#include "engine/turns.h"
#include "engine/uprobe_watch.h"

/* With targets that never stop coming, the set must still get ready. */
#define STARTING_LIMIT_USEC (10 * USEC_PER_SEC)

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
		engine->listener.changed(engine->listener.userdata, true);
}

void engine_state_changed(struct engine *engine)
{
	if (engine->started)
		engine->listener.changed(engine->listener.userdata, false);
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
	size_t before;

	if (!engine->anchors)
		return;
	before = evlist_n_open(engine->anchors);
	DL_FOREACH_SAFE (engine->anchors->groups, group, next)
		if (all || !group->members || group->members->attr.type != PERF_TYPE_TRACEPOINT)
			evlist_remove_group(engine->anchors, group);
	engine->host->fds_used -= before - evlist_n_open(engine->anchors);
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
	if (target.failed || !engine->ready_event)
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
	engine_update_cpu_rows(engine, REASON_PENDING);
	return engine_has_failed(engine) ? 0 : engine_choose_back_end(engine, back_end, &restore);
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
	engine_catch_up_with_cpus(engine);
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
	engine_destroy_back_end(engine);
	probe_cancel(engine->probe);
	uprobe_watch_free(engine->uprobes);
	turns_free(engine->turns);
	drop_anchors(engine, true);
	evlist_free(engine->anchors);
	loop_event_free(engine->ready_event);
	loop_event_free(engine->busy_retry);
	rows_clear(&engine->rows);
	plan_clear(&engine->plan);
	buffer_clear(&engine->scratch);
	set_config_unref(engine->config);
	cpu_map_free(engine->changed_cpus);
	free(engine->cpu_rows);
	free(engine);
}
