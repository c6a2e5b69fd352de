/* What each row of a set did in two windows of time, step by step. */
#pragma once

#include "base/hash.h"
#include "view/distribution.h"
#include "view/selection.h"

/* What comes after so many joins the last. */
#define COMPARISON_STEPS_MAX 32

/* Rows times quantities. About 200 MB. */
#define COMPARISON_CELLS_MAX 200000

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	SIDE_COUNT,
};

enum quantity_kind {
	QUANTITY_RATE,
	QUANTITY_METRIC,
	/* Of a histogram. */
	QUANTITY_QUANTILE,
};

/* Something that each row has a number for. An event whose unit has changed is another one. */
struct quantity {
	enum quantity_kind kind;
	char *name;
	enum quantile quantile;
	struct unit unit;
	/* For how long the set had it. */
	uint64_t step_usec[SIDE_COUNT][COMPARISON_STEPS_MAX];
};

/* One row's quantity in one step. */
struct tally {
	/* Of a rate: the count times its scale. Otherwise the value times its seconds. */
	double sum;
	/* For how long the row was there, and for how much of that it had a value. */
	float lived_seconds, measured_seconds;
};

struct cell_side {
	struct tally steps[COMPARISON_STEPS_MAX];
	/* Unless it is a rate: the same from the whole window, and of how many samples and rows. */
	struct tally whole;
	unsigned n_wholes;
	bool estimated;
};

/*
 * What outlives a deploy: a cgroup by its path, though it was made anew, a container by its name,
 * and all tasks that have one name.
 */
struct subject {
	char *identity;
	/* Its latest. */
	char *title, *key;
	bool is_task;
	bool seen[SIDE_COUNT];
	/* By quantity, each of SIDE_COUNT elements; NULL for one that it never had. */
	struct cell_side **cells;
	size_t n_cells;
	UT_hash_handle hh;
};

struct window {
	/* When its first sample began and its last one ended, on the clock of the request. */
	uint64_t since_usec, until_usec;
	/* The same, as the clock showed them. */
	uint64_t shown_since_usec, shown_until_usec;
	uint64_t sampled_usec;
	uint64_t step_usec[COMPARISON_STEPS_MAX];
	size_t n_steps;
	/* A row that a sample lacks may have been there. */
	bool lacks_rows;
};

/* Start from { 0 }, and set the first four. */
struct comparison {
	uint64_t step_usec;
	bool as_recorded;
	const struct globs *names, *rows;

	struct window windows[SIDE_COUNT];
	struct quantity *quantities;
	size_t n_quantities;
	size_t quantity_capacity;
	/* By identity, in the order in which they came. */
	struct subject *subjects;
	struct alias *aliases;
	size_t n_cells;
};

void comparison_clear(struct comparison *comparison);

/* The end of a sample, on the clock of the request. */
uint64_t comparison_time(const struct comparison *comparison, const struct counterd_sample *sample);

/* A tick or a summary, oldest first. 0, -ENOMEM, or -E2BIG past COMPARISON_CELLS_MAX. */
int comparison_add_step(struct comparison *comparison, enum side side,
                        const struct catalog_set *set, const struct counterd_sample *sample);

/* A ratio or a quantile is not the mean of its steps, so it needs the window merged as one. */
bool comparison_needs_whole(const struct comparison *comparison);
int comparison_add_whole(struct comparison *comparison, enum side side,
                         const struct catalog_set *set, const struct counterd_sample *sample);
