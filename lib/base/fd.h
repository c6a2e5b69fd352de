/* File descriptors. */
#pragma once

#include <errno.h>
#include <fcntl.h>

/* The copy is closed on exec, and is none of the standard streams. *ret is -1 on failure. */
static inline int fd_copy(int fd, int *ret)
{
	*ret = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	return *ret < 0 ? -errno : 0;
}
