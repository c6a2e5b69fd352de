#include "engine/perf_engine.h"

#include "base/loop.h"

/* What a thread calls between its birth and our open is lost, and the total must say so. */
static void note_late_uprobes(struct source *source)
{
	struct plan *plan = &source->engine->plan;

	for (size_t i = 0; source->row && i < plan->n_columns; i++) {
		if (plan->columns[i].event->kind != EVENT_UPROBE || plan->columns[i].refusal)
			continue;
		engine_mark_gap(source->engine, source->row, i);
		column_set_note(
		        &plan->columns[i], REASON_NONE,
		        "a new thread is counted only from when it is noticed, as uprobes cannot "
		        "be inherited; a cgroup target is exact");
	}
}

static void on_appeared(void *userdata, struct target *target)
{
	struct feed *feed = userdata;
	struct engine *engine = feed->engine;
	struct perf_engine *perf = engine->data;
	struct source_key key = { .target = target->id, .role = feed->role };
	struct source *source;
	bool missed;

	HASH_FIND(hh, perf->unclaimed, &key, sizeof(key), source);
	missed = !source && perf->restarted && !feed->synced;
	if (source) {
		HASH_DEL(perf->unclaimed, source);
	} else if (source_new(engine, key, &source) < 0) {
		error_format(&perf->shortage, "out of memory");
		engine->n_omitted++;
		return;
	}
	perf->tasks_came_late |=
	        feed->synced && source_is_task(source) && perf_has_own_rows(engine);
	source->watch = feed->watch;
	source->target = target;
	target->userdata = source;
	perf_admit(source);
	if (missed && !perf_has_own_rows(engine))
		perf_mark_gaps(source);
	if (feed->role == SOURCE_UPROBES && feed->synced &&
	    (target->id.tid != target->id.pid || !engine_follows_globs(engine)))
		note_late_uprobes(source);
}

static void on_ended(void *userdata, struct target *target)
{
	const struct feed *feed = userdata;

	if (target->userdata)
		perf_drop(target->userdata);
	else
		feed->engine->n_omitted--;
	perf_retry_soon(feed->engine);
}

static void on_renamed(UNUSED void *userdata, struct target *target)
{
	struct source *source = target->userdata;

	if (source && source->row && perf_has_own_rows(source->engine) &&
	    source->row->id == target->id.number && source->key.role != SOURCE_UPROBES)
		row_set_name(source->row, target->name);
}

static void on_detached(UNUSED void *userdata, struct target *target)
{
	if (target->userdata)
		source_reopen(target->userdata);
}

static void on_missed(UNUSED void *userdata, struct target *target)
{
	if (target && target->userdata)
		source_mark_gaps(target->userdata);
}

static void on_synced(void *userdata)
{
	struct feed *feed = userdata;
	struct perf_engine *perf = feed->engine->data;

	feed->synced = true;
	engine_release(feed->engine);
	if (!perf->feeds[0].synced || !perf->feeds[1].synced)
		return;
	/* These targets ended while nobody watched. Their counters still hold the last counts. */
	while (perf->unclaimed) {
		struct source *source = perf->unclaimed;

		HASH_DEL(perf->unclaimed, source);
		perf_drop(source);
	}
	perf_enforce_max_rows(feed->engine);
}

static const struct watch_ops watch_ops = {
	.appeared = on_appeared,
	.ended = on_ended,
	.renamed = on_renamed,
	.detached = on_detached,
	.synced = on_synced,
	.missed = on_missed,
};

static int add_feed(struct feed *feed, enum watch_mode mode, enum source_role role,
                    struct snapshot *saved, struct error *error)
{
	struct engine *engine = feed->engine;
	AUTO_CLEAR(watch_state) state = { 0 };
	struct snapshot in = *saved;
	bool restored = saved->size > 0;
	int r = 0;

	/* The snapshot does not say which version wrote it, and neither reads as the other. */
	if (restored)
		r = watch_state_decode(&in, 2, false, &state);
	if (r == -EBADMSG || (r == 0 && in.size > 0)) {
		watch_state_clear(&state);
		r = watch_state_decode(saved, 1, engine->config->scope == SCOPE_TID, &state);
	}
	if (r == 0)
		r = watch_new(engine->host->hub, engine->config, mode, &watch_ops, feed,
		              restored ? &state : NULL, &feed->watch, error);
	if (r < 0)
		return r;
	feed->role = role;
	feed->synced = false;
	engine_hold(engine);
	return 0;
}

static int add_feeds(struct engine *engine, struct restore *restore, struct error *error)
{
	const struct set_config *config = engine->config;
	struct perf_engine *perf = engine->data;
	enum watch_mode mode = WATCH_OUTERMOST;
	struct snapshot saved[2] = { { 0 } };
	bool processes, had_uprobes;
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(saved); i++) {
		perf->feeds[i] = (struct feed){ .engine = engine, .synced = true };
		if (restore)
			saved[i] = snapshot_get_section(&restore->in);
	}
	if (config->scope == SCOPE_MACHINE)
		return 0;
	if (config->by == BY_THREAD)
		mode = WATCH_THREADS;
	else if (config->by == BY_PROCESS || config->by == BY_CGROUP)
		mode = WATCH_EACH;
	processes = scope_is_tasks(config->scope) && config->scope != SCOPE_TID &&
	            mode != WATCH_THREADS;

	r = add_feed(&perf->feeds[0], mode, processes ? SOURCE_NO_UPROBES : SOURCE_ALL, &saved[0],
	             error);
	if (r < 0 || !processes || !engine->uprobes)
		return r;
	had_uprobes = saved[1].size > 0;
	r = add_feed(&perf->feeds[1], WATCH_THREADS, SOURCE_UPROBES, &saved[1], error);
	perf->uprobes_came_late = restore && !had_uprobes;
	return r == -ESRCH && restore ? 0 : r;
}

