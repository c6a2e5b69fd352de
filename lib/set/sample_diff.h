/*
 * How a sample differs from the one before it, for `changedOnly`. A row is *idle* if it counted
 * nothing, has no mark, and has the names, labels, totals and reasons that it had. Idle rows that
 * agree with one template in all the rest can be left out, and a client can make them again.
 */
#pragma once

#include "set/sample.h"

struct diff_row {
	/* Into the sample's rows. */
	size_t index;
	/* The sample before did not have it. */
	bool is_new;
};

struct sample_diff {
	/* The rows that cannot be left out, by rising index. The remainder is not among them. */
	struct diff_row *rows;
	size_t n_rows;
	/* The indexes that the rows which have left had in the sample before, rising. */
	size_t *removed;
	size_t n_removed;
	/* Has the reasons, metrics and summary of every other row. NULL if there is no other. */
	const struct sample_row *idle;
};

/* Remembers the rows of the last sample. Start from { 0 }. */
struct sample_differ {
	/* NULL while it has no sample. */
	struct layout *layout;
	uint64_t seq;
	bool last_was_tick;
	struct known_row *rows, *spare;
	size_t n_rows, n_gone;
	size_t rows_capacity, spare_capacity;

	struct sample_diff diff;
	size_t diff_capacity, removed_capacity;
};

void sample_differ_clear(struct sample_differ *differ);

/*
 * Takes in the next sample, and returns how it differs from the last. That is good as long as the
 * sample is, and until the next call. NULL if the sample must be sent whole: it is the first, or
 * the first of an epoch or generation, or ticks are missing before it, or memory ran out.
 *
 * It allocates only for new rows and longer names, and reads only the rows in `sample->changed`.
 */
const struct sample_diff *sample_differ_next(struct sample_differ *differ,
                                             const struct sample *sample);
