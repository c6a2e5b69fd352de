#include "history/export.h"

#include <inttypes.h>
#include <jansson.h>
#include <malloc.h>
#include <sys/param.h>

#include "history/alert_json.h"
#include "history/export/stored_part.h"
#include "history/ring_walk.h"

struct history_export {
	char *name;
	struct export_progress progress;
	/* NULL once all have been given. */
	struct alert_export *alerts;
	struct stored_part *stored;
	struct history_reader *ring_reader;
};

int history_export_new(const struct history_request *request, const struct alert_request *alerts,
                       struct alert_batch *memory, struct history_export **ret)
{
	AUTO(history_export) export = calloc(1, sizeof(*export));

	if (!export) {
		alert_batch_free(memory);
		return -ENOMEM;
	}
	export->progress.request = *request;
	export->progress.request.set = export->name = strdup(request->set);
	export->progress.position.ring_seq = request->present.first_seq;
	if (alert_export_new(alerts, memory, &export->alerts) < 0 || !export->name ||
	    stored_part_new(&export->progress, &export->stored) < 0 ||
	    history_reader_new(&export->ring_reader) < 0)
		return -ENOMEM;
	*ret = TAKE_PTR(export);
	return 0;
}

void history_export_free(struct history_export *export)
{
	if (!export)
		return;
	alert_export_free(export->alerts);
	stored_part_free(export->stored);
	history_reader_free(export->ring_reader);
	export_output_clear(&export->progress.output);
	free(export->name);
	free(export);
	/* It would keep the memory of the blocks. */
	malloc_trim(0);
}

/* Puts a failure into words, unless `cause` has. */
static int conclude(const struct history_export *export, int r, const struct error *cause,
                    const struct buffer *out, struct error *error)
{
	if (r == -ENOMEM || out->failed)
		return error_no_memory(error);
	if (r >= 0)
		return r;
	if (cause && *cause->message)
		return error_set(error, r, "%s", cause->message);
	return error_set(error, r, "cannot export the history of %s: %s", export->name,
	                 r == -EBADMSG ? "it is damaged" : strerror(-r));
}

static int write_alert(const struct stored_alert *alert, struct buffer *out)
{
	json_error_t problem;
	json_t *reply = json_pack_ex(
	        &problem, 0, "{s:{s:s,s:I,s:I,s:I,s:I,s:I,s:s}}", "alert", "epoch", alert->epoch,
	        "number", (json_int_t)alert->number, "firing", (json_int_t)alert->firing, "boot",
	        (json_int_t)alert->clock.boot, "offsetUsec", (json_int_t)alert->clock.offset_usec,
	        "timeUsec", (json_int_t)alert->time_usec, "text", alert->json);

	if (!reply)
		return json_error_code(&problem) == json_error_invalid_utf8 ? -EBADMSG : -ENOMEM;
	/* json_dumps() would not notice that it had no memory for a part of a key. */
	return alert_json_add(out, reply);
}

/* Returns 1 unless it fails. */
static int next_alert(struct history_export *export, struct history_store *store,
                      struct buffer *out, struct error *error)
{
	struct stored_alert alert;
	int r = alert_export_next(export->alerts, store, &alert, error);

	if (r == ALERT_EXPORT_AGAIN)
		return 1;
	if (r == 0)
		alert_export_free(TAKE_PTR(export->alerts));
	return (r > 0 ? write_alert(&alert, out) : r) ?: 1;
}

int history_export_read_store(struct history_export *export, struct history_store *store,
                              struct buffer *out, struct error *error)
{
	struct error cause = { "" };
	int r = export->alerts ? next_alert(export, store, out, &cause)
	                       : stored_part_next(export->stored, store, out, &cause);

	return conclude(export, r, &cause, out, error);
}

static int add_tick(struct export_progress *progress, const struct sample *tick, struct buffer *out)
{
	struct export_output *output = &progress->output;

	if (!export_output_accepts(output, TIER_TICKS, tick)) {
		int r = export_output_flush(output, out);

		if (r < 0)
			return r;
	}
	if (export_output_is_empty(output))
		export_output_enter(output, tick->layout, tick->clock);
	progress->position.next_seq = tick->seq + 1;
	return export_output_add(output, TIER_TICKS, tick);
}

int history_export_read_ring(struct history_export *export, const struct history *ring,
                             struct buffer *out, struct error *error)
{
	struct export_progress *progress = &export->progress;
	struct sample tick;
	int r;

	if (!progress->request.present.epoch[0])
		return 0;
	position_enter(&progress->position, progress->request.present.epoch);
	export_progress_skip_to(progress, progress->position.ring_seq);
	r = ring_walk_next(&progress->request, &progress->position, export->ring_reader, ring,
	                   &tick);
	if (r == -ERANGE || r == WALK_END)
		return r < 0 ? r : 0;
	if (r == WALK_SAMPLE)
		r = add_tick(progress, &tick, out);
	return conclude(export, r < 0 ? r : 1, NULL, out, error);
}

void history_export_fall_behind(struct history_export *export, uint64_t oldest_seq)
{
	export->progress.position.ring_seq = oldest_seq;
}

int history_export_finish(struct history_export *export, struct buffer *out, struct error *error)
{
	struct export_progress *progress = &export->progress;
	struct error cause = { "" };
	int r = 0;

	if (!export_output_is_empty(&progress->output))
		r = export_output_flush(&progress->output, out) ?: 1;
	else if (export->alerts)
		r = next_alert(export, NULL, out, &cause);
	else if (progress->skipped > 0)
		buffer_printf(out, "{\"skipped\":%" PRIu64 "}", progress->skipped);
	else
		buffer_add_string(out, "{}");
	return conclude(export, r, &cause, out, error);
}
