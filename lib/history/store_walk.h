/*
 * The samples of a store that answer a request, oldest first, each from the tier that suits it. No
 * tick is in two of them.
 */
#pragma once

#include "history/walk.h"

struct store_walk;

/* Both must outlive it. */
int store_walk_new(const struct history_request *request, struct history_position *position,
                   struct store_walk **ret);
void store_walk_free(struct store_walk *walk);
DEFINE_AUTO(store_walk, store_walk_free)

/*
 * Returns an enum walk_result, having read a few blocks at most. The caller moves the position
 * past a sample once it has used it. After WALK_END it holds no blocks.
 */
int store_walk_next(struct store_walk *walk, struct history_store *store, struct sample *ret,
                    struct error *error);

/* Whether the set has any sample in the range that comes before those in the ring. */
bool store_walk_is_needed(const struct history_request *request, const struct stored_set *set);
