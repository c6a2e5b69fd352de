/* Opens an evlist on a source's target and starts it, off the loop. */
#pragma once

#include "engine/source.h"

struct attach_result {
	/* 0 or a negative errno: -ESRCH if the target has gone, -EMFILE if it does not fit. */
	int error;
	/*
	 * The callback may take it. Its open fds are in host->fds_used, and stay there: the opener
	 * is by now judging the room for the next target.
	 */
	struct evlist *evlist;
	size_t n_wanted;
	/* The child processes that were there first, and so inherited nothing. */
	struct thread_map children;
	/* The target never held still, so some of its threads may not be covered. */
	bool unsure;
	/* Set if the verdict is still out. The callback may take it. */
	struct fork_race *births;
};

typedef void (*attach_fn)(struct source *source, struct attach_result *result);

/* Takes the evlist, even on failure. */
int attach_start(struct source *source, struct evlist *evlist, attach_fn done, struct attach **ret);

/* There will be no callback. attach may be NULL. */
void attach_cancel(struct attach *attach);

/* Whether its evlist is counting, and only the verdict on births is out. attach may be NULL. */
bool attach_is_counting(const struct attach *attach);

/* Cancels, and returns the evlist if it is counting. */
struct evlist *attach_cut_short(struct attach *attach);
