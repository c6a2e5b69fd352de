/*
 * Of each source it gives the records in the range as they are. Then comes a *tail*: the last
 * record of each firing that ends after those, numbered anew so that the tail has no holes.
 */
#include "history/alert_export.h"

#include <sys/param.h>

#include "base/array.h"
#include "history/alert_json.h"
#include "history/alert_walk.h"

#define STEPS_PER_CALL 32

struct tail_entry {
	uint64_t present_usec;
	size_t offset;
};

struct alert_export {
	struct alert_request request;
	char *set;
	struct alert_batch *memory;
	bool begun;
	struct alert_sources sources;
	struct buffer json;

	/* The source that is being given, and how far. */
	size_t index;
	struct alert_walk walk;
	uint64_t highest_number, lost_given;
	/* Each from alert_record_save(). */
	struct buffer tail;
	struct tail_entry *entries;
	size_t n_entries, capacity, n_given;
};

int alert_export_new(const struct alert_request *request, struct alert_batch *memory,
                     struct alert_export **ret)
{
	AUTO(alert_export) export = calloc(1, sizeof(*export));

	if (!export) {
		alert_batch_free(memory);
		return -ENOMEM;
	}
	*export = (struct alert_export){ *request, .memory = memory };
	if (request->set && !(export->request.set = export->set = strdup(request->set)))
		return -ENOMEM;
	*ret = TAKE_PTR(export);
	return 0;
}

void alert_export_free(struct alert_export *export)
{
	if (!export)
		return;
	alert_walk_clear(&export->walk);
	alert_sources_clear(&export->sources);
	alert_batch_free(export->memory);
	buffer_clear(&export->json);
	buffer_clear(&export->tail);
	free(export->entries);
	free(export->set);
	free(export);
}

static void enter_source(struct alert_export *export, size_t index)
{
	alert_walk_clear(&export->walk);
	buffer_reset(&export->tail);
	export->index = index;
	export->highest_number = export->lost_given = 0;
	export->n_entries = export->n_given = 0;
	if (index < export->sources.count)
		alert_walk_init(&export->walk, &export->sources.sources[index], &export->request);
}

static int note_firing(struct alert_export *export)
{
	const struct alert_walk *walk = &export->walk;
	const struct alert_record *last = &walk->firing.record;
	uint64_t present_usec = alert_source_time(walk->source, last);

	if (present_usec <= walk->until_usec && last->number <= walk->source->last_number)
		return 0;
	if (ARRAY_RESERVE(export->entries, export->capacity, export->n_entries + 1) < 0)
		return -ENOMEM;
	export->entries[export->n_entries++] =
	        (struct tail_entry){ present_usec, export->tail.size };
	export->highest_number = MAX(export->highest_number, last->firing);
	alert_record_save(last, &export->tail);
	return export->tail.failed ? -ENOMEM : 0;
}

static int compare_entries(const void *a, const void *b)
{
	const struct tail_entry *x = a, *y = b;

	return (x->present_usec > y->present_usec) - (x->present_usec < y->present_usec);
}

static struct alert_record next_of_tail(struct alert_export *export)
{
	struct alert_record record = { 0 };
	size_t offset;

	if (export->n_given == 0)
		qsort(export->entries, export->n_entries, sizeof(*export->entries),
		      compare_entries);
	offset = export->entries[export->n_given].offset;
	alert_record_load(
	        &(struct snapshot){ export->tail.data + offset, export->tail.size - offset },
	        &record);
	/* A hole before the tail stands for all that is left out. */
	record.checkpoint = export->highest_number + 1;
	record.number = record.checkpoint + 1 + export->walk.lost + export->n_given++;
	return record;
}

static int give(struct alert_export *export, struct alert_record record, struct stored_alert *ret,
                struct error *error)
{
	const struct alert_source *source = export->walk.source;

	record.lost = export->walk.lost - export->lost_given;
	export->lost_given = export->walk.lost;
	if (alert_json_encode(source->set, source->epoch, &record, &export->json, ret) < 0)
		return error_no_memory(error);
	return 1;
}

int alert_export_next(struct alert_export *export, struct history_store *store,
                      struct stored_alert *ret, struct error *error)
{
	struct alert_walk *walk = &export->walk;
	unsigned steps = 0;

	if (!TAKE(export->begun, true)) {
		if (alert_sources_find(&export->sources, &export->request, export->memory, store) <
		    0)
			return error_no_memory(error);
		enter_source(export, 0);
	}
	for (; export->index < export->sources.count; enter_source(export, export->index + 1)) {
		while (!alert_walk_is_done(walk)) {
			int r;

			if (++steps > STEPS_PER_CALL)
				return ALERT_EXPORT_AGAIN;
			r = alert_walk_step(walk, store, error);
			if (r < 0)
				return r;
			if (r & ALERT_WALK_FIRING && note_firing(export) < 0)
				return error_no_memory(error);
			if (!(r & ALERT_WALK_RECORD))
				continue;
			export->highest_number =
			        MAX(export->highest_number, walk->item.record.number);
			return give(export, walk->item.record, ret, error);
		}
		if (export->n_given < export->n_entries)
			return give(export, next_of_tail(export), ret, error);
	}
	return 0;
}
