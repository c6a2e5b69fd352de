#include "base/duration.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

/* The first of the table. */
enum {
	UNIT_YEAR,
	UNIT_MONTH,
	UNIT_WEEK,
	UNIT_DAY
};

/* The first spelling of each unit is the one printed. */
static const struct {
	uint64_t usec;
	const char *names[5];
} units[] = {
	{ 31557600 * USEC_PER_SEC, { "y", "year", "years" } },
	{ 2629800 * USEC_PER_SEC, { "month", "months" } },
	{ 7 * USEC_PER_DAY, { "w", "week", "weeks" } },
	{ USEC_PER_DAY, { "d", "day", "days" } },
	{ USEC_PER_HOUR, { "h", "hr", "hour", "hours" } },
	{ USEC_PER_MINUTE, { "min", "m", "minute", "minutes" } },
	{ USEC_PER_SEC, { "s", "sec", "second", "seconds", "" } },
	{ USEC_PER_MSEC, { "ms", "msec" } },
	{ 1, { "us", "usec", "µs", "μs" } },
};

static uint64_t unit_find(const char *name, size_t length, size_t first)
{
	/* systemd reads a lone capital M as months. */
	if (length == 1 && *name == 'M')
		return first == UNIT_YEAR ? units[UNIT_MONTH].usec : 0;
	for (size_t i = first; i < ARRAY_SIZE(units); i++)
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++)
			if (strlen(units[i].names[j]) == length &&
			    strncasecmp(units[i].names[j], name, length) == 0)
				return units[i].usec;
	return 0;
}

static int parse(const char *text, size_t first_unit, uint64_t *ret_usec, struct error *error)
{
	const char *p = text + strspn(text, " \t");
	unsigned __int128 sum = 0;

	do {
		unsigned __int128 digits = 0, divisor = 1;
		size_t n_digits = 0, length;
		bool fraction = false;
		uint64_t unit;

		for (; isdigit((unsigned char)*p) || (*p == '.' && !fraction); p++) {
			if (*p == '.') {
				fraction = true;
				continue;
			}
			digits = digits * 10 + (unsigned)(*p - '0');
			divisor *= fraction ? 10 : 1;
			n_digits++;
		}
		if (n_digits == 0 || n_digits > 20 || *p == '.' || *p == ',')
			return error_set(
			        error, -EINVAL,
			        "\"%.64s\" is not a duration; write it like 100ms, 1.5s or 5min",
			        text);
		p += strspn(p, " \t");
		length = strcspn(p, "0123456789. \t");
		unit = unit_find(p, length, first_unit);
		if (unit == 0)
			return error_set(error, -EINVAL,
			                 "unknown time unit \"%.*s\" in \"%.64s\"; use us, ms, s, "
			                 "min, h or d",
			                 length > 32 ? 32 : (int)length, p, text);
		sum += digits * unit / divisor;
		if (sum > INT64_MAX)
			return error_set(error, -ERANGE, "the duration \"%.64s\" is too long",
			                 text);
		p += length;
		p += strspn(p, " \t");
	} while (*p);

	*ret_usec = (uint64_t)sum;
	return 0;
}

int duration_parse(const char *text, uint64_t *ret_usec, struct error *error)
{
	return parse(text, UNIT_WEEK, ret_usec, error);
}

int duration_parse_long(const char *text, uint64_t *ret_usec, struct error *error)
{
	return parse(text, UNIT_YEAR, ret_usec, error);
}

struct duration_text duration_format(uint64_t usec)
{
	struct duration_text result = { "0s" };
	size_t length = 0;

	for (size_t i = UNIT_DAY; i < ARRAY_SIZE(units); i++) {
		if (usec < units[i].usec)
			continue;
		length += (size_t)snprintf(result.text + length, sizeof(result.text) - length,
		                           "%s%" PRIu64 "%s", length ? " " : "",
		                           usec / units[i].usec, units[i].names[0]);
		usec %= units[i].usec;
	}
	return result;
}

struct duration_text duration_format_rounded(double seconds)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	struct duration_text result = { "0" };
	double scaled = seconds * 1e9;
	size_t i = 0;

	if (seconds == 0)
		return result;
	for (; i + 1 < ARRAY_SIZE(names) && fabs(scaled) >= 999.5; i++)
		scaled /= 1000;
	snprintf(result.text, sizeof(result.text), "%.3g%s", scaled, names[i]);
	return result;
}

bool duration_is_unit(const char *unit)
{
	return unit && strcmp(unit, "s") == 0;
}
