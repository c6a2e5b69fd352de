#include "history/tier_reader.h"

#include <sys/param.h>

struct open_block {
	struct block_reader *reader;
	/* NULL if it has none. */
	const struct block_head *head;
	/* The last one read; NULL before the first. */
	const struct sample *sample;
};

struct tier_reader {
	const char *set;
	uint64_t run;
	uint64_t since_usec;
	struct open_block blocks[TIER_COUNT];
	/* The last one probed, which is mostly the next to be read. */
	struct open_block ahead;
	/* The last hole that a probe found in each tier. */
	struct {
		uint64_t first_seq, end_seq;
	} holes[TIER_COUNT];
	struct buffer bytes;
};

int tier_reader_new(const char *set, struct tier_reader **ret)
{
	struct tier_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	reader->set = set;
	*ret = reader;
	return 0;
}

void tier_reader_stop(struct tier_reader *reader)
{
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		block_reader_free(reader->blocks[tier].reader);
	block_reader_free(reader->ahead.reader);
	buffer_clear(&reader->bytes);
	*reader = (struct tier_reader){ .set = reader->set };
}

void tier_reader_free(struct tier_reader *reader)
{
	if (reader)
		tier_reader_stop(reader);
	free(reader);
}

void tier_reader_start(struct tier_reader *reader, uint64_t run, uint64_t since_usec)
{
	reader->run = run;
	reader->since_usec = since_usec;
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		reader->blocks[tier].head = NULL;
	reader->ahead.head = NULL;
	memset(reader->holes, 0, sizeof(reader->holes));
}

static bool block_has(const struct open_block *block, enum tier tier, uint64_t seq)
{
	return block->head && block->head->tier == tier && block->head->range.first_seq <= seq &&
	       seq <= block->head->range.last_seq;
}

/* Opens the first intact block that has a tick from `seq` on, if there is one. */
static int open_block(struct tier_reader *reader, struct history_store *store, enum tier tier,
                      uint64_t seq, struct open_block *block, struct error *error)
{
	const struct block_head *head;
	int r;

	block->head = NULL;
	block->sample = NULL;
	buffer_reset(&reader->bytes);
	r = history_store_read(store, reader->set, reader->run, tier, seq, reader->since_usec,
	                       &reader->bytes, error);
	if (r <= 0)
		return r;
	if (!block->reader && block_reader_new(&block->reader) < 0)
		return error_no_memory(error);
	r = block_reader_open(block->reader, reader->bytes.data, reader->bytes.size, &head);
	if (r == -ENOMEM)
		return error_no_memory(error);
	/* The store has checked its sum, so it is not as any counterd wrote it. */
	if (r < 0 || head->tier != tier || head->range.last_seq < seq)
		return error_set(error, -EBADMSG, "the history of %s has a damaged block",
		                 reader->set);
	block->head = head;
	return 0;
}

int tier_reader_peek(struct tier_reader *reader, struct history_store *store, enum tier tier,
                     uint64_t seq, const struct sample **ret, struct error *error)
{
	struct open_block *block = &reader->blocks[tier];
	int r;

	if (block->head && block->head->range.last_seq < seq)
		block->head = NULL;
	if (!block->head && block_has(&reader->ahead, tier, seq))
		reader->ahead = TAKE(*block, reader->ahead);
	if (!block->head) {
		r = open_block(reader, store, tier, seq, block, error);
		if (r < 0)
			return r;
	}
	while (block->head && (!block->sample || block->sample->seq < seq)) {
		r = block_reader_next(block->reader, &block->sample);
		if (r == -ENOMEM)
			return error_no_memory(error);
		if (r <= 0)
			return error_set(error, -EBADMSG, "the history of %s has a damaged block",
			                 reader->set);
	}
	*ret = block->head ? block->sample : NULL;
	return 0;
}

int tier_reader_probe(struct tier_reader *reader, struct history_store *store, enum tier tier,
                      uint64_t seq, struct sample_range *ret, struct error *error)
{
	struct open_block *block = &reader->blocks[tier];

	if (reader->holes[tier].first_seq <= seq && seq < reader->holes[tier].end_seq) {
		*ret = (struct sample_range){ 0 };
		return 0;
	}
	if (!block->head || block->head->range.last_seq < seq) {
		int r = 0;

		block = &reader->ahead;
		if (!block_has(block, tier, seq))
			r = open_block(reader, store, tier, seq, block, error);
		if (r < 0)
			return r;
	}
	if (block->head && block->head->range.first_seq > seq) {
		reader->holes[tier].first_seq = seq;
		reader->holes[tier].end_seq = block->head->range.first_seq;
	}
	*ret = block_has(block, tier, seq) ? block->head->range : (struct sample_range){ 0 };
	return 0;
}
