/* The back end of plain perf events: a source for each target, which counts into that target's row.
 */
#include "base/clock.h"
#include "engine/source.h"

/* How soon, and how many at a time, the targets that were left out try again. */
#define RETRY_USEC (100 * USEC_PER_MSEC)
#define RETRY_BATCH 256

/* A watch, and what its targets are opened for. */
struct feed {
	struct engine *engine;
	struct watch *watch;
	enum source_role role;
	bool synced;
};

struct perf_engine {
	/* The second follows the threads of a set of processes that has uprobes. */
	struct feed feeds[2];
	/* Restored sources whose targets have not appeared again, by key. */
	struct source *unclaimed;
	/* Sources with no room, oldest first. */
	struct source *waiting;
	struct event *retry;
	/* Why the last target was left out. */
	struct error shortage;
};

static void set_omitted(struct source *source, bool omitted)
{
	source->engine->n_omitted += (size_t)omitted - source->omitted;
	source->omitted = omitted;
}

static void release_row(struct source *source)
{
	if (source->row)
		rows_release(&source->engine->rows, TAKE_PTR(source->row));
}

static int hold_row(struct source *source)
{
	struct engine *engine = source->engine;
	const struct target *target = source->target;
	enum by by = engine->config->by;
	const char *key = target->path;
	uint64_t id = target->id.number;
	char number[16];
	int r;

	if (source->row || (!source_is_task(source) && by != BY_CGROUP))
		return 0;
	if (by == BY_TOTAL)
		return rows_hold(&engine->rows, "all", 0, SIZE_MAX, &source->row);
	if (source_is_task(source)) {
		snprintf(number, sizeof(number), "%d",
		         by == BY_THREAD ? target->id.tid : target->id.pid);
		key = number;
		/* A thread does not know when its process started. */
		if (by == BY_PROCESS && target->id.kind == TARGET_THREAD)
			id = 0;
	}
	r = rows_hold(&engine->rows, key, id, engine->config->max_rows, &source->row);
	if (r == 0 && source_is_task(source) && (id != 0 || !source->row->name))
		row_set_name(source->row, target->name);
	return r;
}

static void wait_for_room(struct source *source, int error)
{
	struct engine *engine = source->engine;
	struct perf_engine *perf = engine->data;

	if (error == -ENOSPC)
		error_format(&perf->shortage, "max-rows is %zu; raise it to count more targets",
		             engine->config->max_rows);
	else if (error == -EMFILE)
		error_format(&perf->shortage,
		             "too few fds: %zu more are needed, and counters have %zu of the %zu "
		             "that the "
		             "limit of %zu leaves them; raise LimitNOFILE",
		             source->n_wanted, (size_t)engine->host->fds_used,
		             engine->host->fd_budget, engine->host->fd_limit);
	else
		error_format(&perf->shortage, "cannot open a target: %s", strerror(-error));
	if (source->row && source->row->hidden)
		release_row(source);
	if (source->target)
		watch_attached(source->watch, source->target, NULL);
	source->waiting = true;
	DL_APPEND2(perf->waiting, source, prev_waiting, next_waiting);
	set_omitted(source, true);
}

static void stop_waiting(struct source *source)
{
	struct perf_engine *perf = source->engine->data;

	if (TAKE(source->waiting, false))
		DL_DELETE2(perf->waiting, source, prev_waiting, next_waiting);
}

static void admit(struct source *source)
{
	int r = source->target ? hold_row(source) : 0;

	if (r < 0)
		wait_for_room(source, r);
	else
		source_reconcile(source);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;
	struct perf_engine *perf = engine->data;
	size_t n_fds = 0;

	for (size_t i = 0; i < RETRY_BATCH && perf->waiting; i++) {
		struct source *source = perf->waiting;

		n_fds += source->n_wanted;
		if (!host_has_room(engine->host, n_fds, engine_follows_globs(engine))) {
			/* To the back, so that a large target does not keep small ones waiting. */
			DL_DELETE2(perf->waiting, source, prev_waiting, next_waiting);
			DL_APPEND2(perf->waiting, source, prev_waiting, next_waiting);
			return;
		}
		stop_waiting(source);
		admit(source);
		if (source->waiting)
			return;
	}
}

static void perf_ticked(struct engine *engine)
{
	struct perf_engine *perf = engine->data;
	struct timeval delay = timeval_from_usec(RETRY_USEC);

	if (perf->waiting && !evtimer_pending(perf->retry, NULL))
		event_add(perf->retry, &delay);
}

static bool has_own_row(const struct source *source)
{
	return source->row && source->engine->config->by != BY_TOTAL;
}

/* A row that other targets add to has no way to give a reason, and must not pass for whole. */
static void review_shared(struct source *source)
{
	struct engine *engine = source->engine;
	struct perf_engine *perf = engine->data;
	const struct column *lacking = NULL;

	for (size_t i = 0; i < engine->plan.n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];
		enum reason refusal = source->refusals[i];

		if (!refusal || refusal == REASON_OFFLINE ||
		    (column->refusal && refusal != REASON_DENIED))
			continue;
		lacking = column;
		if (source->n_fds > 0 && column->opened)
			engine_mark_gap(engine, source->row, i);
	}
	set_omitted(source, lacking && source->n_fds == 0);
	if (lacking && source->omitted)
		error_format(&perf->shortage, "%s: %s", lacking->event->name,
		             lacking->note ?: "refused");
}

