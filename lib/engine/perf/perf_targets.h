/* The targets of a set on plain perf events: which get a row and fds, and which wait for room. */
#pragma once

#include "engine/backend.h"
#include "engine/counters/counter_set.h"

struct perf_target {
	struct target_counters counters;
	/* Held. NULL if it adds to the rows of CPUs, or has no room yet. */
	struct row *row;
	/* It is counted in n_omitted. */
	bool omitted;
	struct perf_target *prev_waiting, *next_waiting;
	/* For the owner. */
	UT_hash_handle hh;
};

struct perf_targets {
	const struct backend_context *context;
	struct counter_set counters;

	/* Targets with no room, oldest first. */
	struct perf_target *waiting;
	struct event *retry;
	bool retry_is_near;
	size_t n_omitted;
	/* Why the last target was left out. */
	struct error shortage;
	bool started;
	/* The counters may hold something new, even if the set is disabled by now. */
	bool has_run;
};

/* `restore` may be NULL. Clear it even on failure. */
int perf_targets_init(struct perf_targets *targets, const struct backend_context *context,
                      const struct backend_restore *restore);
void perf_targets_clear(struct perf_targets *targets);

/* NULL when out of memory. */
struct perf_target *perf_targets_add(struct perf_targets *targets, struct target_key key);
int perf_targets_restore(struct perf_targets *targets, const struct backend_restore *restore,
                         const struct target_state *saved, struct perf_target **ret);

/* Gives the target its row and opens it, or leaves it waiting for room. */
void perf_targets_admit(struct perf_targets *targets, struct perf_target *target);

/* Takes its last counts, and frees it. */
void perf_targets_drop(struct perf_targets *targets, struct perf_target *target);

/* Copies a task's name and cgroup to its row, if it has one of its own. */
void perf_targets_describe(const struct perf_targets *targets, const struct perf_target *target);

/* Marks this interval as incomplete wherever the target's counts go. */
void perf_targets_mark(const struct perf_targets *targets, const struct perf_target *target);

/* Adds to the tallies, and marks them where a target lacks counters. */
void perf_targets_collect(struct perf_targets *targets, bool commit);

/* Closes the targets whose rows are past `max-rows`, which a reload may have lowered. */
void perf_targets_enforce_max_rows(struct perf_targets *targets);

/* There may be room again for the targets that were left out. */
void perf_targets_retry_soon(struct perf_targets *targets);

void perf_targets_save(const struct perf_targets *targets, struct buffer *out);
