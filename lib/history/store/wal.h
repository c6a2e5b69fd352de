/*
 * SQLite stops reading a write-ahead log at the first bad frame and says nothing, since a power cut
 * leaves one too. This tells the two cases apart, by "Database File Format", section 4.
 */
#pragma once

#include <stdbool.h>

#define WAL_HEADER_BYTES 32
#define WAL_FRAME_HEADER_BYTES 24

/* 1 if a transaction that was once whole can no longer be read, else 0; or a negative errno. */
int wal_is_damaged(const char *path);
