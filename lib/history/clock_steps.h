/* How far the wall clock has been stepped since each run of a set was recorded. */
#pragma once

#include "history/store.h"
#include "set/history.h"

/* The daemon's present. { 0 } is none, and then the clock of the newest run counts as right. */
struct history_present {
	struct wall_clock clock;
	/* On that clock: when the oldest tick in memory began, or else the time now. */
	uint64_t since_usec;
	/* Of the set, if it counts now: its epoch and generation. */
	char epoch[EPOCH_SIZE];
	uint64_t generation;
	/* The ticks that its ring has for a request. No later one belongs to the answer. */
	uint64_t first_seq, seq;
	/* The ring also has the ticks from this one up to first_seq, which are before the range. */
	uint64_t oldest_seq;
};

/* For a set with that ring, which may be NULL. It has only the first two members. */
struct history_present history_present_now(uint64_t boot, const struct history *ring);

/* Between two clocks of one boot. */
static inline int64_t clock_step(struct wall_clock then, struct wall_clock now)
{
	return wall_clock_equal(then, now)
	               ? 0
	               : (int64_t)((uint64_t)now.offset_usec - (uint64_t)then.offset_usec);
}

/* The sum, kept from 0 to INT64_MAX. */
uint64_t time_add_step(uint64_t time_usec, int64_t step_usec);

/* All that its tiers have. */
struct sample_range history_run_range(const struct history_run *run);

/*
 * What to add to the times of each run, so that they only rise, and are on the clock as it stands
 * now. The caller frees the array. NULL if memory ran out.
 */
int64_t *history_clock_steps(const struct stored_set *set, const struct history_present *present);
