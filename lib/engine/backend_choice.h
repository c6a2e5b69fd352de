/* Makes the back end that a set is to run on, and gives it what the last one left. */
#pragma once

#include "engine/backend.h"
#include "engine/counters/target_counters.h"
#include "engine/host.h"

struct backend_choice {
	/* NULL if the set cannot run at all; `failure` then says why. */
	struct backend *backend;
	/* Set while the back end has yet to take over from other counters. */
	struct takeover *takeover;
	struct target_list old_targets;
	struct error failure;
	struct origin failure_origin;
	/* Why it does not use BPF, if it would have. */
	struct error fallback;
};

/*
 * `restore` may be NULL. A set that cannot count is no error, unless the cause may pass and there
 * are counters to go on with. Clear it even on failure.
 */
int backend_choice_init(struct backend_choice *choice, struct host *host,
                        const struct backend_context *context,
                        const struct backend_restore *restore);
void backend_choice_clear(struct backend_choice *choice);

void backend_choice_start(struct backend_choice *choice);

/*
 * Has the back end begin. A takeover needs several calls: this returns in how many microseconds the
 * next is due, or 0.
 */
uint64_t backend_choice_begin(struct backend_choice *choice);

void backend_choice_lend_fds(const struct backend_choice *choice, struct fdbag *fds);
void backend_choice_disown_fds(struct backend_choice *choice, struct fdbag *fds);
