/* Reads the clocks that a struct wall_clock describes. */
#pragma once

#include "set/sample.h"

/* For wall_clock.boot. It reads a file of /proc, and is 0 without that. */
uint64_t wall_clock_boot(void);

struct instant {
	uint64_t monotonic;
	uint64_t realtime;
	struct wall_clock clock;
};

struct instant instant_now(uint64_t boot);
