/* Takes old records away, after noting why, and gives their room back to the file system. */
#pragma once

#include "history/store/catalog.h"

/* The uptime up to which the records of a run go. */
typedef int64_t (*removal_cutoff_fn)(const struct run *run, int64_t uptime_usec);

/* A whole file. It is freed. */
int removal_unlink(struct catalog *catalog, struct segment *segment, enum history_limit why,
                   struct error *error);

/*
 * The old records of a sound file, or the file if that is all of them. `uptime_usec` is for the
 * cutoff. It fails as folder_change() does.
 */
int removal_trim(struct catalog *catalog, struct segment *segment, removal_cutoff_fn cutoff,
                 int64_t uptime_usec, enum history_limit why, struct error *error);

/* Shrinks a file that has free pages, by some of them. Returns 1 if it did. */
int removal_vacuum_step(struct folder *folder, struct error *error);
