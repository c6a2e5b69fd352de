/*
 * foreign_bpf_may_hide() sees only the programs that are on a tracepoint when it looks. This keeps
 * a raw tracepoint program on each of a plan's tracepoints, which looks whenever the event occurs,
 * also while the daemon is down. Dynamic events have no raw tracepoint, and go without.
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

	/* For each column. NULL before the start, unless it was restored. */
	struct foreign_program *programs;
	/* The attempt in progress, or NULL. */
	struct foreign_job *job;
	/* The negative errno that the last attempt left some program missing with, or 0. */
	int error;
};

void foreign_watch_clear(struct foreign_watch *watch);

/* Its fds have the tokens from this one on, two for each column. */
int foreign_watch_restore(struct foreign_watch *watch, uint64_t token, struct fdbag *fds);
void foreign_watch_lend_fds(const struct foreign_watch *watch, uint64_t token, struct fdbag *fds);

/* Attaches the programs that are missing, off the loop. It calls back only if `job` is set. */
void foreign_watch_start(struct foreign_watch *watch);
/* The same, if it was fds or memory that were lacking. */
void foreign_watch_retry(struct foreign_watch *watch);

/*
 * Whether the column's event has occurred under a foreign program since foreign_watch_reset(), or
 * its program could not be attached.
 */
bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t column);
void foreign_watch_reset(const struct foreign_watch *watch, size_t column);

size_t foreign_watch_n_fds(const struct foreign_watch *watch);
