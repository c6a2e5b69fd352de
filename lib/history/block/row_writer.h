/* One row of a block that is being written: its identity, its table and its subtotals. */
#pragma once

#include "history/block/format.h"
#include "history/block/table.h"

/* The order that a context's peak ticks must be in. */
int peak_tick_compare(const void *a, const void *b);

struct row_writer;

/* NULL when out of memory. */
struct row_writer *row_writer_new(const struct block_head *head, const struct sample_row *row);
void row_writer_free(struct row_writer *writer);

/* Whether the row has the identity that it began with. */
bool row_writer_matches(const struct row_writer *writer, const struct sample_row *row);

/* What a line adds to a load's `cells` and `varying_cells`. */
struct line_cells {
	uint64_t all, varying;
};

struct line_cells row_writer_line_cells(const struct row_writer *writer);

/* For a row of ticks that was idle in its last line: it stayed so until it had that many. */
void row_writer_rest(struct row_writer *writer, size_t n_lines);

/* Charges `load` for it. After a failure it can only be freed. */
int row_writer_add(struct row_writer *writer, const struct row_context *context,
                   const struct sample_row *row, struct block_load *load);

/* Writes it from N_LINES on. A failure is left in the streams. */
void row_writer_write(struct row_writer *writer, const struct block_head *head,
                      struct table_output *output);
