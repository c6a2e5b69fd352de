/*
 * Watches for tasks that are born without the counters that were just opened on their process.
 *
 * The kernel copies a thread's counters at the start of a fork or clone, and shows the new task at
 * its end, which for a large process can be a second later. So a listing after the open is not
 * enough: each thread must also be seen outside such a call, before it has made anything.
 */
#pragma once

#include "engine/host.h"

enum births_verdict {
	/* What these threads make from now on has the counters. */
	BIRTHS_COVERED,
	/* A thread may still be in a call that began before the open. Look again. */
	BIRTHS_UNDECIDED,
	/* Such a call has made a task, which may or may not have them. */
	BIRTHS_DOUBTFUL,
};

/* For one thread at a time, and it need not be the loop's. */
struct births;

/*
 * Call it after the open; a listing that follows has every task that it will not hear of. Child
 * processes matter only `with_children`.
 */
int births_new(struct host *host, const struct thread_map *threads, bool with_children,
               struct births **ret);
void births_free(struct births *births);

enum births_verdict births_look(struct births *births);
