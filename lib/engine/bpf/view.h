/*
 * The BPF back end: a set as a view of the core's accounts. It binds the accounts that belong to
 * the set to its rows, and opens nothing on any target.
 */
#pragma once

#include "engine/backend.h"
#include "engine/bpf/core.h"
#include "engine/bpf/membership.h"

/* Whether a view can serve the set in this process. If not, says why. */
bool view_suits(const struct set_config *config, struct error *why);

/*
 * restore is NULL unless a view saved the state. Without it, `seeds`, which it takes, may say which
 * tasks another back end was counting. -EOPNOTSUPP if the core has no room for the events.
 */
int view_new(const struct backend_context *context, struct core *core,
             const struct backend_restore *restore, struct seeds *seeds, struct backend **ret,
             struct error *error);

enum cgroup_standing {
	CGROUP_UNKNOWN,
	CGROUP_NO_MATCH,
	CGROUP_INNER_MATCH,
	/* It matches, and none of its ancestors does. */
	CGROUP_OUTERMOST_MATCH,
};

/* What a cgroup is to the set. *row is its own row, or NULL. */
enum cgroup_standing view_find_cgroup(const struct backend *backend, uint64_t cgroup_id,
                                      struct row **row);
