/*
 * The format of a block. It is released: what would give existing bytes another meaning needs a new
 * BLOCK_VERSION, and a reader for the old one. tests/unit/test_block_format.c holds it fast.
 *
 * A block is a few streams of bytes in an envelope (envelope.h). Whatever changes from sample to
 * sample is in *tables* of numbers (table.h), which have a line for each sample. The rest is in
 * STREAM_HEADS, as LEB128 numbers and as UTF-8 strings that end in a NUL:
 *
 *   heads    = TIER layout BOOT OFFSET FIRST_SEQ START N_SAMPLES table(samples)
 *              table(peak ticks) N_ROWS { row }
 *   layout   = SIZE, and that many bytes (layout.h)
 *   row      = BIRTH INDEX N_LINES identity { TOTAL } table(row) [{ subtotals subtotals }]
 *   identity = SERIAL ID TEXT_MASK KEY { TEXT }
 *   subtotals = COUNT { (NAME | BOUND) BIRTH TOTAL table(subtotal) }
 *
 * A row is in N_LINES consecutive samples. BIRTH is how many samples after the row before it that
 * begins, and INDEX is its place in that first sample; the older rows fill the other places, in the
 * order that they had. A row that changes its identity or its order is written as another row.
 * TEXT_MASK has bit 0 for a name and bit 1 + N for label N. Readers pass over unknown labels.
 *
 * Each event has a TOTAL, which is what it was before the first line. If the layout has breakdowns,
 * each has its parts and then its buckets, in order. Their BIRTH counts from the row's, and their
 * tables end with the row's. Metrics are computed again on reading.
 *
 * The enums below are the tables' columns. Most are told against what they usually are, so that
 * they are 0 throughout and cost nothing. "A - B" is block_difference(A, B).
 */
#pragma once

#include "history/block.h"

#define BLOCK_VERSION 1

/* A reader refuses a block that is past any of these, and so a writer refuses to make one. */
#define BLOCK_SAMPLE_LIMIT (1 << 16)
#define BLOCK_UNPACKED_LIMIT (64 << 20)
#define BLOCK_LAYOUT_LIMIT (1 << 20)
#define BLOCK_COLUMN_LIMIT (1 << 22)
#define BLOCK_CELL_LIMIT (1 << 26)

enum sample_column {
	/* SAMPLE_ flags. */
	SAMPLE_FLAGS,
	/* seq minus first_seq. */
	SAMPLE_MORE_TICKS,
	SAMPLE_DURATION,
	/* Its time minus its duration - the time of the one before, or START. */
	SAMPLE_GAP,
	SAMPLE_OMITTED,
	SAMPLE_TARGETS,
	/* The since_usec that its rows are told against - its time minus its duration. */
	SAMPLE_SINCE,
	/* How many lines it has in the table of peak ticks. */
	SAMPLE_PEAK_TICKS,
	SAMPLE_COLUMNS,
};

enum {
	SAMPLE_PARTIAL = 1 << 0,
	SAMPLE_INCOMPLETE = 1 << 1,
	SAMPLE_HAS_TARGETS = 1 << 2,
	SAMPLE_HAS_REMAINDER = 1 << 3,
};

/* The ticks in which a summary's values peaked. Many values share each. */
enum peak_tick_column {
	PEAK_TICK_DURATION,
	/* Its time minus its duration - the time of the one before, or the start of its sample. */
	PEAK_TICK_GAP,
	PEAK_TICK_COLUMNS,
};

struct peak_tick {
	uint64_t time_usec, duration_usec;
};

/* A row's table has these, then the columns of each value, and in summaries of each metric. */
enum row_column {
	/* ROW_IS_ flags. */
	ROW_FLAGS,
	ROW_TICK_COLUMNS,
	/* since_usec - the sample's, and until_usec - the sample's time. */
	ROW_SINCE = ROW_TICK_COLUMNS,
	ROW_UNTIL,
	ROW_SUMMARY_COLUMNS,
};

enum {
	ROW_IS_GONE = 1 << 0,
	ROW_IS_CUT_SHORT = 1 << 1,
};

enum value_column {
	/* The reason, and VALUE_ flags. */
	VALUE_FLAGS,
	/* The bits of the float 1 minus those of its coverage, in 32 bits. 0 with a reason. */
	VALUE_UNCOVERED,
	/* For a keyed event, its delta - the sum of its parts. A reason makes the delta 0. */
	VALUE_DELTA,
	/* Its total - block_next_total(). 0 if it has none, and then the last total stands. */
	VALUE_SURPRISE,
	VALUE_TICK_COLUMNS,
	/* wanted_usec - that of the value before, or the sample's duration. */
	VALUE_WANTED = VALUE_TICK_COLUMNS,
	/* counted_usec - wanted_usec, or - 0 with a reason. */
	VALUE_COUNTED,
	VALUE_PEAK,
	/* Which of its sample's peak ticks, from 1; 0 if the time and the duration are both 0. */
	VALUE_PEAK_TICK,
	/* block_time_ago() of largest_time_usec. */
	VALUE_LARGEST_AGO,
	VALUE_LATE,
	VALUE_SUMMARY_COLUMNS,
};

