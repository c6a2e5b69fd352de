/*
 * The latest sample of the level on the screen: a line for each row, filtered and sorted, and a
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
	/* Its place before the lines were sorted. */
	size_t ordinal;
	/* Its row's place in the sample. */
	size_t row_index;
};

/* Good until the next top_update(). */
struct sheet {
	const struct top *top;
	const struct level *level;
	const struct counterd_sample *sample;
	bool turned;
	struct sheet_column *columns;
	size_t n_columns;
	struct sheet_line *lines;
	size_t n_lines;
	size_t n_unfiltered;
	/* It is not among the lines. Its row is NULL if the set has none. */
	struct sheet_line remainder;
	/* One of the lines, or the remainder, which comes after them; or NULL. */
	const struct sheet_line *selected;
};

/*
 * Start from { 0 }. It is empty before the first sample. It brings the level's selection up to
 * date, which follows its row as the order changes. 0 or -ENOMEM.
 */
int sheet_build(struct sheet *sheet, struct top *top);
void sheet_clear(struct sheet *sheet);

static inline bool sheet_is_empty(const struct sheet *sheet)
{
	return sheet->n_unfiltered == 0 && !sheet->remainder.row;
}

/* For the time that ends with the sample, as in "last 20s". */
static inline const char *sheet_recent_word(const struct sheet *sheet)
{
	return replay_is_active(&sheet->top->replay) ? "prior" : "last";
}

/* Makes the selection stay with the row that it is on. 0 or -ENOMEM. */
int sheet_hold_selection(const struct sheet *sheet, struct arrangement *view);

/* The selection was held by a row that has no line now. */
bool sheet_lost_selection(const struct sheet *sheet);

struct sheet_cell {
	struct human text;
	struct reading reading;
};

struct sheet_cell sheet_cell(const struct sheet *sheet, const struct sheet_line *line,
                             size_t column);
