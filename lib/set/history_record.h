/*
 * One sample as bytes, told as its difference from the sample before. The first record of a block
 * is whole: it has the layout and every row, so reading can start there.
 *
 *   record = SIZE CHECKSUM ADVANCE [LAYOUT] DURATION TIME OMITTED extras { step }
 *   extras = [IDLE 0 TARGETS] [DROP 0]
 *   step   = IDLE n | DROP n | CHANGE [identity] [labels] values [breakdowns]
 *          | NEW SERIAL identity [labels] values [breakdowns]
 *
 * SIZE counts what follows the checksum. ADVANCE is how far the history's clock moved, and DURATION
 * and TIME are told as differences from it. The steps walk the rows of the sample before, so any
 * run of idle rows costs a byte or two. A value that goes on as it was is just its delta; its total
 * follows from that. Metrics are computed again on reading. Numbers are LEB128.
 * history_breakdown.h describes `breakdowns`.
 *
 * TARGETS is the number of targets plus one, or 0 for none. It and a row's labels are written only
 * when they change; before a whole record there are none. DROP 0 says that the sample is
 * incomplete. A remainder is the last row, and is known by its serial.
 */
#pragma once

#include "base/hash.h"
#include "set/history_breakdown.h"

/* Raise it with any change that gives existing records, or the ring's file, another meaning. */
#define HISTORY_FORMAT 1

/* A step is one number: one of these, and above it a count or ROW_ flags. */
enum record_step {
	STEP_IDLE,
	STEP_DROP,
	STEP_CHANGE,
	STEP_NEW,
};
#define STEP_BITS 2

enum {
	ROW_GONE = 1 << 0,
	/* The id, the key and the name follow. */
	ROW_IDENTITY = 1 << 1,
	ROW_NAMED = 1 << 2,
	/* All its labels follow: a mask by enum label, and a string for each bit. */
	ROW_LABELS = 1 << 3,
	ROW_BREAKDOWNS = 1 << 4,
};

/* A value is its delta times two, or these flags, what they announce, and then the delta. */
enum {
	VALUE_UNUSUAL = 1 << 0,
	VALUE_STATE = 1 << 1,
	VALUE_COVERAGE = 1 << 2,
	VALUE_TOTAL = 1 << 3,
};

/* The byte that VALUE_STATE announces: these, and the reason in the four bits between. */
enum {
	STATE_HAS_TOTAL = 1 << 0,
	STATE_ESTIMATED = 1 << 1,
	STATE_INCOMPLETE = 1 << 6,
};
#define STATE_REASON_SHIFT 2

_Static_assert(REASON_COUNT << STATE_REASON_SHIFT <= STATE_INCOMPLETE, "a reason has four bits");

/* A row as the last record left it. The writer and each reader keep the same list of them. */
struct record_row {
	/* Owns its key, name and labels. */
	struct sample_row row;
	/*
	 * For the writer, its place in the list when it was last looked at; for a reader, the
	 * sample that last changed it.
	 */
	uint64_t mark;
	/* For the writer: the next row that the last record has as gone. */
	struct record_row *next_gone;
	/* For a reader: it was idle in the last sample that was made. */
	bool was_idle;
	/* NULL if the layout has no breakdowns. */
	struct list_state *lists;
	size_t n_lists;
	UT_hash_handle hh;
	struct value values[];
};

/* Two lists, so that one can be built from the other. Start from { 0 }. */
struct record_rows {
	struct record_row **old, **new;
	size_t n_old, n_new;
	size_t old_capacity, new_capacity;
	/* The old rows before this one have been moved or freed. */
	size_t cursor;
};

/* NULL when out of memory. */
struct record_row *record_row_new(const struct layout *layout, uint64_t serial);
void record_row_free(struct record_row *row);
int record_row_rename(struct record_row *row, uint64_t id, const char *key, const char *name);
int record_row_relabel(struct record_row *row, const char *const labels[LABEL_COUNT]);

/* What a new row's values are told as differences from. */
void record_row_reset(struct record_row *row, const struct layout *layout);

/* Moves the next old rows to the new list, which must have room. */
void record_rows_keep(struct record_rows *rows, size_t count);
void record_rows_drop(struct record_rows *rows, size_t count);

/* Drops the old rows that are left, and makes the new list the old one. */
void record_rows_turn(struct record_rows *rows);
void record_rows_clear(struct record_rows *rows);

/* It is to notice damage, not forgery. */
uint32_t record_checksum(uint64_t seq, const char *data, size_t size);

/* Start from { 0 }. */
struct record_writer {
	struct layout *layout;
	struct record_rows rows;
	struct record_row *by_serial;
	/* In their order. */
	struct record_row *gone, **gone_end;
	uint64_t time_usec;
	/* The last TARGETS. */
	uint64_t targets;
	/* Of the parts that this block has told. */
	struct name_table names;
	struct buffer bytes;
};

/*
 * Lends the sample's record. It must be whole if the layout is not writer->layout, and so must the
 * first one with rows after a failure, and one that does not follow the last. Allocates only for
 * rows that are new, renamed or relabelled, and for more parts than before.
 */
int record_write(struct record_writer *writer, const struct sample *sample, uint64_t advance_usec,
                 bool whole, struct snapshot *ret);

/* Reserves the memory for writing a sample that has this layout and no rows. */
int record_writer_reserve(struct record_writer *writer, const struct layout *layout);
void record_writer_clear(struct record_writer *writer);

/* What can be told from the first RECORD_HEAD_MAX bytes of a record. */
struct record_head {
	size_t size;
	uint64_t advance_usec;
};
#define RECORD_HEAD_MAX (2 * SNAPSHOT_VARINT_MAX + sizeof(uint32_t))

bool record_peek(const char *data, size_t size, struct record_head *ret);

/* Start from { 0 }. */
struct record_reader {
	struct sample sample;
	size_t rows_capacity;
	struct record_rows rows;
	struct breakdown_reader breakdowns;
	struct buffer layout_bytes;

	/* The last record that was made into a sample, if the next can go on from that; or 0. */
	uint64_t made_seq;
	/* Rows have come or gone since. */
	bool rows_moved;
	/* For each row, whether the next sample must make it anew. It means nothing if they moved.
	 */
	bool *due;
	size_t *indexes;
	size_t due_capacity, indexes_capacity;
	struct sample_changes changes;
	/* What changes.idle points into. */
	struct record_row *idle;
};

/* Takes in the record of sample `seq`. After -EBADMSG or -ENOMEM the next must be a whole one. */
int record_read(struct record_reader *reader, const char *data, size_t size, uint64_t seq,
                bool whole);

/* The sample of the last record, or NULL when out of memory. Call it once a record, or less. */
const struct sample *record_reader_sample(struct record_reader *reader);
void record_reader_clear(struct record_reader *reader);
