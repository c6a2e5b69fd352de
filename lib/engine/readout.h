/* Turns the tallies of rows into values, with a reason for each that is missing. */
#pragma once

#include "engine/backend.h"

/* Start from { 0 }. Its memory is reused from one readout to the next. */
struct readout {
	/*
	 * The rows that a sample shows, in order and with their values. Unless it is whole, only
	 * those that may have changed: the others are as in the readout before.
	 */
	struct row **rows;
	size_t n_rows;
	bool is_whole;
	/* NULL if the set has none. */
	struct row *remainder;
	/* What an idle row has in each column, but for its totals. */
	struct value *idle_values;
	size_t n_omitted;
	/* Rows may be missing, beyond the omitted ones. */
	bool incomplete;
	size_t n_targets;
	/* n_targets is not known yet. */
	bool seeks_targets;

	size_t rows_capacity;
	/* The last was a tick's, and this is how it took each column. */
	bool follows_tick;
	struct column_rule *rules;
	struct buffer scratch;
	/* Breakdowns that a peek had to change, and so has copied. */
	struct breakdown **copies;
	size_t n_copies, copies_capacity;
};

/* What is true of the whole set in the interval that is being read. */
struct interval {
	bool failed;
	/* Whether anything, and whether hardware, was meant to count at some time in it. */
	bool was_enabled;
	bool was_unpaused;
	bool unmatched;
};

void readout_clear(struct readout *readout);

/* Makes room for the rows there are. */
int readout_reserve(struct readout *readout, const struct rows *rows);

/*
 * With `commit` it ends the interval, and cannot fail. Without, the tallies must be put back
 * afterwards. backend is NULL if the set has failed.
 */
int readout_fill(struct readout *readout, const struct interval *interval, struct plan *plan,
                 struct rows *rows, const struct backend *backend, bool commit);
