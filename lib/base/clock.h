/* Time is kept as microseconds in a uint64_t. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NSEC_PER_USEC UINT64_C(1000)
#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)

static inline uint64_t clock_usec(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / NSEC_PER_USEC;
}

static inline struct timespec timespec_from_usec(uint64_t usec)
{
	return (struct timespec){ .tv_sec = (time_t)(usec / USEC_PER_SEC),
		                  .tv_nsec = (long)(usec % USEC_PER_SEC * NSEC_PER_USEC) };
}

static inline struct timeval timeval_from_usec(uint64_t usec)
{
	return (struct timeval){ .tv_sec = (time_t)(usec / USEC_PER_SEC),
		                 .tv_usec = (suseconds_t)(usec % USEC_PER_SEC) };
}
