/* A copy of what a store says of itself, made on the store's thread for the loop to read. */
#pragma once

#include "history/store.h"

struct inventory {
	uint64_t bytes;
	size_t n_sets;
	struct stored_set sets[];
};

/* NULL when out of memory. */
struct inventory *inventory_take(struct history_store *store);
void inventory_free(struct inventory *inventory);
DEFINE_AUTO(inventory, inventory_free)
