/*
 * Moves a set onto the BPF core from plain perf events, or from the maps of counterd 0.1.
 *
 * The rows get what the old counters have counted up to the seam, which is when the view begins.
 * They are also read a little before that and a little after. Where those readings agree, nothing
 * was lost or counted twice; elsewhere the interval is marked, as it is wherever the old counters
 * cannot have seen everything.
 */
#pragma once

#include "engine/bpf/view.h"

struct takeover;

/*
 * Adds to `seeds` the tasks that the set had. Its perf events are in the empty list `targets` until
 * this is freed; the caller starts that list, and lends or disowns its fds.
 */
int takeover_new(const struct backend_context *context, const struct backend_restore *restore,
                 struct target_list *targets, struct seeds *seeds, struct takeover **ret);

/* Closes the old counters, or leaves them to the saved set if this never started. */
void takeover_free(struct takeover *takeover);

/* In place of the view's begin(). Returns in how many microseconds to call it again, or 0. */
uint64_t takeover_advance(struct takeover *takeover, struct backend *view);
