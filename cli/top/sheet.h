/*
 * The latest sample, arranged for the screen: a line for each row, filtered and sorted, and a
 * column for each event and metric. A set with the one row "all" is turned round: a line for each
 * event.
 */
#pragma once

#include "top/top.h"

struct sheet_column {
	const char *title;
	struct human unit;
	size_t track;
};

struct sheet_line {
	const char *label;
	const struct counterd_row *row;
	const struct trace *trace;
	/* Of the line's sparkline; in a turned sheet, of all its cells. */
	size_t track;
	/* What it is sorted by. NAN comes last. */
	double rank;
};

/* Good until the next top_update(). */
struct sheet {
	const struct top *top;
	const struct counterd_sample *sample;
	bool turned;
	struct sheet_column *columns;
	size_t n_columns;
	struct sheet_line *lines;
	size_t n_lines;
	size_t n_unfiltered;
};

/* Start from { 0 }. It is empty before the first sample. 0 or -ENOMEM. */
int sheet_build(struct sheet *sheet, const struct top *top);
void sheet_clear(struct sheet *sheet);

/*
 * Brings top's selection up to date, and scrolls to it. It follows its row as the order changes.
 * The sheet must have a line. 0 or -ENOMEM.
 */
int sheet_select(const struct sheet *sheet, struct top *top, int page_lines);

struct sheet_cell {
	struct human text;
	struct reading reading;
};

struct sheet_cell sheet_cell(const struct sheet *sheet, const struct sheet_line *line,
                             size_t column);
