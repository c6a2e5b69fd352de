#include "when.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/duration.h"
#include "zone.h"

#define TEXT_MAX 128
#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define EXAMPLES "write it like 03:12, \"yesterday 03:12\", \"2026-12-29 03:12:00\" or 10min"

static const char *const weekdays[] = { "Sunday",   "Monday", "Tuesday", "Wednesday",
	                                "Thursday", "Friday", "Saturday" };
static const char *const months[] = { "January",   "February", "March",    "April",
	                              "May",       "June",     "July",     "August",
	                              "September", "October",  "November", "December" };

/* A time as it was typed: [WEEKDAY] [DAY] [TIME OF DAY] [ZONE] [YEAR], or one that is `known`. */
struct typed {
	char text[TEXT_MAX];
	struct when known;
	enum {
		DAY_NONE,
		/* "yesterday" */
		DAY_FROM_TODAY,
		/* "Dec 29", as the journal prints it. */
		DAY_OF_YEAR,
		DAY_DATE,
	} kind;
	int from_today;
	int year, month, day;
	/* From Sunday, or -1. */
	int weekday;
	bool has_time;
	int hour, minute, second;
	uint64_t fraction_usec;
	struct zone zone;
};

static bool take_char(const char **p, const char *any)
{
	if (!**p || !strchr(any, **p))
		return false;
	++*p;
	return true;
}

static bool take_number(const char **p, size_t fewest, size_t most, int *ret)
{
	size_t n = MIN(strspn(*p, DIGITS), most);

	if (n < fewest)
		return false;
	for (*ret = 0; n > 0; n--)
		*ret = *ret * 10 + (*(*p)++ - '0');
	return true;
}

/* The first `length` letters of the word, and the blanks behind them. */
static bool take_word(const char **p, const char *word, size_t length)
{
	if (strncasecmp(*p, word, length) != 0 || isalpha((unsigned char)(*p)[length]))
		return false;
	*p += length;
	*p += strspn(*p, "," BLANKS);
	return true;
}

/* Its index, or -1. */
static int take_name(const char **p, const char *const *names, size_t n_names)
{
	for (size_t i = 0; i < n_names; i++)
		if (take_word(p, names[i], strlen(names[i])) || take_word(p, names[i], 3))
			return (int)i;
	return -1;
}

