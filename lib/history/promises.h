/*
 * What each run of a set had for a request when the walk of the store began. A slow client can be
 * overtaken by `keep` or `store-max`, and the store then no longer knows what it has dropped.
 */
#pragma once

#include "history/walk.h"

struct promise {
	uint64_t run;
	char epoch[EPOCH_SIZE];
	uint64_t run_first_seq;
	/* Its ticks in the range; last_seq is 0 for none. An end within the run is an estimate. */
	uint64_t first_seq, last_seq;
	/* The run reaches out of the range. */
	bool begins_early, ends_late;
};

/* The run must overlap the range. */
struct promise promise_of(const struct history_run *run, struct time_range range);

/* Start from { 0 }. */
struct promises {
	struct promise *list;
	size_t count, n_taken;
};

void promises_clear(struct promises *promises);

/* Replaces them with those of the set's runs, whose clock steps are `steps`. */
int promises_collect(struct promises *promises, const struct history_request *request,
                     const struct stored_set *set, const int64_t *steps);

/* The oldest that is left, if it is of a run before that one; or NULL. */
const struct promise *promises_take_before(struct promises *promises, uint64_t run);
