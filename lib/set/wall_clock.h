/* Reads the clocks that a struct wall_clock describes. */
#pragma once

#include "set/sample.h"

struct instant {
	uint64_t monotonic;
	uint64_t realtime;
	struct wall_clock clock;
};

/* `boot` is from boot_read(). */
struct instant instant_now(uint64_t boot);
