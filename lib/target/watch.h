/*
 * Keeps the targets of one set current as cgroups, processes and threads come and go. What a watch
 * cannot prove, it tells as `missed`. watch_new.h makes one.
 *
 * Callbacks come from the loop, and from within watch_sync() on any watch of the same monitor. They
 * must not free a watch or call watch_sync().
 */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"
#include "counter/thread_map.h"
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
};

struct watch;

/* Makes no callbacks. */
void watch_free(struct watch *watch);
DEFINE_AUTO(watch, watch_free)

/* Writes what watch_state_decode() reads as version 2. */
void watch_save(const struct watch *watch, struct buffer *out);

/*
 * Handles the events that are waiting, for about a slice at most. Returns false unless every target
 * up to now has been reported or told as missed. With nothing waiting it makes one system call.
 */
bool watch_sync(struct watch *watch);

/* Asks the kernel, in a system call or two. If so, `ended` follows soon. */
bool watch_target_has_gone(struct watch *watch, struct target *target);

/* Why the watch is slower or less sure than it could be, for people; or NULL. */
const char *watch_note(const struct watch *watch);

/*
 * Tells the watch that the work on the target's latest open_request is over. `children` is what
 * open_request_list() gave, or NULL if nothing could be opened. If a descendant was orphaned
 * meanwhile, so that the listing may have passed it by, `detached` follows.
 */
void watch_attached(struct watch *watch, struct target *target, const struct thread_map *children);