static bool take_near_day(const char **p, struct typed *typed)
{
	static const char *const words[] = { "yesterday", "today", "tomorrow" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (take_word(p, words[i], strlen(words[i]))) {
			typed->kind = DAY_FROM_TODAY;
			typed->from_today = (int)i - 1;
			return true;
		}
	return false;
}

static bool take_year(const char **p, struct typed *typed)
{
	if (typed->kind != DAY_OF_YEAR || strspn(*p, DIGITS) != 4)
		return false;
	typed->kind = DAY_DATE;
	return take_number(p, 4, 4, &typed->year);
}

/* "Dec 29" or "29 Dec", with or without a year; or "29/Dec/2026:", as web servers log it. */
static bool take_named_day(const char **p, struct typed *typed)
{
	const char *q = *p;
	bool day_first = take_number(&q, 1, 2, &typed->day);

	q += strspn(q, day_first ? "/-" BLANKS : "");
	typed->month = take_name(&q, months, ARRAY_SIZE(months)) + 1;
	if (typed->month == 0 || (!day_first && (!take_number(&q, 1, 2, &typed->day) ||
	                                         (*q && !strchr("," BLANKS, *q)))))
		return false;
	typed->kind = DAY_OF_YEAR;
	q += strspn(q, day_first ? "/-" : "," BLANKS);
	if (take_year(&q, typed))
		take_char(&q, ":,");
	*p = q + strspn(q, BLANKS);
	return true;
}

static void take_day(const char **p, struct typed *typed)
{
	const char *q = *p;
	size_t digits = strspn(q, DIGITS);
	/* With two digits first, slashes could be in any order. */
	const char *dash = digits == 4 ? "-/" : "-";

	if (take_near_day(p, typed) || take_named_day(p, typed))
		return;
	if (digits == 8 && toupper((unsigned char)q[digits]) == 'T') {
		take_number(&q, 4, 4, &typed->year);
		take_number(&q, 2, 2, &typed->month);
		take_number(&q, 2, 2, &typed->day);
		typed->kind = DAY_DATE;
	} else if ((digits == 2 || digits == 4) && take_number(&q, 2, 4, &typed->year) &&
	           take_char(&q, dash) && take_number(&q, 1, 2, &typed->month) &&
	           take_char(&q, dash) && take_number(&q, 1, 2, &typed->day) &&
	           !isdigit((unsigned char)*q)) {
		/* As strptime() has it. */
		if (digits == 2)
			typed->year += typed->year < 69 ? 2000 : 1900;
		typed->kind = DAY_DATE;
	} else {
		return;
	}
	*p = q + strspn(q, BLANKS);
}

static void take_time(const char **p, struct typed *typed)
{
	const char *q = *p;
	/* Behind a T, ISO 8601 needs no colons, nor even minutes. */
	bool iso = typed->kind == DAY_DATE && take_char(&q, "Tt");
	int *const parts[] = { &typed->minute, &typed->second };
	size_t n = 0;

	if (!take_number(&q, 1, 2, &typed->hour))
		return;
	for (; n < ARRAY_SIZE(parts); n++) {
		if (!take_char(&q, ":") && !(iso && isdigit((unsigned char)*q)))
			break;
		if (!take_number(&q, 1, 2, parts[n]))
			return;
	}
	if (n == 0 && !iso)
		return;
	if (n == 2 && *q && isdigit((unsigned char)q[1]) && take_char(&q, ".,"))
		for (uint64_t unit = USEC_PER_SEC / 10; isdigit((unsigned char)*q); unit /= 10)
			typed->fraction_usec += (uint64_t)(*q++ - '0') * unit;
	typed->has_time = true;
	*p = q + strspn(q, BLANKS);
}

/* The civil time at which the day begins, or -1 if the calendar lacks it. */
static time_t midnight_of(int year, int month, int day)
{
	struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	time_t civil = timegm(&date);

	return date.tm_mon == month - 1 && date.tm_mday == day ? civil : -1;
}

static struct tm civil_fields(time_t civil)
{
	struct tm fields = { 0 };

	gmtime_r(&civil, &fields);
	return fields;
}

static int check_ranges(const struct typed *typed, struct error *error)
{
	bool ends_day = typed->hour == 24 && !typed->minute && !typed->second;

	if (typed->kind == DAY_DATE && typed->year < 1970)
		return error_set(error, -ERANGE, "\"%s\" is before 1970", typed->text);
	/* Without a year, February may have 29 days. */
	if (typed->kind >= DAY_OF_YEAR &&
	    midnight_of(typed->year ?: 2000, typed->month, typed->day) < 0)
		return error_set(error, -ERANGE, "\"%s\": the calendar has no such day%s",
		                 typed->text,
		                 typed->kind == DAY_DATE ? "; write a date as year-month-day" : "");
	if (typed->has_time &&
	    ((typed->hour > 23 && !ends_day) || typed->minute > 59 || typed->second > 60))
		return error_set(error, -ERANGE,
		                 "\"%s\": a time of day goes from 00:00:00 to 23:59:59",
		                 typed->text);
	return 0;
}

/* Copies what follows the time of day, less a year at its end, which is where `date` has it. */
static void take_last_year(const char *p, struct typed *typed, char rest[TEXT_MAX])
{
	const char *blank = strrchr(p, ' '), *last = blank ? blank + 1 : p;
	size_t length = strlen(p);

	if (strlen(last) == 4 && take_year(&last, typed))
		length = blank ? (size_t)(blank - p) : 0;
	snprintf(rest, TEXT_MAX, "%.*s", (int)length, p);
}

/* Returns 1, or 0 if the text does not begin as a day or a time of day does. */
static int parse_calendar(struct typed *typed, uint64_t now_usec, struct error *error)
{
	const char *p = typed->text;
	time_t near = (time_t)(now_usec / USEC_PER_SEC);
	char rest[TEXT_MAX];
	int r;

	typed->weekday = take_name(&p, weekdays, ARRAY_SIZE(weekdays));
	take_day(&p, typed);
	if (p > typed->text)
		take_word(&p, "at", strlen("at"));
	take_time(&p, typed);
	if (p == typed->text)
		return 0;
	if (typed->kind == DAY_NONE)
		take_near_day(&p, typed);
	take_last_year(p, typed, rest);
	p = rest;
	if (typed->kind != DAY_DATE)
		typed->year = 0;
	r = check_ranges(typed, error);
	if (r < 0)
		return r;
	if (typed->kind == DAY_DATE)
		near = midnight_of(typed->year, typed->month, typed->day);
	if (!*p || zone_parse(p, near, &typed->zone))
		return 1;
	if (take_word(&p, "am", 2) || take_word(&p, "pm", 2))
		return error_set(error, -EINVAL, "\"%s\": use the 24-hour clock, such as 15:12",
		                 typed->text);
	if (!typed->has_time || !(isalpha((unsigned char)*p) || *p == '+' || *p == '-'))
		return error_set(error, -EINVAL, "cannot read \"%s\" in \"%s\"; " EXAMPLES, p,
		                 typed->text);
	return error_set(error, -EINVAL,
	                 "unknown time zone \"%s\" in \"%s\"; write it like UTC, +01:00 or "
	                 "Europe/Berlin",
	                 p, typed->text);
}

static bool cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text), cut = strlen(suffix);

	if (length <= cut || strcasecmp(text + length - cut, suffix) != 0)
		return false;
	text[length - cut] = '\0';
	return true;
}

