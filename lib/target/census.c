#include "target/census.h"

#include <errno.h>

#include "base/array.h"
#include "base/cleanup.h"

/* More pids than a machine hands out in a clock tick, and fewer than it has. */
#define PID_LEAP 16384

void census_clear(struct census *census)
{
	auto_closedir(&census->dir);
	free(census->processes);
	*census = (struct census){ 0 };
}

static int compare_births(const void *left, const void *right)
{
	const struct proc_stat *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	/* Within a tick pids rise, unless they have just wrapped around. */
	return abs(a->tid - b->tid) < PID_LEAP ? a->tid - b->tid : b->tid - a->tid;
}

int census_read(struct census *census, struct slice slice)
{
	if (!census->dir && !(census->dir = opendir("/proc")))
		return -errno;
	while (!census->complete && !slice_is_over(slice)) {
		int r = ARRAY_RESERVE(census->processes, census->capacity, census->count + 1);

		if (r == 0)
			r = proc_next(census->dir, &census->processes[census->count]);
		if (r < 0)
			return r;
		census->count += (size_t)r;
		census->complete = r == 0;
		if (census->complete)
			qsort(census->processes, census->count, sizeof(*census->processes),
			      compare_births);
	}
	return 0;
}
