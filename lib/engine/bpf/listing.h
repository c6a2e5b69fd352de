/*
 * Gives accounts to what was there before the programs were, or found a table full. The first two
 * block, and are safe on any thread. What still finds no room is counted in the table's n_losses.
 */
#pragma once

#include "engine/bpf/accounts.h"

/* Walks the directories below a cgroup2 mount. */
int listing_add_cgroups(int edit_fd, const char *mount);

/* Whether this process is in the host's PID namespace. The iterator keeps to the reader's. */
bool listing_sees_all_tasks(void);

/* Runs the kernel's iterator over all tasks. */
int listing_add_tasks(int link_fd);

/*
 * Ends the accounts that an unfinished listing has made for cgroups that were gone by then. Call it
 * on the loop, before the next listing. `mount` may be NULL.
 */
int listing_end_removed(const struct accounts *accounts, const char *mount);
