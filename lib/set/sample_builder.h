/* Makes a set's live sample from the engine's readout, and owns the memory behind it. */
#pragma once

#include "engine/readout.h"
#include "set/sample.h"

/* Start from { 0 }. */
struct sample_builder {
	/* The owner fills in its layout, numbers and times. */
	struct sample sample;
	size_t rows_capacity;
	double *metrics;
	size_t metrics_capacity;
};

void sample_builder_clear(struct sample_builder *builder);

/* Before the readout is filled, so that nothing can fail after it. Count a remainder as a row. */
int sample_builder_reserve(struct sample_builder *builder, const struct layout *layout,
                           size_t n_rows);

/* Gives the sample its rows and their metrics. It borrows from the readout. */
void sample_builder_fill(struct sample_builder *builder, const struct readout *readout);
