/*
 * Time zones. A *civil* time is what a calendar and a clock on the wall show, counted in seconds as
 * if that were UTC. In it every day has 24 hours.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define SEC_PER_DAY 86400

/* { 0 } is the local zone. */
struct zone {
	/* It is always `offset` seconds east of UTC. */
	bool fixed;
	long offset;
	/* Otherwise, unless it is empty: as in the zone database, such as "Europe/Berlin". */
	char name[64];
};

/*
 * From "UTC", "Z", "+01:00", "-0500", "+01", a name in the zone database, or an abbreviation that
 * the local zone has within half a year of `near`. False if it is none of these.
 */
bool zone_parse(const char *text, time_t near, struct zone *ret);

/* How many seconds the local zone is east of UTC, at that time of the wall clock. */
long zone_offset(uint64_t usec);

/* For a zone with a name, these two change $TZ for a moment. */
time_t zone_civil(const struct zone *zone, time_t time);

/*
 * The times at which the zone's clocks show `civil`, in order. Returns how many: 2 if the clocks
 * were set back over it. 0 if they were set forward over it; both are then the time of that jump.
 */
size_t zone_times(const struct zone *zone, time_t civil, time_t ret[2]);

/* The civil time at which the day begins, or -1 if the calendar lacks it. */
time_t civil_midnight(int year, int month, int day);
struct tm civil_fields(time_t civil);

/* Whether $TZ names a zone that does not exist. Local time is then UTC. */
bool zone_local_is_unknown(void);
