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

/* What times are read against. */
struct present {
	uint64_t usec;
	/* It is the end of a saved file, which may be just before the time of an incident. */
	bool is_end;
};

/*
 * A time of day without a date is the last such time up to now, or up to an hour after an end. Of
 * a time that the end of daylight saving repeats, it takes the first.
 */
int when_parse(const char *text, struct present now, struct when *ret, struct error *error);

/*
 * The values of --since and --until, which the message names. NULL gives a `usec` of 0.
 *
 * A time of day without a date goes with the other end, so 23:50 to 00:10 is 20 minutes at any
 * hour. Of a time that is repeated, `until` takes the second.
 */
int when_parse_range(const char *since, const char *until, struct present now,
                     struct when *ret_since, struct when *ret_until, struct error *error);