static void review_own(struct source *source, bool failed)
{
	struct row *row = source->row;

	row->absence = failed ? REASON_FAILED : REASON_NONE;
	for (size_t i = 0; i < source->engine->plan.n_columns; i++)
		row->absence = source->refusals[i] ?: row->absence;
	/* A target that was never opened has no row. */
	if (!row->gone && (source->error == 0 || source->n_fds > 0))
		row->hidden = false;
}

static void perf_source_changed(struct source *source)
{
	bool failed = source->error < 0 && source->error != -ESRCH;

	if (source->attach || source->waiting || source->retired || !source->engine->probed)
		return;
	set_omitted(source, false);
	if (has_own_row(source))
		review_own(source, failed);
	else if (source->target)
		review_shared(source);
	if (failed)
		wait_for_room(source, source->error);
}

static void drop(struct source *source)
{
	source_count(source, true);
	stop_waiting(source);
	set_omitted(source, false);
	release_row(source);
	source_free(source);
}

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

	HASH_FIND(hh, perf->unclaimed, &key, sizeof(key), source);
	if (source) {
		HASH_DEL(perf->unclaimed, source);
	} else if (source_new(engine, key, &source) < 0) {
		error_format(&perf->shortage, "out of memory");
		engine->n_omitted++;
		return;
	}
	source->watch = feed->watch;
	source->target = target;
	target->userdata = source;
	admit(source);
	if (feed->role == SOURCE_UPROBES && feed->synced &&
	    (target->id.tid != target->id.pid || !engine_follows_globs(engine)))
		note_late_uprobes(source);
}

static void on_ended(void *userdata, struct target *target)
{
	const struct feed *feed = userdata;

	if (target->userdata)
		drop(target->userdata);
	else
		feed->engine->n_omitted--;
	perf_ticked(feed->engine);
}

static void on_renamed(UNUSED void *userdata, struct target *target)
{
	struct source *source = target->userdata;

	if (source && has_own_row(source) && source->row->id == target->id.number &&
	    source->key.role != SOURCE_UPROBES)
		row_set_name(source->row, target->name);
}

static void on_detached(UNUSED void *userdata, struct target *target)
{
	struct source *source = target->userdata;

	if (!source)
		return;
	for (size_t i = 0; source->evlists && i < source->engine->plan.n_columns; i++)
		engine_mark_gap(source->engine, source->row, i);
	source_close(source, -1, -1);
	source_retry(source);
}

static void on_synced(void *userdata)
{
	struct feed *feed = userdata;
	struct perf_engine *perf = feed->engine->data;

	feed->synced = true;
	/* These targets ended while nobody was watching. Their counters still hold the last counts.
	 */
	while (perf->feeds[0].synced && perf->feeds[1].synced && perf->unclaimed) {
		struct source *source = perf->unclaimed;

		HASH_DEL(perf->unclaimed, source);
		drop(source);
	}
	engine_release(feed->engine);
}

static const struct watch_ops watch_ops = {
	.appeared = on_appeared,
	.ended = on_ended,
	.renamed = on_renamed,
	.detached = on_detached,
	.synced = on_synced,
};

static int add_feed(struct feed *feed, enum watch_mode mode, enum source_role role,
                    struct snapshot *saved, struct error *error)
{
	struct engine *engine = feed->engine;
	int r = watch_new(engine->host->hub, engine->config, mode, &watch_ops, feed,
	                  saved->size > 0 ? saved : NULL, &feed->watch, error);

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
	bool processes;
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
	r = add_feed(&perf->feeds[1], WATCH_THREADS, SOURCE_UPROBES, &saved[1], error);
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
	perf->retry = evtimer_new(engine->host->poller->base, on_retry, engine);
	if (!perf->retry)
		return -ENOMEM;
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
	for (size_t i = 0; i < ARRAY_SIZE(perf->feeds); i++)
		watch_free(perf->feeds[i].watch);
	if (perf->retry)
		event_free(perf->retry);
	free(perf);
}

static void perf_collect(struct engine *engine, bool commit)
{
	struct source *source;

	DL_FOREACH (engine->sources, source)
		source_count(source, commit);
}

static void perf_source_closing(struct source *source)
{
	source_count(source, true);
}

static void perf_save(const struct engine *engine, struct buffer *out)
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
	if (engine->ready && !engine->sources && (scope == SCOPE_PID || scope == SCOPE_TID))
		return "all that it counted has exited";
	return perf->feeds[0].watch ? watch_note(perf->feeds[0].watch) : NULL;
}

const struct engine_ops perf_engine_ops = {
	.name = "perf",
	.create = perf_create,
	.destroy = perf_destroy,
	.collect = perf_collect,
	.ticked = perf_ticked,
	.source_closing = perf_source_closing,
	.source_changed = perf_source_changed,
	.save = perf_save,
	.note = perf_note,
};
