/* One event in one row: its total, and what has been counted since the last tick. */
#pragma once

#include "counter/counts.h"
#include "engine/value.h"
#include "state/set_state.h"

struct tally {
	/* As of the last tick. */
	uint64_t total;

	uint64_t raw;
	/*
	 * The estimate for the rest of this interval, and for earlier ones that had no measure at
	 * all.
	 */
	uint64_t extra;
	uint64_t late;
	/* Nanoseconds, of counters that may run for only part of the time. */
	uint64_t wanted;
	uint64_t measured;

	/* Some counter stood behind it in this interval. */
	bool served;
	/* This interval may lack counts. */
	bool incomplete;
	bool has_total;
	/* The total holds an estimate, or is known to lack some counts. */
	bool estimated;
};

/* For a counter that always runs. */
static inline void tally_add_exact(struct tally *tally, uint64_t count)
{
	tally->raw += count;
	tally->served = true;
}

/*
 * For any other: adds span.value, scaled from span.running to span.enabled. Time with no measure at
 * all waits in *owed, which belongs to that counter, to be estimated at the next rate measured.
 * With owed NULL nothing is scaled, and only the coverage tells that time is missing.
 */
void tally_add(struct tally *tally, struct counts span, uint64_t *owed);

/* Ends the interval. `reason` is REASON_NONE unless the event is known not to have been counted. */
struct value tally_close(struct tally *tally, enum reason reason);

/* The same with raw counts only, and nothing changed. */
struct value tally_peek(const struct tally *tally, enum reason reason);

/* Drops what the interval has gathered so far. */
static inline void tally_restart(struct tally *tally)
{
	*tally = (struct tally){ .total = tally->total,
		                 .has_total = tally->has_total,
		                 .estimated = tally->estimated };
}

/* Divides its counts by 2^bits, for an event whose unit has grown. */
void tally_shift(struct tally *tally, unsigned bits);

void tallies_save(const struct tally *tallies, size_t count, struct buffer *out);
struct tally tally_restore(const struct tally_state *saved);
