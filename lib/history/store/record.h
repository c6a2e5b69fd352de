/* A row of the one table that every file of history has. All of this is on disk. */
#pragma once

#include "history/block.h"

/* What a record's data is: a block of that tier, or one of these. */
enum {
	/* The set, the epoch and the JSON of one alert, each with its NUL. */
	KIND_ALERT = TIER_COUNT,
	/* See notes.h. */
	KIND_NOTES,
};

/*
 * A key is a lane and a number within it. Each run and kind has a lane, in which a record's number
 * is the count of samples up to its end. So two seeks tell all that a lane holds.
 */
#define LANE_SHIFT 40
#define LANE_START(lane) ((uint64_t)(lane) << LANE_SHIFT)
#define LANE_END(lane) (LANE_START((lane) + 1) - 1)
#define LANE_OF(key) ((key) >> LANE_SHIFT)

#define NOTES_KEY 1
#define FIRST_LANE 1

/*
 * Small blocks of all runs, numbered as they come, until they are packed. They are at the table's
 * end, so that a commit changes the same few pages however many sets there are.
 */
#define LOOSE_LANE ((UINT64_C(1) << 20) - 1)

#define RECORD_MAX_BYTES (128 << 20)

struct record {
	uint64_t key;
	uint64_t run;
	uint64_t kind;
	struct wall_clock clock;
	struct sample_range range;
	/* Of its data. */
	uint64_t size;
	/* Of an alert; otherwise 0. */
	uint64_t firing;
};

/* Adds samples that come later. */
static inline void sample_range_extend(struct sample_range *range, const struct sample_range *next)
{
	if (next->n_samples == 0)
		return;
	if (range->n_samples == 0) {
		*range = *next;
		return;
	}
	range->n_samples += next->n_samples;
	range->last_seq = next->last_seq;
	range->until_usec = next->until_usec;
}
