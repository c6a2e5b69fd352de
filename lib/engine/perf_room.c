/* Which targets of the perf engine get a row and fds, and what is said of those that do not. */
#include "base/clock.h"
#include "base/loop.h"
#include "engine/perf_engine.h"

/* When the targets that were left out try again: always, and once one of the set's own has gone. */
#define RETRY_USEC USEC_PER_SEC
#define RETRY_SOON_USEC (50 * USEC_PER_MSEC)
#define RETRY_BATCH 256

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

static void retry_after(struct perf_engine *perf, uint64_t usec)
{
	if (perf->waiting)
		loop_schedule(perf->retry, usec);
}

HOT void perf_retry_soon(struct engine *engine)
{
	struct perf_engine *perf = engine->data;

	if (!TAKE(perf->retry_is_near, perf->waiting != NULL))
		retry_after(perf, RETRY_SOON_USEC);
}

void perf_mark_gaps(struct source *source)
{
	struct plan *plan = &source->engine->plan;

	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].event->n_parts > 0 &&
		    !source_has_column(source, &plan->columns[i]) &&
		    source_wants_column(source, &plan->columns[i]))
			engine_mark_gap(source->engine, source->row, i);
}

static void wait_for_room(struct source *source, int error)
{
	struct engine *engine = source->engine;
	struct perf_engine *perf = engine->data;

	if (error == -ENOSPC)
		error_format(&perf->shortage, "max-rows is %zu; raise it to count more targets",
		             engine->config->max_rows);
	else if (error == -EMFILE)
		error_format(
		        &perf->shortage,
		        "too few fds: %zu more are needed, and counters have %zu of the %zu "
		        "that the limit of %zu leaves them; raise it (LimitNOFILE=, ulimit -n)",
		        source->n_wanted, (size_t)engine->host->fds_used, engine->host->fd_budget,
		        engine->host->fd_limit);
	else
		error_format(&perf->shortage, "cannot open a target: %s", strerror(-error));
	if (source->row && source->row->hidden)
		release_row(source);
	if (source->target)
		watch_attached(source->watch, source->target, NULL);
	source->waiting = true;
	DL_APPEND2(perf->waiting, source, prev_waiting, next_waiting);
	set_omitted(source, true);
	if (!perf_has_own_rows(engine) && source->target)
		perf_mark_gaps(source);
	if (!evtimer_pending(perf->retry, NULL))
		retry_after(perf, RETRY_USEC);
}

static void stop_waiting(struct source *source)
{
	struct perf_engine *perf = source->engine->data;

	if (TAKE(source->waiting, false))
		DL_DELETE2(perf->waiting, source, prev_waiting, next_waiting);
}

void perf_admit(struct source *source)
{
	int r = source->target ? hold_row(source) : 0;

	if (r < 0)
		wait_for_room(source, r);
	else
		source_reconcile(source);
}

void perf_on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;
	struct perf_engine *perf = engine->data;
	size_t n_fds = 0;

	perf->retry_is_near = false;
	retry_after(perf, RETRY_USEC);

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
		perf_admit(source);
		if (source->waiting)
			return;
	}
}

/* A row that other targets add to has no way to give a reason, and must not pass for whole. */
static void review_shared(struct source *source)
{
	struct engine *engine = source->engine;
	struct perf_engine *perf = engine->data;

	for (size_t i = 0; i < engine->plan.n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];
		enum reason refusal = source->refusals[i];

		if (!refusal || refusal == REASON_OFFLINE)
			continue;
		engine_mark_gap(engine, source->row, i);
		/* Where no target has the event, the event's own reason says it all. */
		if (source->n_fds > 0 || (column->refusal && refusal != REASON_DENIED))
			continue;
		set_omitted(source, true);
		error_format(&perf->shortage, "%s: %s", column->event->name,
		             column->note ?: "refused");
	}
}

static void review_own(struct source *source)
{
	struct row *row = source->row;

	row->absence = source_absence(source);
	/* A target that was never opened has no row. */
	if (!row->gone && (source->error == 0 || source->n_fds > 0))
		row->hidden = false;
}

void perf_source_changed(struct source *source)
{
	bool failed = source->error < 0 && source->error != -ESRCH;

	if (source->attach || source->waiting || source->retired || !source->engine->probed)
		return;
	set_omitted(source, false);
	if (source->row && perf_has_own_rows(source->engine))
		review_own(source);
	else if (source->target)
		review_shared(source);
	if (failed)
		wait_for_room(source, source->error);
}

void perf_drop(struct source *source)
{
	source_count_last(source);
	stop_waiting(source);
	set_omitted(source, false);
	release_row(source);
	source_free(source);
}

void perf_enforce_max_rows(struct engine *engine)
{
	uint64_t last_serial = 0;
	struct source *source;
	const struct row *row;
	size_t count = 0;

	DL_FOREACH (engine->rows.list, row)
		if (row->holders > 0 && count++ < engine->config->max_rows)
			last_serial = row->serial;
	DL_FOREACH (engine->sources, source) {
		if (!perf_has_own_rows(engine) || !source->row ||
		    source->row->serial <= last_serial)
			continue;
		stop_waiting(source);
		wait_for_room(source, -ENOSPC);
		source_close(source, -1, -1);
		release_row(source);
	}
}
