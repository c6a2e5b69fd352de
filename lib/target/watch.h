/*
 * Keeps the targets of one set current as cgroups, processes and threads come and go. Callbacks
 * come from the loop, never from within a call made here, and must not free the watch.
 */
#pragma once

#include "base/snapshot.h"
#include "config/set_config.h"
#include "counter/poller.h"
#include "counter/thread_map.h"
#include "target/target.h"

/* What all watches share: the kernel's process notifications, opened while any watch needs them. */
struct watch_hub;

int watch_hub_new(struct poller *poller, struct watch_hub **ret);
void watch_hub_free(struct watch_hub *hub);

enum watch_mode {
	/*
	 * A target stands for all that is below it, and what another target covers is not reported:
	 * nested cgroups, and processes that inherited counters. A process target ends when it and
	 * all of its heirs have.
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
	void (*renamed)(void *userdata, struct target *target);
	/*
	 * The counters must be opened again, from a new roster. The kernel takes them off a task at
	 * a setuid exec, for one.
	 */
	void (*detached)(void *userdata, struct target *target);
	/* Once, when all that existed at the start has appeared. */
	void (*synced)(void *userdata);
	/* The target or an heir has lost its counters, and may end before anything can be done. */
	void (*missed)(void *userdata, struct target *target);
};

struct watch;

/*
 * For any scope but the machine; config must outlive the watch. With `saved`, from watch_save() for
 * the same target and mode, it goes on from there, and the targets that still exist appear again.
 * Without it, a listed pid or tid that does not exist is -ESRCH. Damaged state is -EBADMSG.
 */
int watch_new(struct watch_hub *hub, const struct set_config *config, enum watch_mode mode,
              const struct watch_ops *ops, void *userdata, struct snapshot *saved,
              struct watch **ret, struct error *error);

/* Makes no callbacks. */
void watch_free(struct watch *watch);

void watch_save(const struct watch *watch, struct buffer *out);

/* Asks the kernel, in a system call or two. If so, `ended` follows soon. */
bool watch_target_has_gone(struct watch *watch, struct target *target);

/* Why the watch is slower or less sure than it could be, for people; or NULL. */
const char *watch_note(const struct watch *watch);

/*
 * Tells an outermost process watch that counters are open on the target and inherited from now on,
 * and which children were there before, and so are not covered. Until then it reports none of the
 * target's descendants. `children` is NULL if nothing could be opened: its descendants are then
 * targets of their own, until a new roster starts another attempt. After one call with `children`,
 * later ones change nothing.
 */
void watch_attached(struct watch *watch, struct target *target, const struct thread_map *children);

/* What it takes to open counters on a target, copied so that another thread can do it. */
struct roster;

int roster_new(struct watch *watch, const struct target *target, struct roster **ret);
void roster_free(struct roster *roster);

/*
 * Lists the threads that the target covers now: its own and, once it is attached in an outermost
 * watch, those of its heirs. `children` gets their child processes that it does not cover. Both
 * start empty. -ESRCH when no thread is left.
 */
int roster_list(const struct roster *roster, struct thread_map *threads,
                struct thread_map *children);

/* An fd of the cgroup's directory. -ENOENT if it has gone, even if another has taken its path. */
int roster_open_cgroup(const struct roster *roster);
