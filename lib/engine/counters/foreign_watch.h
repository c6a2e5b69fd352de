/*
 * Notices other tools' BPF programs on a plan's tracepoints, however briefly they are there and
 * also while the daemon is down. foreign_bpf_may_hide() sees only those that are there when it
 * looks. This takes programs of our own, so it does nothing with `engine = perf` or without BPF.
 */
#pragma once

#include "base/fdbag.h"
#include "engine/counters/env.h"
#include "engine/plan/plan.h"

/* Embed it in the owner's own data, with the first three set and the rest 0. */
struct foreign_watch {
	struct counter_env *env;
	const struct plan *plan;
	/* The programs have been attached, as far as they could be. */
	void (*done)(struct foreign_watch *watch);
	/* The owner knows that BPF works here, so no failure to attach is excused. */
	bool has_bpf;

	/* For each column. NULL before the start, unless it was restored. */
	struct watched_column *columns;
	/* The attempt in progress, or NULL. */
	struct foreign_job *job;
	/* The negative errno that the last attempt left some program missing with, or 0. */
	int error;
};

bool foreign_watch_suits(const struct set_config *config, const struct event_spec *event);

void foreign_watch_clear(struct foreign_watch *watch);

void foreign_watch_save(const struct foreign_watch *watch, struct buffer *out);
void foreign_watch_lend_fds(const struct foreign_watch *watch, struct fdbag *fds);

/* Returns 1 if the column goes on with its saved program, and otherwise 0. `fds` may be NULL. */
int foreign_watch_restore(struct foreign_watch *watch, size_t column,
                          const struct column_state *saved, struct fdbag *fds);

/* For a column that does not: whether its counts since the state was saved may be short. */
bool foreign_watch_saved_may_hide(const struct column_state *saved, struct fdbag *fds);

/* Attaches the programs that are missing, off the loop. It calls back only if `job` is set. */
void foreign_watch_start(struct foreign_watch *watch);
/* The same, if it was fds or memory that were lacking. */
void foreign_watch_retry(struct foreign_watch *watch);

/* Whether it has tried, and BPF is not to be had. */
bool foreign_watch_lacks_bpf(const struct foreign_watch *watch);

/*
 * Whether a foreign program may have hidden the column's event since foreign_watch_reset(), or its
 * own program is missing though BPF is to be had.
 */
bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t index);
void foreign_watch_reset(const struct foreign_watch *watch, size_t index);

size_t foreign_watch_n_fds(const struct foreign_watch *watch);
