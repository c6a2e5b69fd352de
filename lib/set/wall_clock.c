#include "set/wall_clock.h"

#include "base/clock.h"

HOT struct instant instant_now(uint64_t boot)
{
	uint64_t before, after = clock_usec(CLOCK_BOOTTIME);
	struct instant now;

	/* Losing the CPU between two clocks would pass for a step. */
	do {
		before = after;
		now.monotonic = clock_usec(CLOCK_MONOTONIC);
		now.realtime = clock_usec(CLOCK_REALTIME);
		after = clock_usec(CLOCK_BOOTTIME);
	} while (after - before > CLOCK_STEP_USEC / 4);
	now.clock = (struct wall_clock){ boot, (int64_t)(now.realtime - after) };
	return now;
}
