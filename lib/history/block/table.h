/*
 * A table of 64-bit numbers, stored by column. Whoever reads it must know its size. It has this in
 * STREAM_HEADS, and nothing at all if it has no lines:
 *
 *   table  = { column } N_BIT_BYTES
 *   column = COLUMN_ZERO | COLUMN_CONSTANT NUMBER
 *          | (COLUMN_QUIET | COLUMN_NOISY) PRECISION SMOOTHING LEADER WEIGHT
 *
 * A column that varies has a model (model.h), and a symbol for each line in STREAM_QUIET or
 * STREAM_NOISY. The low bits of all the columns are in STREAM_BITS, line after line, the lowest bit
 * first. So like symbols lie together for zstd, and yet a reader needs only one line in memory.
 */
#pragma once

#include "base/arena.h"
#include "history/block/envelope.h"

enum column_kind {
	COLUMN_ZERO,
	COLUMN_CONSTANT,
	COLUMN_QUIET,
	COLUMN_NOISY,
};

/* The numbers of a table that is being filled, line after line. Start from { 0 }. */
struct table {
	/* For each number that is not 0, how many zeros came before it and itself, in LEB128. */
	struct buffer numbers;
	size_t n_zeros;
	size_t n_lines;
};

static inline void table_clear(struct table *table)
{
	buffer_clear(&table->numbers);
	*table = (struct table){ 0 };
}

/* Adds lines of zeros until it has that many. At the end they need not be added. */
static inline void table_add_zeros(struct table *table, size_t n_lines, size_t n_columns)
{
	table->n_zeros += (n_lines - table->n_lines) * n_columns;
	table->n_lines = n_lines;
}

/* A failure is remembered for table_write(). */
void table_add_line(struct table *table, const uint64_t *line, size_t n_columns);

/* Where tables are written to. Start from { 0 }, but for `quick`. */
struct table_output {
	struct buffer streams[STREAM_COUNT];
	/* Do not look for the best models. */
	bool quick;
	struct buffer scratch;
};

void table_output_clear(struct table_output *output);

/* A failure is left in the streams. */
void table_write(const struct table *table, size_t n_columns, size_t n_lines,
                 struct table_output *output);

struct table_reader {
	/* The line that was last read. */
	uint64_t *line;
	struct column_reader *varying;
	size_t n_varying, n_read;
	const char *bits;
	size_t n_bits, n_bits_read;
};

/* Takes the next table from the streams, which must outlive it, as must the arena. */
int table_reader_open(struct table_reader *reader, struct snapshot streams[STREAM_COUNT],
                      size_t n_columns, size_t n_lines, struct arena *arena);

/* Call it at most once for each line. Returns false if the table is damaged. */
bool table_reader_next(struct table_reader *reader);
