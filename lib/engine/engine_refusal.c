/* What becomes of an event that the kernel would not open. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "engine/source.h"
#include "event/diagnose.h"

/* When to try again an event that found its breakpoint register or PMU taken. The wait doubles. */
#define BUSY_RETRY_USEC (100 * USEC_PER_MSEC)
#define BUSY_RETRY_LIMIT_USEC USEC_PER_MINUTE

static void on_busy_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;
	struct source *source;

	DL_FOREACH (engine->sources, source)
		if (memchr(source->refusals, REASON_UNSCHEDULED, engine->plan.n_columns))
			source_retry(source);
}

static void retry_later(struct engine *engine)
{
	if (!engine->busy_retry)
		engine->busy_retry = evtimer_new(engine->host->poller->base, on_busy_retry, engine);
	if (!engine->busy_retry || evtimer_pending(engine->busy_retry, NULL))
		return;
	engine->busy_retry_usec =
	        MIN(MAX(2 * engine->busy_retry_usec, BUSY_RETRY_USEC), BUSY_RETRY_LIMIT_USEC);
	loop_schedule(engine->busy_retry, engine->busy_retry_usec);
}

enum reason engine_note_refusal(struct engine *engine, const struct evsel *evsel)
{
	struct column *column = plan_column_of(&engine->plan, evsel);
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
	retry_later(engine);
	return REASON_UNSCHEDULED;
}
