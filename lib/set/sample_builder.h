/*
 * Makes a set's live sample from the engine's readouts, and owns the memory behind it. The rows
 * stay from one sample to the next, and only those in a readout are made anew.
 */
#pragma once

#include "engine/readout.h"
#include "set/sample.h"

/* Start from { 0 }. */
struct sample_builder {
	/* The owner fills in its layout, numbers and times. */
	struct sample sample;
	struct sample_changes changes;
	/* For each row, its `place`. */
	uint64_t *places;
	/* Those of `changes`. The next readout finds the rows that have gone among them. */
	size_t *indexes;
	/* The idle rows' metrics, which must not move; and those of the others. */
	double *idle_metrics, *metrics;
	size_t rows_capacity, places_capacity, indexes_capacity, metrics_capacity;
};

void sample_builder_clear(struct sample_builder *builder);

/* Before the readout is filled, so that nothing can fail after it. Count a remainder as a row. */
int sample_builder_reserve(struct sample_builder *builder, const struct layout *layout,
                           size_t n_rows);

/* Gives the sample its rows, which borrow from the engine's. It must be given every readout. */
void sample_builder_fill(struct sample_builder *builder, const struct readout *readout);
