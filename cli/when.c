#include "when.h"

#include <sys/param.h>

#include "base/clock.h"
#include "typed_time.h"

/* It leaves open which day is meant, as "03:12", "Tue 03:12" and "Dec 29" do. */
static bool recurs(const struct typed_time *typed)
{
	return !typed->known_usec && (typed->kind == DAY_NONE || typed->kind == DAY_OF_YEAR);
}

static bool fits_day(const struct typed_time *typed, time_t midnight)
{
	struct tm date = civil_fields(midnight);

	if (typed->kind == DAY_OF_YEAR)
		return date.tm_mon + 1 == typed->month && date.tm_mday == typed->day;
	return typed->weekday < 0 || date.tm_wday == typed->weekday;
}

/* As zone_times(), on the day that begins at the civil time `midnight`. */
static size_t times_on(const struct typed_time *typed, time_t midnight, uint64_t ret[2])
{
	time_t times[2], seconds = (typed->hour * 60 + typed->minute) * 60 + typed->second;
	size_t n = zone_times(&typed->zone, midnight + (typed->has_time ? seconds : 0), times);

	for (size_t i = 0; i < 2; i++)
		ret[i] = MAX((uint64_t)MAX(times[i], 0) * USEC_PER_SEC + typed->fraction_usec, 1);
	return n;
}

static time_t midnight_before(const struct zone *zone, uint64_t usec)
{
	time_t civil = zone_civil(zone, (time_t)(usec / USEC_PER_SEC));

	return civil - civil % SEC_PER_DAY;
}

/* Of a time that recurs: the day of the last one up to `usec`, or else of the first one after it.
 */
static time_t nearest_day(const struct typed_time *typed, uint64_t usec, bool after)
{
	time_t step = after ? SEC_PER_DAY : -SEC_PER_DAY;
	time_t day = midnight_before(&typed->zone, usec) - step;
	uint64_t times[2];

	for (;; day += step) {
		if (!fits_day(typed, day))
			continue;
		times_on(typed, day, times);
		if (after ? times[1] > usec : times[0] <= MAX(usec, 1 + typed->fraction_usec))
			return day;
	}
}

static int resolve_on(const struct typed_time *typed, time_t midnight, bool later, struct when *ret,
                      struct error *error)
{
	struct tm date = civil_fields(midnight), jump;
	uint64_t times[2];
	char day[16];

	strftime(day, sizeof(day), "%F", &date);
	if (typed->weekday >= 0 && typed->weekday != date.tm_wday)
		return error_set(error, -EINVAL, "\"%s\": %s is a %s, not a %s", typed->text, day,
		                 weekday_name(date.tm_wday), weekday_name(typed->weekday));
	/* Where daylight saving begins at midnight, a day begins at 01:00. */
	if (times_on(typed, midnight, times) == 0 && typed->has_time) {
		time_t at = (time_t)(times[0] / USEC_PER_SEC);

		date = civil_fields(zone_civil(&typed->zone, at - 1) + 1);
		jump = civil_fields(zone_civil(&typed->zone, at));
		return error_set(
		        error, -ERANGE,
		        "there is no %02d:%02d on %s: the clocks go forward from %02d:%02d "
		        "to %02d:%02d",
		        typed->hour, typed->minute, day, date.tm_hour, date.tm_min, jump.tm_hour,
		        jump.tm_min);
	}
	*ret = (struct when){ times[later && typed->has_time], true };
	return 0;
}

/* The latest time that one without a date can mean. */
static uint64_t horizon(struct present now)
{
	return now.usec + (now.is_end ? USEC_PER_HOUR : 0);
}

static time_t last_day(const struct typed_time *typed, struct present now)
{
	return nearest_day(typed, horizon(now), false);
}

static int resolve(const struct typed_time *typed, struct present now, bool later, struct when *ret,
                   struct error *error)
{
	time_t day;

	if (typed->known_usec) {
		*ret = (struct when){ typed->known_usec, typed->absolute };
		return 0;
	}
	if (recurs(typed))
		day = last_day(typed, now);
	else if (typed->kind == DAY_DATE)
		day = civil_midnight(typed->year, typed->month, typed->day);
	else
		day = midnight_before(&typed->zone, now.usec) +
		      (time_t)typed->from_today * SEC_PER_DAY;
	return resolve_on(typed, day, later, ret, error);
}

int when_parse(const char *text, struct present now, struct when *ret, struct error *error)
{
	struct typed_time typed;

	return typed_time_parse(text, now.usec, &typed, error)
	               ?: resolve(&typed, now, false, ret, error);
}

static int resolve_since(const struct typed_time *since, const struct typed_time *until,
                         struct present now, struct when *ret, struct error *error)
{
	struct when end;

	/* A mistake in --until is told when its turn comes. */
	if (until && recurs(since) && !recurs(until) &&
	    resolve(until, now, true, &end, NULL) == 0 && end.absolute && end.usec <= horizon(now))
		now = (struct present){ end.usec - 1 };
	return resolve(since, now, false, ret, error);
}

static int resolve_until(const struct typed_time *until, const struct typed_time *since,
                         struct when start, struct present now, struct when *ret,
                         struct error *error)
{
	time_t next;

	if (!since || !recurs(until))
		return resolve(until, now, true, ret, error);
	next = nearest_day(until, start.usec, true);
	/* After "--since 3d" or "--since yesterday", 03:20 is the last one, as it is alone. */
	if (!since->has_time)
		next = MAX(next, last_day(until, now));
	return resolve_on(until, next, true, ret, error);
}

static int blame(int result, const char *option, struct error *error)
{
	return result < 0 && error ? error_set(error, result, "%s: %s", option, error->message)
	                           : result;
}

int when_parse_range(const char *since, const char *until, struct present now,
                     struct when *ret_since, struct when *ret_until, struct error *error)
{
	struct when start = { 0 }, end = { 0 };
	struct typed_time first, last;
	int r = 0;

	if (since)
		r = blame(typed_time_parse(since, now.usec, &first, error), "--since", error);
	if (until && r == 0)
		r = blame(typed_time_parse(until, now.usec, &last, error), "--until", error);
	if (since && r == 0)
		r = blame(resolve_since(&first, until ? &last : NULL, now, &start, error),
		          "--since", error);
	if (until && r == 0)
		r = blame(resolve_until(&last, since ? &first : NULL, start, now, &end, error),
		          "--until", error);
	if (r < 0)
		return r;
	if (until && end.usec < start.usec)
		return error_set(error, -ERANGE, "--since must be %s than --until",
		                 start.absolute || end.absolute ? "earlier" : "longer ago");
	*ret_since = start;
	*ret_until = end;
	return 0;
}
