/* The names in a directory of sysfs or tracefs, in natural order: box_2 before box_10. */
#pragma once

#include <dirent.h>
#include <stddef.h>

#include "base/cleanup.h"

/* Start from { 0 }. */
struct listing {
	struct dirent **entries;
	size_t count;
};

/* Leaves out names that start with a dot. */
int listing_read(struct listing *listing, int dir_fd, const char *path_format, ...) PRINTF(3, 4);
void listing_clear(struct listing *listing);

static inline const char *listing_name(const struct listing *listing, size_t index)
{
	return listing->entries[index]->d_name;
}
