/* Long work is done on the loop a slice at a time, so that a tick never waits for more than one. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define SLICE_USEC USEC_PER_MSEC

struct slice {
	uint64_t end_usec;
};

/* Every time in this folder is on this clock. None is compared with a time from the kernel. */
static inline uint64_t boot_usec(void)
{
	return clock_usec(CLOCK_BOOTTIME);
}

static inline struct slice slice_begin(void)
{
	return (struct slice){ boot_usec() + SLICE_USEC };
}

static inline bool slice_is_over(struct slice slice)
{
	return boot_usec() >= slice.end_usec;
}