/* A bare number is that many seconds ago, but these are surely meant as something else. */
static int check_bare_number(const char *text, uint64_t now_usec, struct error *error)
{
	size_t digits = strspn(text, DIGITS);
	uint64_t number = strtoull(text, NULL, 10), now = now_usec / USEC_PER_SEC;
	uint64_t decade = UINT64_C(3650) * SEC_PER_DAY;

	if (text[digits] &&
	    (text[digits] != '.' || text[digits + 1 + strspn(text + digits + 1, DIGITS)]))
		return 0;
	if (digits == 4 && *text == '0')
		return error_set(error, -EINVAL, "\"%s\": write a time of day as %.2s:%.2s", text,
		                 text, text + 2);
	if (digits == 8 && number / 1000000 == 20 &&
	    midnight_of((int)(number / 10000), (int)(number / 100 % 100), (int)(number % 100)) >= 0)
		return error_set(error, -EINVAL, "\"%s\": write a date as %.4s-%.2s-%.2s", text,
		                 text, text + 4, text + 6);
	/* In seconds, or in the milliseconds of a dashboard or the microseconds of the API. */
	for (size_t length = digits; length >= 10 && length <= 19; length -= 3, number /= 1000)
		if (length == 10 && number + decade > now && number < now + decade)
			return error_set(error, -EINVAL,
			                 "\"%s\": write a time since 1970 in seconds, as @%.10s",
			                 text, text);
	return 0;
}

/* "10min", "-2h", "2h ago", "+5min", "5min left", or "@1798513920", which counts from 1970. */
static int parse_distance(struct typed *typed, uint64_t now_usec, struct error *error)
{
	char copy[TEXT_MAX], sign = *typed->text;
	const char *p = memcpy(copy, typed->text, sizeof(copy));
	uint64_t usec;
	int r;

	/* As dashboards have it. */
	if (strncasecmp(p, "now-", strlen("now-")) == 0)
		sign = *(p += strlen("now"));
	if (!take_char(&p, "+-@"))
		sign = !cut_suffix(copy, " ago") && cut_suffix(copy, " left") ? '+' : '-';
	p += strspn(p, BLANKS);
	if (!*p || !strchr(DIGITS ".", *p) || strpbrk(p, ":/-"))
		return error_set(error, -EINVAL, "\"%s\" is not a time; " EXAMPLES, typed->text);
	r = duration_parse_long(p, &usec, error);
	if (r == -EINVAL)
		return error_set(error, r, "\"%s\" is not a time%s; " EXAMPLES, typed->text,
		                 sign == '@' ? " in seconds since 1970" : ", nor a duration");
	if (r < 0)
		return r;
	if (sign == '-')
		usec = now_usec - MIN(usec, now_usec);
	else if (sign == '+')
		usec += now_usec;
	/* The year 10000, which is what milliseconds behind an @ come to. */
	if (usec >= UINT64_C(253402300800) * USEC_PER_SEC)
		return error_set(error, -ERANGE, "\"%s\" is too far in the future%s", typed->text,
		                 sign == '@' ? "; @ takes seconds since 1970" : "");
	typed->known = (struct when){ MAX(usec, 1), sign == '@' };
	return 0;
}

