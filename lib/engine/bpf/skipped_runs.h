/*
 * A kernel that preempts a program skips it for other tasks on that CPU meanwhile, and only counts
 * how often. A fork or rename that was skipped is thus a loss that the programs cannot know of.
 */
#pragma once

#include "engine/bpf/accounts.h"

/* For when the programs are about to follow tasks: what was skipped until then is no loss. */
void skipped_runs_begin(const struct bpf_table *table);

/*
 * Reports any such loss, and flags the accounts whose history may have a gap. Call it between
 * accounts_update() and judging the accounts. After a failure, the next call makes up for it.
 */
int skipped_runs_check(struct accounts *accounts);
