/*
 * A back end fills a set's rows. There are two: plain perf events, opened on each target, and a
 * view of the BPF core. Rows, samples and history do not know which it is.
 */
#pragma once

#include "base/fdbag.h"
#include "engine/counters/env.h"
#include "engine/plan/plan.h"
#include "engine/rows/cpu_rows.h"
#include "target/container/container_names.h"

/* What a back end works on, and whom it tells. The engine owns all of it. */
struct backend_context {
	struct counter_env *env;
	struct container_names *containers;
	struct plan *plan;
	struct rows *rows;
	const struct cpu_rows *cpu_rows;

	/* The engine has called begin(). */
	bool is_ready;

	/* It may have become ready, or a target may have matched. */
	void (*progress)(void *userdata);
	/* There is something that a restart must know of, without waiting for the next tick. */
	void (*changed)(void *userdata, bool fds_too);
	/* Saves the state before it returns. Call it from the loop. */
	void (*save_now)(void *userdata);
	void *userdata;
};

/* Saved state for the same target. The rows have been restored by now, and nobody holds them. */
struct backend_restore {
	const struct engine_state *state;
	/* For each saved column: where it is in the plan, or -1. */
	const int *columns;
	/* May be NULL. It owns its fds if they come from another process. */
	struct fdbag *fds;
};

struct backend_status {
	/* Targets that match now, and whether any has matched since the back end was made. */
	size_t n_targets;
	bool has_matched;
	/* It has yet to find those that were there before it, so n_targets may be too low. */
	bool seeks_targets;
	/* Targets that are not being counted, for want of fds or rows. */
	size_t n_omitted;
	/* It can count nothing; its note says why. */
	bool failed;
	/* Whether a new container is one of its targets will be known in a moment. */
	bool awaits_names;
};

/* A cgroup that the set counts. */
struct backend_cgroup {
	uint64_t id;
	/* In raw bytes, relative to the cgroup2 mount. */
	const char *path;
	/* With by = cgroup its own row, or NULL while there is no room for one; in total, that. */
	struct row *row;
	/* It has come to match after its birth, so not all that its files hold is new. */
	bool joined_late;
};

typedef void (*backend_cgroup_fn)(void *userdata, const struct backend_cgroup *cgroup);

/*
 * Tells that a matching cgroup which was in no other has been removed, or may have come and gone
 * unseen. Its files have gone with it, and in a total no row is left to tell of that.
 */
static inline void backend_cgroup_ended(const struct backend_context *context)
{
	const struct plan *plan = context->plan;

	for (size_t i = 0; plan->enabled && plan->config->by == BY_TOTAL && i < plan->n_columns;
	     i++)
		if (plan->columns[i].event->kind == EVENT_CGROUP && !plan->columns[i].refusal)
			rows_mark(context->rows, NULL, i);
}

struct backend;

struct backend_ops {
	enum backend_kind kind;
	void (*free)(struct backend *backend);

	/* Until this it has changed nothing in the kernel, and the saved set may still go on. */
	void (*start)(struct backend *backend);
	/* Whether all that existed at the start is counting, or has its reason. */
	bool (*is_ready)(const struct backend *backend);
	/* The set is ready. Columns that it was not restored with count from now on. */
	void (*begin)(struct backend *backend);
	/* The plan's `enabled` or `paused` has changed. */
	int (*apply)(struct backend *backend, bool enabled_changed);

	/* Catches up with the targets that have come and gone. It may add and end rows. */
	void (*sync)(struct backend *backend);
	/*
	 * After sync: adds all that was counted since the last commit to the tallies. Without
	 * `commit` the tallies are put back afterwards, so the back end must not move on.
	 */
	void (*collect)(struct backend *backend, bool commit);
	/* Why a column that no counter served is not a 0, in a row that gives no reason itself. */
	enum reason (*absence)(const struct backend *backend, size_t column);
	/*
	 * For a set of cgroups, by cgroup or in total: visits those that match now. In total, only
	 * those that are in no other.
	 */
	void (*for_each_cgroup)(const struct backend *backend, backend_cgroup_fn visit,
	                        void *userdata);
	/* A tick has been saved, and its gone rows freed. */
	void (*ticked)(struct backend *backend);

	struct backend_status (*status)(const struct backend *backend);
	size_t (*n_fds)(const struct backend *backend);
	/* What people should know of how it runs, or NULL. */
	const char *(*note)(struct backend *backend);
	void (*save)(struct backend *backend, struct journal *journal);
	/* These two may be NULL. */
	void (*lend_fds)(const struct backend *backend, struct fdbag *fds);
	void (*disown_fds)(struct backend *backend, struct fdbag *fds);
};

/* The first member of each back end's own struct. */
struct backend {
	const struct backend_ops *ops;
};
