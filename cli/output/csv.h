/* RFC 4180. Start from `struct csv csv = { .out = stdout };`; it owns nothing. */
#pragma once

#include <stdbool.h>

#include "base/cleanup.h"

struct csv {
	FILE *out;
	bool in_record;
	bool failed;
};

/*
 * Any text; NULL is an empty field. Invalid UTF-8, control characters other than line breaks, and a
 * first character that a spreadsheet would take for a formula are written as \xNN.
 */
void csv_text(struct csv *csv, const char *text);

/* Likewise, but a negative integer, which is no formula, stays one. */
void csv_text_or_integer(struct csv *csv, const char *text);

/* A field that needs no quoting, such as a number. */
void csv_number(struct csv *csv, const char *format, ...) PRINTF(2, 3);

/* Ends the record. -ENOMEM if a field was lost. */
int csv_end(struct csv *csv);

/* A whole record of fixed titles: "name,state". */
void csv_header(FILE *out, const char *titles);
