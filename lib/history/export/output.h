/* The blocks of an export as replies. It numbers their runs, and packs single samples. */
#pragma once

#include "history/block.h"

/* Start from { 0 }. */
struct export_output {
	/* The run that it is in, or 0, and what tells that from the next. */
	uint64_t run;
	char epoch[EPOCH_SIZE];
	uint64_t generation;
	struct wall_clock clock;

	/* The samples that wait, and how many values they have. */
	struct block_writer *writer;
	size_t n_values;
	struct buffer block;
};

void export_output_clear(struct export_output *output);

/* Begins another run unless it is in that one. No samples of another may wait. */
void export_output_enter(struct export_output *output, const struct layout *layout,
                         struct wall_clock clock);

/* Appends a whole block as a reply. No samples may wait. */
void export_output_block(const struct export_output *output, const struct buffer *block,
                         struct buffer *out);

/* Whether the sample may join those that wait. If not, flush them first. */
bool export_output_accepts(const struct export_output *output, enum tier tier,
                           const struct sample *sample);
int export_output_add(struct export_output *output, enum tier tier, const struct sample *sample);

bool export_output_is_empty(const struct export_output *output);

/* Appends the samples that wait as a reply. There must be some. */
int export_output_flush(struct export_output *output, struct buffer *out);
