/*
 * Moves a set table to a new config in two steps: build, beside the running sets, a successor for
 * each that changes; and swap them in. Only the first can fail, and it changes nothing. The loop
 * must not run between the two.
 */
#pragma once

#include "set_diff.h"
#include "set_table.h"

/* Start from { .config }, which it owns. */
struct set_swap {
	struct config *config;
	/* For each set of that config: its new set, or NULL if the running one stays. */
	struct set **successors;
	/* The counters that those have taken over. */
	struct fdbag taken;
};

void set_swap_clear(struct set_swap *swap);

/* `diff` is from the table's config to the new one. A set that cannot be made adds a problem. */
int set_swap_prepare(struct set_swap *swap, const struct set_table *table,
                     const struct set_diff *diff, struct problem_list *problems);

/* Is given the table's userdata, and a set that has left the table and is about to be freed. */
typedef void (*set_removed_fn)(void *userdata, struct set *set);

/* Gives the table the new config and sets, and starts those. */
void set_swap_commit(struct set_swap *swap, struct set_table *table, bool paused,
                     set_removed_fn removed);
