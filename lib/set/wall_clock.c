#include "set/wall_clock.h"

#include <fcntl.h>

#include "base/clock.h"

uint64_t wall_clock_boot(void)
{
	AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char text[sizeof("01234567-89ab-cdef")] = "", *end = text;
	uint64_t boot = 0;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return 0;
	boot = strtoull(text, &end, 16);
	while (*end == '-')
		boot = boot << 16 | strtoull(end + 1, &end, 16);
	return boot;
}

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
