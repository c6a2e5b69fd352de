/* One row of a block that is being read. All its memory is in an arena. */
#pragma once

#include "history/block/format.h"
#include "history/block/table.h"

/* What the rows of one block are read from. */
struct row_source {
	const struct block_head *head;
	struct snapshot streams[STREAM_COUNT];
	struct arena arena;
	struct block_load load;
};

struct row_reader {
	/* As of the last line. The caller computes its metrics. */
	struct sample_row row;
	/* The sample that it begins in, and its place there. */
	size_t birth, index;
	size_t n_lines;
	struct table_reader table;
	struct value_reader *values;
	struct row_summary summary;
	/* Its first line was idle and the others are the same, so they are not read. */
	bool is_idle;
};

/* Takes it in from N_LINES on, which may be at most `most_lines`. */
int row_reader_open(struct row_reader *reader, struct row_source *source, size_t most_lines);

/* The first sample that it is not in. */
static inline size_t row_reader_end(const struct row_reader *reader)
{
	return reader->birth + reader->n_lines;
}

/* After the first line of ticks: whether the others will leave the row as it is, if it is idle. */
bool row_reader_is_constant(const struct row_reader *reader, size_t n_events);

/* Returns false if it is damaged. */
bool row_reader_next(struct row_reader *reader, const struct row_context *context);
