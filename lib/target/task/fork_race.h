/*
 * Watches for tasks that are born without the counters that were just opened on their process.
 *
 * The kernel copies a thread's counters at the start of a fork or clone, and shows the new task at
 * its end, which for a large process can be a second later. So a listing after the open is not
 * enough: each thread must also be seen outside such a call, before it has made anything.
 */
#pragma once

#include "base/cleanup.h"
#include "counter/thread_map.h"

enum fork_race_verdict {
	/* What these threads make from now on has the counters. */
	FORK_RACE_NONE,
	/* A thread may still be in a call that began before the open. Check again. */
	FORK_RACE_UNDECIDED,
	/* Such a call has made a task, which may or may not have them. */
	FORK_RACE_POSSIBLE,
};

/*
 * For one thread at a time, and it need not be the loop's. Until it is decided, each of up to 64
 * running threads takes an fd, and 4,000 timer interrupts for each second that it runs.
 */
struct fork_race;

/*
 * Call it after the open; a listing that follows has every task that it will not hear of. Child
 * processes matter only `with_children`.
 */
int fork_race_new(const struct thread_map *threads, bool with_children, struct fork_race **ret);
void fork_race_free(struct fork_race *race);
DEFINE_AUTO(fork_race, fork_race_free)

enum fork_race_verdict fork_race_check(struct fork_race *race);
