/*
 * Gives accounts to what was there before the programs were, or found a table full. Both block, and
 * are safe on any thread. What still finds no room is counted in the table's n_losses.
 */
#pragma once

/* Walks the directories below a cgroup2 mount. */
int listing_add_cgroups(int edit_fd, const char *mount);

/* Runs the kernel's iterator over all tasks. */
int listing_add_tasks(int link_fd);
