/*
 * Finds out whether inherited counters that were just opened on a process cover all of it.
 *
 * The kernel copies a thread's counters at the start of a fork or clone, and shows the new task at
 * its end, which for a large process can be a second later. So a listing after the open proves
 * nothing until each thread has been seen outside such a call: asleep, in user mode, or gone.
 */
#pragma once

#include "engine/host.h"

enum births_verdict {
	/* Whatever has been or will be born has the counters. */
	BIRTHS_COVERED,
	/* So far; but a thread may yet be in a call that began before the open. Look again. */
	BIRTHS_UNDECIDED,
	/* A task has appeared that may or may not have them. */
	BIRTHS_DOUBTFUL,
};

/* For one thread at a time, and it need not be the loop's. */
struct births;

/*
 * `threads` and `children` are the listing that the counters were opened from; `children` is NULL
 * if only threads inherit them. The roster must outlive the result.
 */
int births_new(struct host *host, const struct roster *roster, const struct thread_map *threads,
               const struct thread_map *children, struct births **ret);
void births_free(struct births *births);
DEFINE_AUTO(births, births_free)

/* A verdict, or a negative errno. */
int births_look(struct births *births);
