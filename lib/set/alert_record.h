/*
 * One entry in the history of a set's alerts. A *firing* is one time that a rule fired for a row,
 * from then until it resolved. Each record tells all about its firing, so it needs no other.
 *
 * Now and then, every firing that goes on gets a record in a *checkpoint*. So what fired at any
 * time is found by reading from the checkpoint before, and a long firing outlives its first record.
 */
#pragma once

#include "set/sample.h"

/* The numbers are in saved state. */
enum alert_event {
	ALERT_FIRED,
	ALERT_RESOLVED,
	/* In a checkpoint. */
	ALERT_ONGOING,
	/* Likewise, but made for a reader: it fires now. Only a saved file keeps these. */
	ALERT_CURRENT,
	/* Also for a reader: it fired until then, and its end is not known. */
	ALERT_UNKNOWN,
	ALERT_EVENT_COUNT,
};

struct alert_record {
	/* The records of one epoch have rising numbers. */
	uint64_t number;
	/* The number of its firing's first record. */
	uint64_t firing;
	/* Where the last checkpoint begins that was complete before it. */
	uint64_t checkpoint;
	/* How many records just before it were dropped, and never stored. */
	uint64_t lost;
	enum alert_event event;

	uint64_t time_usec;
	struct wall_clock clock;
	/* NAN if there is none. */
	double value;
	/* The same three, of when the firing began. */
	uint64_t since_usec;
	int64_t since_offset_usec;
	double first_value;

	const char *name, *rule, *key;
	/* Any may be NULL. */
	const char *unit, *row_name, *labels[LABEL_COUNT];
};

/* It leaves out `lost`. */
void alert_record_save(const struct alert_record *record, struct buffer *out);

/* The strings point into the snapshot. False at its end, or if it is damaged. */
bool alert_record_load(struct snapshot *in, struct alert_record *ret);

/* A copy of consecutive records of one set and epoch, which any thread may have. */
struct alert_batch {
	char *set;
	char epoch[EPOCH_SIZE];
	/* Each from alert_record_save(). */
	struct buffer records;
	/* For the first of them. */
	uint64_t lost;
	/* The last that the set had given out. Only those made for a reader come after it. */
	uint64_t last_number;
	/* It is of a running set, with all records from since_usec on and all that fires now. */
	bool live;
	uint64_t since_usec;
	bool has_rules;
	struct alert_batch *next;
};

/* Both are NULL when out of memory. A copy is never live. */
struct alert_batch *alert_batch_new(const char *set, const char *epoch);
struct alert_batch *alert_batch_copy(const struct alert_batch *batch);

/* Frees the whole list. */
void alert_batch_free(struct alert_batch *batch);
DEFINE_AUTO(alert_batch, alert_batch_free)