static int load_source(struct engine *engine, struct restore *restore)
{
	struct perf_engine *perf = engine->data;
	const char *key = snapshot_get_string(&restore->in);
	struct row *row = key ? rows_find(&engine->rows, key) : NULL;
	struct source *source;
	int r;

	if (key && !row)
		return -EBADMSG;
	r = source_load(engine, restore, row, &source);
	if (r < 0)
		return r;
	if (row)
		row->holders++;
	if (source->key.target.kind == TARGET_MACHINE)
		return 0;
	HASH_ADD(hh, perf->unclaimed, key, sizeof(source->key), source);
	return HASH_ADDED(source) ? 0 : -ENOMEM;
}

static int perf_create(struct engine *engine, struct restore *restore, struct error *error)
{
	struct perf_engine *perf = calloc(1, sizeof(*perf));
	struct source *machine;
	int r;

	engine->data = perf;
	if (!perf)
		return -ENOMEM;
	perf->retry = evtimer_new(engine->host->poller->base, perf_on_retry, engine);
	if (!perf->retry)
		return -ENOMEM;
	perf->restarted = restore && restore->fds && restore->fds->owning;
	r = add_feeds(engine, restore, error);
	while (r == 0 && restore && restore->in.size > 0 && !restore->in.failed)
		r = load_source(engine, restore);
	if (r == 0 && restore && restore->in.failed)
		r = -EBADMSG;
	if (r == 0 && engine->config->scope == SCOPE_MACHINE && !engine->sources)
		r = source_new(engine, (struct source_key){ .target.kind = TARGET_MACHINE },
		               &machine);
	return r;
}

static void perf_destroy(struct engine *engine)
{
	struct perf_engine *perf = engine->data;

	HASH_CLEAR(hh, perf->unclaimed);
	for (size_t i = 0; i < ARRAY_SIZE(perf->feeds); i++) {
		if (perf->feeds[i].watch && !perf->feeds[i].synced)
			engine_release(engine);
		watch_free(perf->feeds[i].watch);
	}
	loop_event_free(perf->retry);
	free(perf);
}

static HOT void perf_collect(struct engine *engine, bool commit)
{
	struct source *source;

	DL_FOREACH (engine->sources, source)
		source_count(source, commit);
}

/* With no target there is nothing to count. With one, an event that nothing served was missed. */
static enum reason perf_absence(const struct engine *engine)
{
	const struct perf_engine *perf = engine->data;
	const struct source *source;

	if (perf->uprobes_came_late && !perf->feeds[1].watch)
		return REASON_FAILED;
	if (perf_has_own_rows(engine))
		return REASON_NONE;
	DL_FOREACH (engine->sources, source)
		if (!source->retired && source->error != -ESRCH)
			return source_absence(source) ?: REASON_UNSUPPORTED;
	return REASON_NONE;
}

static void perf_source_closing(struct source *source)
{
	source_count(source, true);
}

static HOT void perf_save(const struct engine *engine, struct buffer *out)
{
	const struct perf_engine *perf = engine->data;
	const struct source *source;

	for (size_t i = 0; i < ARRAY_SIZE(perf->feeds); i++) {
		size_t section = snapshot_begin_section(out);

		if (perf->feeds[i].watch)
			watch_save(perf->feeds[i].watch, out);
		snapshot_end_section(out, section);
	}
	DL_FOREACH (engine->sources, source) {
		if (!source->evlists || (source->row && source->row->gone))
			continue;
		snapshot_put_string(out, source->row ? source->row->key : NULL);
		source_save(source, out);
	}
}

static const char *perf_note(const struct engine *engine)
{
	const struct perf_engine *perf = engine->data;
	enum scope scope = engine->config->scope;

	if (engine->n_omitted > 0)
		return perf->shortage.message;
	if (perf->uprobes_came_late)
		return perf->feeds[1].watch ? "uprobes added by a reload miss the children that "
		                              "were born before it"
		                            : "its uprobes cannot be opened, as a listed pid has "
		                              "exited; take it off the list";
	if (engine->ready && !engine->sources && (scope == SCOPE_PID || scope == SCOPE_TID))
		return "all that it counted has exited";
	if (perf->feeds[0].watch && watch_note(perf->feeds[0].watch))
		return watch_note(perf->feeds[0].watch);
	return perf->tasks_came_late
	               ? "a new task is counted only from when it is noticed, and a brief one may "
	                 "get no row; by = total misses none of a target's children"
	               : NULL;
}

const struct engine_ops perf_engine_ops = {
	.name = "perf",
	.create = perf_create,
	.destroy = perf_destroy,
	.collect = perf_collect,
	.absence = perf_absence,
	.ticked = perf_retry_soon,
	.source_closing = perf_source_closing,
	.source_changed = perf_source_changed,
	.save = perf_save,
	.note = perf_note,
};
