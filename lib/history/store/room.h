/* Decides what goes when a folder is at its `store-max`. */
#pragma once

#include "history/store/catalog.h"

/*
 * Removes the oldest records until that many more bytes fit beside the reserve. If they never
 * could, it fails with -EDQUOT and removes nothing for them.
 */
int room_make(struct catalog *catalog, uint64_t bytes, struct error *error);