static int parse(const char *text, uint64_t now_usec, struct typed *typed, struct error *error)
{
	size_t length;
	int r;

	text += strspn(text, BLANKS);
	for (length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]);)
		length--;
	if (length >= TEXT_MAX)
		return error_set(error, -EINVAL, "\"%.32s...\" is too long for a time; " EXAMPLES,
		                 text);
	*typed = (struct typed){ .weekday = -1 };
	memcpy(typed->text, text, length);
	if (strcasecmp(typed->text, "now") == 0) {
		typed->known.usec = MAX(now_usec, 1);
		return 0;
	}
	r = check_bare_number(typed->text, now_usec, error)
	            ?: parse_calendar(typed, now_usec, error);
	return r == 0 ? parse_distance(typed, now_usec, error) : MIN(r, 0);
}

/* It leaves open which day is meant, as "03:12", "Tue 03:12" and "Dec 29" do. */
static bool recurs(const struct typed *typed)
{
	return !typed->known.usec && (typed->kind == DAY_NONE || typed->kind == DAY_OF_YEAR);
}

static bool fits_day(const struct typed *typed, time_t midnight)
{
	struct tm date = civil_fields(midnight);

	if (typed->kind == DAY_OF_YEAR)
		return date.tm_mon + 1 == typed->month && date.tm_mday == typed->day;
	return typed->weekday < 0 || date.tm_wday == typed->weekday;
}

/* As zone_times(), on the day that begins at the civil time `midnight`. */
static size_t times_on(const struct typed *typed, time_t midnight, uint64_t ret[2])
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
static time_t nearest_day(const struct typed *typed, uint64_t usec, bool after)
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

static int resolve_on(const struct typed *typed, time_t midnight, bool later, struct when *ret,
                      struct error *error)
{
	struct tm date = civil_fields(midnight), jump;
	uint64_t times[2];
	char day[16];

	strftime(day, sizeof(day), "%F", &date);
	if (typed->weekday >= 0 && typed->weekday != date.tm_wday)
		return error_set(error, -EINVAL, "\"%s\": %s is a %s, not a %s", typed->text, day,
		                 weekdays[date.tm_wday], weekdays[typed->weekday]);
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

static time_t last_day(const struct typed *typed, struct present now)
{
	return nearest_day(typed, horizon(now), false);
}

static int resolve(const struct typed *typed, struct present now, bool later, struct when *ret,
                   struct error *error)
{
	time_t day;

	if (typed->known.usec) {
		*ret = typed->known;
		return 0;
	}
	if (recurs(typed))
		day = last_day(typed, now);
	else if (typed->kind == DAY_DATE)
		day = midnight_of(typed->year, typed->month, typed->day);
	else
		day = midnight_before(&typed->zone, now.usec) +
		      (time_t)typed->from_today * SEC_PER_DAY;
	return resolve_on(typed, day, later, ret, error);
}

int when_parse(const char *text, struct present now, struct when *ret, struct error *error)
{
	struct typed typed;

	return parse(text, now.usec, &typed, error) ?: resolve(&typed, now, false, ret, error);
}

static int resolve_since(const struct typed *since, const struct typed *until, struct present now,
                         struct when *ret, struct error *error)
{
	struct when end;

	/* A mistake in --until is told when its turn comes. */
	if (until && recurs(since) && !recurs(until) &&
	    resolve(until, now, true, &end, NULL) == 0 && end.absolute && end.usec <= horizon(now))
		now = (struct present){ end.usec - 1 };
	return resolve(since, now, false, ret, error);
}

static int resolve_until(const struct typed *until, const struct typed *since, struct when start,
                         struct present now, struct when *ret, struct error *error)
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
	struct typed first, last;
	int r = 0;

	if (since)
		r = blame(parse(since, now.usec, &first, error), "--since", error);
	if (until && r == 0)
		r = blame(parse(until, now.usec, &last, error), "--until", error);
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
