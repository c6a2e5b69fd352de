/*
 * Times as people type them: what `journalctl --since` takes, ISO 8601, or a duration for that long
 * ago. They are in the local zone unless they name another.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct when {
	/* On the wall clock. Never 0. */
	uint64_t usec;
	/* A reading of the clock, such as 03:12, and not a distance from now, such as -2h. */
	bool absolute;
};

/*
 * A time of day without a date is the last such time up to `now_usec`. Of a time that the end of
 * daylight saving repeats, it takes the first.
 */
int when_parse(const char *text, uint64_t now_usec, struct when *ret, struct error *error);

/*
 * The values of --since and --until, which the message names. NULL gives a `usec` of 0.
 *
 * A time of day without a date goes with the other end, so 23:50 to 00:10 is 20 minutes at any
 * hour. Of a time that is repeated, `until` takes the second.
 */
int when_parse_range(const char *since, const char *until, uint64_t now_usec,
                     struct when *ret_since, struct when *ret_until, struct error *error);
