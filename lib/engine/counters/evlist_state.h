/*
 * Saves an evlist, and adopts its fds under a plan that may have changed.
 *
 * A kernel counter only ever rises. So a total and the reading that it includes, saved together,
 * stay true however long ago they were saved: the rest is in the fd.
 */
#pragma once

#include "base/fdbag.h"
#include "engine/plan/plan.h"

/* `in_rotation` says that its groups are being stopped and started in turn. */
void evlist_save(const struct evlist *evlist, const struct plan *plan, bool in_rotation,
                 struct buffer *out);

struct evlist_restore {
	const struct plan *plan;
	struct poller *poller;
	const struct counters_state *saved;
	/* For each saved column: where it is in the plan, or -1. */
	const int *columns;
	/* May be NULL. */
	struct fdbag *fds;
};

/*
 * Appends an evlist of the counters that can still serve, if there are any. It may do so on failure
 * too.
 */
int evlist_restore(const struct evlist_restore *restore, const struct evlist_state *saved,
                   bool on_tasks, struct evlist **list);
