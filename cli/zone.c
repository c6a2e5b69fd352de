#include "zone.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define ZONE_DATABASE "/usr/share/zoneinfo"

static bool parse_offset(const char *text, long *ret)
{
	const char *p = text + 1;
	long parts[2] = { 0 };

	if (*text != '+' && *text != '-')
		return false;
	for (size_t i = 0; i < 2 && (i == 0 || *p); i++) {
		p += i > 0 && *p == ':';
		if (!isdigit((unsigned char)p[0]) || !isdigit((unsigned char)p[1]))
			return false;
		parts[i] = (p[0] - '0') * 10 + (p[1] - '0');
		p += 2;
	}
	if (*p || parts[0] > 23 || parts[1] > 59)
		return false;
	*ret = (*text == '-' ? -60 : 60) * (parts[0] * 60 + parts[1]);
	return true;
}

static bool parse_abbreviation(const char *text, time_t near, long *ret)
{
	static const int days[] = { 0, -1, 1, -91, 91, -182, 182 };

	for (size_t i = 0; i < ARRAY_SIZE(days); i++) {
		time_t time = near + (time_t)days[i] * SEC_PER_DAY;
		struct tm local;

		if (localtime_r(&time, &local) && strcasecmp(local.tm_zone, text) == 0) {
			*ret = local.tm_gmtoff;
			return true;
		}
	}
	return false;
}

/* The C library takes a name that it does not know for UTC. */
static bool is_in_database(const char *name)
{
	AUTO_FCLOSE FILE *file = NULL;
	char path[512], magic[4];

	if (!isalpha((unsigned char)*name) || strchr(name, '.'))
		return false;
	snprintf(path, sizeof(path), "%s/%s", getenv("TZDIR") ?: ZONE_DATABASE, name);
	file = fopen(path, "re");
	return file && fread(magic, sizeof(magic), 1, file) == 1 &&
	       memcmp(magic, "TZif", sizeof(magic)) == 0;
}

bool zone_local_is_unknown(void)
{
	const char *name = getenv("TZ") ?: "";

	name += *name == ':';
	/* A file, or a POSIX rule such as CET-1CEST,M3.5.0,M10.5.0/3, needs no database. */
	if (!isalpha((unsigned char)*name) || strcspn(name, "0123456789") < strcspn(name, "/"))
		return false;
	return strcmp(name, "UTC") != 0 && strcmp(name, "GMT") != 0 && !is_in_database(name);
}

bool zone_parse(const char *text, time_t near, struct zone *ret)
{
	struct zone zone = { .fixed = true };

	if (strcasecmp(text, "UTC") != 0 && strcasecmp(text, "GMT") != 0 &&
	    strcasecmp(text, "Z") != 0 && !parse_offset(text, &zone.offset) &&
	    !parse_abbreviation(text, near, &zone.offset)) {
		if (strlen(text) >= sizeof(zone.name) || !is_in_database(text))
			return false;
		zone.fixed = false;
		snprintf(zone.name, sizeof(zone.name), "%s", text);
	}
	*ret = zone;
	return true;
}

static long local_offset(time_t time)
{
	struct tm local = { 0 };

	localtime_r(&time, &local);
	return local.tm_gmtoff;
}

/* The C library knows only one zone at a time. */
static long named_offset(const char *name, time_t time)
{
	const char *variable = getenv("TZ");
	AUTO_FREE char *saved = variable ? strdup(variable) : NULL;
	long offset;

	setenv("TZ", name, 1);
	tzset();
	offset = local_offset(time);
	if (saved)
		setenv("TZ", saved, 1);
	else
		unsetenv("TZ");
	tzset();
	return offset;
}

time_t zone_civil(const struct zone *zone, time_t time)
{
	if (zone->fixed)
		return time + zone->offset;
	return time + (*zone->name ? named_offset(zone->name, time) : local_offset(time));
}

size_t zone_times(const struct zone *zone, time_t civil, time_t ret[2])
{
	time_t before = civil - SEC_PER_DAY, after = civil + SEC_PER_DAY;
	/* By the offset of the day before, and by that of the day after. */
	time_t old = civil - (zone_civil(zone, before) - before);
	time_t new = civil - (zone_civil(zone, after) - after);
	bool old_fits = zone_civil(zone, old) == civil, new_fits = zone_civil(zone, new) == civil;

	if (old_fits || new_fits) {
		ret[0] = old_fits ? old : new;
		ret[1] = new_fits ? new : old;
		return ret[0] == ret[1] ? 1 : 2;
	}
	while (new < old) {
		time_t middle = new + (old - new) / 2;

		if (zone_civil(zone, middle) > civil)
			old = middle;
		else
			new = middle + 1;
	}
	ret[0] = ret[1] = old;
	return 0;
}

long zone_offset(uint64_t usec)
{
	time_t time = (time_t)(usec / USEC_PER_SEC);

	return zone_civil(&(struct zone){ 0 }, time) - time;
}

time_t civil_midnight(int year, int month, int day)
{
	struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	time_t civil = timegm(&date);

	return date.tm_mon == month - 1 && date.tm_mday == day ? civil : -1;
}

struct tm civil_fields(time_t civil)
{
	struct tm fields = { 0 };

	gmtime_r(&civil, &fields);
	return fields;
}
