/*
 * Consecutive samples of one set as compressed bytes. A block needs nothing else to be read: it has
 * its layout, its rows' names and a checksum, and means the same on any machine.
 * block/format.h describes the bytes.
 */
#pragma once

#include "base/clock.h"
#include "set/sample.h"

/* What the samples of a block are. The numbers are on disk. */
enum tier {
	TIER_TICKS,
	/* Summaries of the ticks that ended in one minute, or one hour, of UTC. */
	TIER_MINUTES,
	TIER_HOURS,
	TIER_COUNT,
};

/* A tick that ends at time T is in the summary numbered (T - 1) / this. 0 for ticks. */
static inline uint64_t tier_usec(enum tier tier)
{
	return tier == TIER_HOURS ? USEC_PER_HOUR : tier == TIER_MINUTES ? USEC_PER_MINUTE : 0;
}

/* Some consecutive samples. Start from { 0 }, which is none. */
struct sample_range {
	uint64_t n_samples;
	uint64_t first_seq, last_seq;
	/* When the first began and when the last ended, on their own clock. */
	uint64_t since_usec, until_usec;
};

struct block_head {
	enum tier tier;
	struct layout *layout;
	struct wall_clock clock;
	struct sample_range range;
};

struct block_writer;

int block_writer_new(struct block_writer **ret);
void block_writer_free(struct block_writer *writer);
DEFINE_AUTO(block_writer, block_writer_free)

/* Of the samples added since the last block_writer_take(); NULL if there are none. */
const struct block_head *block_writer_head(const struct block_writer *writer);

/* Whether it is empty, or sample_follows() its last sample. */
bool block_writer_accepts(const struct block_writer *writer, const struct sample *sample);

/* More samples would gain little, and cost memory here and time for each reader. */
bool block_writer_is_full(const struct block_writer *writer);

/*
 * A sample has summaries unless the tier is of ticks. -EINVAL if it is not accepted, or the tier
 * changes; -E2BIG past the limits of block/format.h. After a failure the writer is empty.
 */
int block_writer_add(struct block_writer *writer, enum tier tier, const struct sample *sample);

/* Appends the block, and leaves the writer empty. `quick` is for one that will be packed again. */
int block_writer_take(struct block_writer *writer, bool quick, struct buffer *out);

struct block_reader;

int block_reader_new(struct block_reader **ret);
void block_reader_free(struct block_reader *reader);
DEFINE_AUTO(block_reader, block_reader_free)

/*
 * The bytes are not trusted, and not needed afterwards. -EBADMSG if they are damaged, and
 * -EPROTONOSUPPORT for a newer format. The head is good until the next is opened.
 */
int block_reader_open(struct block_reader *reader, const void *data, size_t size,
                      const struct block_head **ret);

/*
 * Returns 1 with the next sample, or 0 at the end. It has its metrics and its clock, and only the
 * parts and buckets that changed. -EBADMSG only for a block that was forged with its checksum.
 */
int block_reader_next(struct block_reader *reader, const struct sample **ret);
