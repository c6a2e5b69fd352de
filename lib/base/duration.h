/* Durations as systemd spells them: "100ms", "1.5s", "1h 30min". A bare number is seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

int duration_parse(const char *text, uint64_t *ret_usec, struct error *error);

/* The same with months and years, of 30.44 and 365.25 days: for how long ago something was. */
int duration_parse_long(const char *text, uint64_t *ret_usec, struct error *error);

struct duration_text {
	char text[48];
};

/* Exact, and readable by duration_parse(): "1min 30s". Use as duration_format(usec).text. */
struct duration_text duration_format(uint64_t usec);

/* To three digits, in ns, us, ms or s: "4.19ms". */
struct duration_text duration_format_rounded(double seconds);

/* Whether amounts in this unit of an event are times. It may be NULL. */
bool duration_is_unit(const char *unit);
