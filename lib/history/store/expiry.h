/* Drops what is older than its set's `keep`, by the time for which the machine was up since. */
#pragma once

#include "history/store/catalog.h"

/* Does so in one file, as of that uptime. Returns 1 if it did, or fails as folder_change(). */
int expiry_step(struct catalog *catalog, int64_t now_usec, struct error *error);
