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
#include "target/watch_ops.h"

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

/* How many targets have exited, and stay only in case an orphan has their counters. Takes NULL. */
size_t watch_n_lingering(const struct watch *watch);

/* Why the watch is slower or less sure than it could be, for people; or NULL. */
const char *watch_note(const struct watch *watch);

/*
 * Tells the watch that the work on the target's latest open_request is over. `children` is what
 * open_request_list() gave, or NULL if nothing could be opened. If a descendant was orphaned
 * meanwhile, so that the listing may have passed it by, `detached` follows.
 */
void watch_attached(struct watch *watch, struct target *target, const struct thread_map *children);
