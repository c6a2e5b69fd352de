/* Numbers for people, in ASCII. Use as human_number(rate).text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct human {
	char text[40];
};

/* Cut short if it does not fit. */
struct human human_printf(const char *format, ...) PRINTF(1, 2);

/* Exact: "1,234,567". */
struct human human_count(uint64_t count);

/* Three digits: "0.0123", "1.5", "812", "12.3k", "4.56G". At most 7 columns and a sign. */
struct human human_number(double value);

/* "512 B", "5.4 MiB". */
struct human human_bytes(uint64_t bytes);

/* Rounded, unlike duration_format(): "850us", "12.3ms", "4.2s", "5min 3s", "2d 4h". */
struct human human_duration(uint64_t usec);

/* Three digits: "0", "850ns", "12.3us", "4.56ms", "1.2s"; from 1,000 s whole: "86,400s". */
struct human human_seconds(double seconds);

/* Local time of day from the wall clock: "14:03:07", and with `precise` "14:03:07.250". */
struct human human_time(uint64_t usec, bool precise);

/* "2026-03-01 14:03:07 CET". */
struct human human_date(uint64_t usec);

/* "03-01 14:03". */
struct human human_day_time(uint64_t usec);
