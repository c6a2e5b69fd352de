/*
 * Makes minutes from stored ticks, and hours from stored minutes. How far it has come is what the
 * higher tier holds, so a kill at any point loses and doubles nothing.
 */
#pragma once

#include "history/store/catalog.h"

/* Makes one block that is due by that uptime. Returns 1 if it did, or fails as folder_append(). */
int summaries_step(struct catalog *catalog, int64_t now_usec, struct error *error);

/*
 * Summarises all that a file holds, due or not, with room from the folder's reserve. It removes no
 * file.
 */
int summaries_cover(struct catalog *catalog, const struct segment *segment, struct error *error);
