/*
 * The records of alerts in a store and in memory, as one numbered log for each set and epoch. It
 * keeps no pointer into the store, which may change between two calls, or be NULL in all.
 *
 * A *present* time is one on the wall clock as it stands now.
 */
#pragma once

#include <jansson.h>

#include "history/alert_request.h"
#include "history/store.h"
#include "set/alert_record.h"

/* From `since_usec`, a present time, until the next span, records have this step. */
struct alert_span {
	uint64_t since_usec;
	int64_t step_usec;
};

struct alert_source {
	char *set;
	char epoch[EPOCH_SIZE];
	/* Memory has what fires now. */
	bool live;
	/* The number of its newest record. All from `whole_from` on are there. */
	uint64_t last_number, whole_from;
	/* The last time at which the set is known to have judged its alerts. */
	uint64_t end_usec;
	struct wall_clock end_clock;
	/* Oldest first. There is at least one. */
	struct alert_span *spans;
	size_t n_spans;

	/* The rest is its own. Times on `clock` are present ones after adding shift_usec. */
	struct wall_clock clock;
	int64_t shift_usec;
	/* Without their strings. Only the records up to last_stored count. */
	struct alert_run *runs;
	size_t n_runs, runs_capacity;
	uint64_t last_stored;
	/* Those in memory, by number; and by firing, then number. They point into the batches. */
	struct alert_record *records;
	size_t n_records, records_capacity;
	const struct alert_record **by_firing;
};

struct alert_sources {
	/* Each has a record. Those of one set are oldest first. */
	struct alert_source *sources;
	size_t count, capacity;
};

/* For the request's set, or all. The batches must outlive them. Clear them after a failure too. */
int alert_sources_find(struct alert_sources *sources, const struct alert_request *request,
                       const struct alert_batch *memory, struct history_store *store);
void alert_sources_clear(struct alert_sources *sources);

/* What makes a time on that clock a present one. */
int64_t alert_source_step(const struct alert_source *source, struct wall_clock clock);

/* The present times of a record, and of the beginning of its firing. */
uint64_t alert_source_time(const struct alert_source *source, const struct alert_record *record);
uint64_t alert_source_since(const struct alert_source *source, const struct alert_record *record);

static inline struct wall_clock alert_record_since_clock(const struct alert_record *record)
{
	return (struct wall_clock){ record->clock.boot, record->since_offset_usec };
}

/* A record, and what its strings point into if that is not a batch. Start from { 0 }. */
struct alert_item {
	struct alert_record record;
	json_t *json;
};

void alert_item_clear(struct alert_item *item);

/* These return 1 with a record, or 0 if there is none. They pass over what cannot be read. */

/* The first from that number on, and at or after that present time. */
int alert_source_read(const struct alert_source *source, struct history_store *store,
                      uint64_t number, uint64_t time_usec, struct alert_item *item,
                      struct error *error);

/* The last of that firing. */
int alert_source_read_last(const struct alert_source *source, struct history_store *store,
                           uint64_t firing, struct alert_item *item, struct error *error);
