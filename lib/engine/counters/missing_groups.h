/* What has yet to be opened on a target, as an evlist. */
#pragma once

#include "engine/plan/plan.h"
#include "target/target.h"

struct missing_request {
	const struct plan *plan;
	const struct cpu_map *online;
	enum target_kind kind;
	/* For each column: whether to open it. */
	const bool *wanted;
	/* The evlists that are open already. */
	const struct evlist *open;
	bool enable_on_exec;
};

/* *ret is NULL if nothing is missing. */
int missing_groups_list(const struct missing_request *request, struct evlist **ret);
