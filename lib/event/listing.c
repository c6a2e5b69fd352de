#include "event/listing.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int listing_read(struct listing *listing, int dir_fd, const char *path_format, ...)
{
	struct dirent **entries;
	char path[PATH_MAX];
	va_list arguments;
	int n;

	va_start(arguments, path_format);
	n = vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	if (n >= (int)sizeof(path))
		return -ENAMETOOLONG;
	n = scandirat(dir_fd, path, &entries, is_visible, versionsort);
	if (n < 0)
		return -errno;
	*listing = (struct listing){ .entries = entries, .count = (size_t)n };
	return 0;
}

void listing_clear(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
	*listing = (struct listing){ 0 };
}
