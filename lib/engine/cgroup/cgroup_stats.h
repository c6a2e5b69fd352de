/*
 * Fills the columns of a set's cgroup-* events from the files of its cgroups, beside either back
 * end, which only says which cgroups those are.
 *
 * The kernel's counters begin at 0 with their cgroup. So one that is first seen after counting
 * began gives all that it has, and the last readings are all the state that there is.
 */
#pragma once

#include "engine/backend.h"

struct cgroup_stats;

/*
 * Refuses the columns that cannot be had. *ret is NULL if none is left, and every other function
 * takes that. `saved` may be NULL.
 */
int cgroup_stats_new(const struct backend_context *context, const struct backend *backend,
                     const struct cgroup_stats_state *saved, struct cgroup_stats **ret);
void cgroup_stats_free(struct cgroup_stats *stats);
DEFINE_AUTO(cgroup_stats, cgroup_stats_free)

/* After a sync, when the set has become ready, enabled or disabled: starts or stops counting. */
void cgroup_stats_apply(struct cgroup_stats *stats);

/* As a back end's collect(). */
void cgroup_stats_collect(struct cgroup_stats *stats, bool commit);

void cgroup_stats_save(const struct cgroup_stats *stats, struct buffer *out);
