/* Long work is done on the loop a slice at a time, so that a tick never waits for more than one. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/clock.h"

#define SLICE_USEC USEC_PER_MSEC

struct slice {
	uint64_t end_usec;
};

/* The clock that the kernel gives start times on. Every time in this folder is on it. */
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

/* A delay of 0 lets the loop poll first, which event_active() from a callback would not. */
static inline void slice_schedule(struct event *timer, uint64_t delay_usec)
{
	struct timeval delay = timeval_from_usec(delay_usec);

	evtimer_add(timer, &delay);
}
