/* Packs the small blocks of many commits into one, in their own file and in one transaction. */
#pragma once

#include "history/store/catalog.h"

/* Packs one block that is due by that uptime. Returns 1 if it did, or fails as folder_change(). */
int packing_step(struct catalog *catalog, int64_t now_usec, struct error *error);
