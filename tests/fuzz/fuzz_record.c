/*
 * The records of a set's ring. Each piece of an input is one, and gets its size and checksum here.
 * What is read must print, merge, and go into a block.
 */
#include "fuzz.h"
#include "history/block.h"
#include "set/history_excerpt.h"
#include "set/history_record.h"
#include "set/merge.h"
#include "set/sample_json.h"

/* A few bytes can stand for seconds of work. */
#define MOST_VALUES 5000

struct uses {
	struct sample_encoder encoder;
	struct buffer bytes;
	struct merge *merge;
	struct block_writer *writer;
	size_t n_values;
};

static void uses_clear(struct uses *uses)
{
	sample_encoder_clear(&uses->encoder);
	buffer_clear(&uses->bytes);
	merge_free(uses->merge);
	block_writer_free(uses->writer);
}

static int use(void *userdata, const struct sample *sample)
{
	struct uses *uses = userdata;

	uses->n_values += 1 + sample_n_entries(sample) * (1 + sample->layout->n_events);
	if (uses->n_values > MOST_VALUES)
		return -E2BIG;
	buffer_reset(&uses->bytes);
	sample_encode(&uses->encoder, sample, SIZE_MAX, &uses->bytes);
	if (merge_accepts(uses->merge, sample))
		require(merge_add(uses->merge, sample) == 0);
	if (block_writer_accepts(uses->writer, sample))
		require(block_writer_add(uses->writer, TIER_TICKS, sample) == 0);
	return 0;
}

static void seal(struct snapshot input, struct history_excerpt *excerpt)
{
	struct buffer *out = &excerpt->blocks;
	size_t section;

	SNAPSHOT_PUT(out, excerpt->first_seq, 0);
	section = snapshot_begin_section(out);
	while (input.size > 0) {
		struct snapshot record = fuzz_take(&input);
		uint32_t checksum = record_checksum(++excerpt->last_seq, record.data, record.size);

		snapshot_put_varint(out, record.size);
		buffer_add(out, &checksum, sizeof(checksum));
		buffer_add(out, record.data, record.size);
	}
	snapshot_end_section(out, section);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLEAR(history_excerpt) excerpt = { .first_seq = 1 };
	AUTO_CLEAR(uses) uses = { 0 };
	int r;

	require(merge_new_summary(&uses.merge) == 0 && block_writer_new(&uses.writer) == 0);
	seal((struct snapshot){ (const char *)data, size }, &excerpt);
	r = history_excerpt_read(&excerpt, use, &uses);
	require(r == 0 || r == -E2BIG);
	if (block_writer_head(uses.writer))
		require(block_writer_take(uses.writer, false, &uses.bytes) == 0);
	return 0;
}
