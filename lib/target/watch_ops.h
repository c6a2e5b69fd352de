/* What a watch reports, and how. */
#pragma once

#include "target/target.h"

enum watch_mode {
	/*
	 * A target stands for all that is below it, and what another target covers is not reported:
	 * nested cgroups, and later descendants. A process target ends when it and all of those
	 * descendants have.
	 */
	WATCH_OUTERMOST,
	/* Every matching cgroup; or each matching process and later descendant, for itself. */
	WATCH_EACH,
	/* Every thread of those processes. `tid` gives the listed threads alone, in any mode. */
	WATCH_THREADS,
};

/* Any may be NULL. */
struct watch_ops {
	/* The target is the watch's, and lives until `ended` returns or the watch is freed. */
	void (*appeared)(void *userdata, struct target *target);
	void (*ended)(void *userdata, struct target *target);
	/* Its name or its cgroup has changed. */
	void (*renamed)(void *userdata, struct target *target);
	/*
	 * Its counters may lack a task, or cover one of another target. Close them at once, give up
	 * any open that is under way, and open them from a new request. `missed` comes first.
	 */
	void (*detached)(void *userdata, struct target *target);
	/* Once, when all that existed at the start has appeared. */
	void (*synced)(void *userdata);
	/*
	 * The target has lost counts. With NULL: something that may have matched came and went, or
	 * is there, without being reported.
	 */
	void (*missed)(void *userdata, struct target *target);
	/* Any target may have lost counts, also one that ended while no watch was running. */
	void (*missed_any)(void *userdata);
	/* Whether the counters on its main thread have run since the last call for it. */
	bool (*has_run)(void *userdata, struct target *target);
};
