#include "typed_time.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/duration.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define EXAMPLES "write it like 03:12, \"yesterday 03:12\", \"2026-12-29 03:12:00\" or 10min"

static const char *const weekdays[] = { "Sunday",   "Monday", "Tuesday", "Wednesday",
	                                "Thursday", "Friday", "Saturday" };
static const char *const months[] = { "January",   "February", "March",    "April",
	                              "May",       "June",     "July",     "August",
	                              "September", "October",  "November", "December" };

const char *weekday_name(int weekday)
{
	return weekdays[weekday];
}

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

static bool take_near_day(const char **p, struct typed_time *typed)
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

static bool take_year(const char **p, struct typed_time *typed)
{
	if (typed->kind != DAY_OF_YEAR || strspn(*p, DIGITS) != 4)
		return false;
	typed->kind = DAY_DATE;
	return take_number(p, 4, 4, &typed->year);
}

/* "Dec 29" or "29 Dec", with or without a year; or "29/Dec/2026:", as web servers log it. */
static bool take_named_day(const char **p, struct typed_time *typed)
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

static void take_day(const char **p, struct typed_time *typed)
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

static void take_time(const char **p, struct typed_time *typed)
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

static int check_ranges(const struct typed_time *typed, struct error *error)
{
	bool ends_day = typed->hour == 24 && !typed->minute && !typed->second;

	if (typed->kind == DAY_DATE && typed->year < 1970)
		return error_set(error, -ERANGE, "\"%s\" is before 1970", typed->text);
	/* Without a year, February may have 29 days. */
	if (typed->kind >= DAY_OF_YEAR &&
	    civil_midnight(typed->year ?: 2000, typed->month, typed->day) < 0)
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
static void take_last_year(const char *p, struct typed_time *typed, char rest[TYPED_TIME_MAX])
{
	const char *blank = strrchr(p, ' '), *last = blank ? blank + 1 : p;
	size_t length = strlen(p);

	if (strlen(last) == 4 && take_year(&last, typed))
		length = blank ? (size_t)(blank - p) : 0;
	snprintf(rest, TYPED_TIME_MAX, "%.*s", (int)length, p);
}

/* Returns 1, or 0 if the text does not begin as a day or a time of day does. */
static int parse_calendar(struct typed_time *typed, uint64_t now_usec, struct error *error)
{
	const char *p = typed->text;
	time_t near = (time_t)(now_usec / USEC_PER_SEC);
	char rest[TYPED_TIME_MAX];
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
		near = civil_midnight(typed->year, typed->month, typed->day);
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
	    civil_midnight((int)(number / 10000), (int)(number / 100 % 100), (int)(number % 100)) >=
	            0)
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
static int parse_distance(struct typed_time *typed, uint64_t now_usec, struct error *error)
{
	char copy[TYPED_TIME_MAX], sign = *typed->text;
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
	typed->known_usec = MAX(usec, 1);
	typed->absolute = sign == '@';
	return 0;
}

int typed_time_parse(const char *text, uint64_t now_usec, struct typed_time *typed,
                     struct error *error)
{
	size_t length;
	int r;

	text += strspn(text, BLANKS);
	for (length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]);)
		length--;
	if (length >= TYPED_TIME_MAX)
		return error_set(error, -EINVAL, "\"%.32s...\" is too long for a time; " EXAMPLES,
		                 text);
	*typed = (struct typed_time){ .weekday = -1 };
	memcpy(typed->text, text, length);
	if (strcasecmp(typed->text, "now") == 0) {
		typed->known_usec = MAX(now_usec, 1);
		return 0;
	}
	r = check_bare_number(typed->text, now_usec, error)
	            ?: parse_calendar(typed, now_usec, error);
	return r == 0 ? parse_distance(typed, now_usec, error) : MIN(r, 0);
}
