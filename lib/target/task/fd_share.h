/* The fds with which tasks are watched come out of a small share of the fd limit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>

#define FD_SHARE_DIVISOR 32

struct fd_share {
	size_t used;
};

/* False if too few are left. */
static inline bool fd_share_take(struct fd_share *share, size_t count)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	    share->used + count > limit.rlim_cur / FD_SHARE_DIVISOR)
		return false;
	share->used += count;
	return true;
}
