/*
 * Where a sample lies in a set's history. Within an epoch the numbers of its ticks decide the
 * order, and between epochs the clock as it stands now. Neither changes order when a clock is set.
 */
#pragma once

#include "base/error.h"
#include "client/counterd.h"

/* { 0 } is none. */
struct position {
	char epoch[64];
	uint64_t first_seq, seq;
	/* Its end, as recorded. */
	uint64_t time_usec;
	uint64_t duration_usec;
	int64_t clock_step_usec;
	bool is_summary;
};

struct position position_of(const struct counterd_sample *sample);

static inline bool position_is_set(const struct position *position)
{
	return *position->epoch;
}

/* On the clock as it stands now. Never 0, which History takes for no bound. */
uint64_t position_start(const struct position *position);
uint64_t position_end(const struct position *position);

/* The mean length of its ticks. */
uint64_t position_tick_usec(const struct position *position);

/* Whether `a` has a tick before all of b's; or one after them all. */
bool position_begins_before(const struct position *a, const struct position *b);
bool position_ends_after(const struct position *a, const struct position *b);

/* Whether it has the last tick of `other`. */
bool position_holds(const struct position *position, const struct position *other);

/* Names the gap or the step of the clock between two neighbours. Empty if there is none. */
void position_explain_break(const struct position *before, const struct position *after,
                            struct error *ret);