enum {
	VALUE_REASON_MASK = 0xf,
	VALUE_NO_TOTAL = 1 << 4,
	VALUE_ESTIMATED = 1 << 5,
	VALUE_INCOMPLETE = 1 << 6,
	VALUE_PARTS_SAMPLED = 1 << 7,
	VALUE_PARTS_ESTIMATED = 1 << 8,
	VALUE_PEAK_ESTIMATED = 1 << 9,
};

_Static_assert(REASON_COUNT == 10 && BY_THREAD == 7,
               "older readers would take a new one for damage: raise BLOCK_VERSION");

#define BITS_OF_FLOAT_ONE UINT32_C(0x3f800000)

enum metric_column {
	/* METRIC_ flags. */
	METRIC_FLAGS,
	/* The bits of the double, or 0 if there is none. */
	METRIC_PEAK,
	/* block_time_ago() of peak_time_usec. */
	METRIC_PEAK_AGO,
	METRIC_COLUMNS,
};

enum {
	METRIC_NO_PEAK = 1 << 0,
	METRIC_PEAK_ESTIMATED = 1 << 1,
};

enum subtotal_column {
	SUBTOTAL_DELTA,
	/* As for a value. Both are 0 where it did not change. */
	SUBTOTAL_SURPRISE,
	SUBTOTAL_COLUMNS,
};

/* What the rows of one sample are told against. */
struct row_context {
	const struct block_head *head;
	const struct sample *sample;
	uint64_t since_usec;
	const struct peak_tick *peak_ticks;
	size_t n_peak_ticks;
};

/* Small differences of either sign become small numbers. */
static inline uint64_t block_difference(uint64_t number, uint64_t usual)
{
	return (number - usual) << 1 ^ -((number - usual) >> 63);
}

static inline uint64_t block_add_difference(uint64_t usual, uint64_t difference)
{
	return usual + (difference >> 1 ^ -(difference & 1));
}

static inline uint64_t block_next_total(uint64_t last_total, uint64_t delta)
{
	return (last_total + delta) & TOTAL_MASK;
}

/* Makes a time shortly before a sample's end small, and leaves 0 as it is. It undoes itself. */
static inline uint64_t block_time_ago(uint64_t time_usec, uint64_t end_usec)
{
	return time_usec == 0 || time_usec == end_usec + 1 ? time_usec : end_usec + 1 - time_usec;
}

static inline size_t block_row_columns(const struct block_head *head)
{
	const struct layout *layout = head->layout;

	if (head->tier == TIER_TICKS)
		return ROW_TICK_COLUMNS + layout->n_events * VALUE_TICK_COLUMNS;
	return ROW_SUMMARY_COLUMNS + layout->n_events * VALUE_SUMMARY_COLUMNS +
	       layout->n_metrics * METRIC_COLUMNS;
}

/* What a block asks of a reader: memory goes by its columns, and time by its cells. */
struct block_load {
	uint64_t columns, cells;
	/*
	 * Only a writer counts these, to know when it is full. The cells of a row that is idle in
	 * all its lines take a reader next to no time.
	 */
	uint64_t text_bytes, varying_cells;
	/* What one row's metrics are charged. They take time by their length. */
	uint64_t metric_cells;
};

/* A row or a subtotal takes about as much memory as this many columns, beside its own. */
#define BLOCK_COLUMNS_PER_TABLE 8
#define BLOCK_SUBTOTAL_MEMORY (BLOCK_COLUMNS_PER_TABLE + SUBTOTAL_COLUMNS)

/* A text is stored once, but whoever takes the samples compares or prints it in each. */
#define BLOCK_TEXT_BYTES_PER_CELL 128

static inline struct block_load block_load_start(const struct layout *layout)
{
	struct block_load load = { 0 };

	for (size_t i = 0; i < layout->n_metrics; i++)
		load.metric_cells += 1 + strlen(layout->metrics[i].text) / 8;
	return load;
}

/* What a row is charged for each of its lines. text_bytes has its texts, with their NULs. */
static inline uint64_t block_row_cells(const struct block_load *load, const struct block_head *head,
                                       size_t text_bytes)
{
	return block_row_columns(head) + load->metric_cells +
	       text_bytes / BLOCK_TEXT_BYTES_PER_CELL;
}

/* Likewise a part, or without a name a bucket, which each percentile passes over. */
static inline uint64_t block_subtotal_cells(const struct block_load *load, const char *name)
{
	return SUBTOTAL_COLUMNS +
	       (name ? strlen(name) / BLOCK_TEXT_BYTES_PER_CELL : load->metric_cells / 16);
}

static inline uint64_t block_row_memory(const struct block_head *head)
{
	return BLOCK_COLUMNS_PER_TABLE + block_row_columns(head) + head->layout->n_metrics;
}

static inline bool block_load_is_allowed(struct block_load load)
{
	return load.columns <= BLOCK_COLUMN_LIMIT && load.cells <= BLOCK_CELL_LIMIT;
}
