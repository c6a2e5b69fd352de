/* The configured sets, in the order of their use to someone who has named none. */
#pragma once

#include "flag_lists.h"
#include "remote/catalog.h"

/* Start from { 0 }. It points into the catalog. */
struct ranking {
	struct ranking_entry {
		const struct catalog_set *set;
		size_t score;
		/* It is known to have no target. */
		bool whole_machine;
	} * entries;
	size_t count;
};

void ranking_clear(struct ranking *ranking);

/*
 * It reads each set, and so waits for the daemon. Given targets, the sets whose rows show that they
 * cover one come first. 0 or -ENOMEM.
 */
int ranking_build(struct ranking *ranking, const struct catalog *catalog, const char *socket,
                  enum scope scope, const struct words *targets);

/* Of the sets with history, past ones included; first those that have that time. NULL if none. */
const struct catalog_set *ranking_best_recorded(const struct catalog *catalog, uint64_t time_usec);
