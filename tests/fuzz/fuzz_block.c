/*
 * The block reader. An input is a block's streams with SEPARATOR between them, and is sealed here,
 * so that mutations get past the checksum and zstd. What is read must print, merge, and come back
 * the same from a block of its own.
 */
#include <errno.h>

#include "base/digest.h"
#include "fuzz.h"
#include "history/block.h"
#include "history/block/envelope.h"
#include "set/merge.h"
#include "set/sample_json.h"

/* A few bytes can stand for seconds of work, within the limits of a block. */
#define MOST_VALUES 5000

struct pass {
	struct sample_encoder encoder;
	struct buffer json;
	uint64_t digest;
	size_t n_values;
};

static void pass_clear(struct pass *pass)
{
	sample_encoder_clear(&pass->encoder);
	buffer_clear(&pass->json);
}

static void pass_add(struct pass *pass, const struct sample *sample)
{
	buffer_reset(&pass->json);
	sample_encode(&pass->encoder, sample, SIZE_MAX, &pass->json);
	fuzz_require_json(&pass->json);
	pass->digest = digest_add(pass->digest, pass->json.data, pass->json.size);
	pass->n_values += 1 + sample_n_entries(sample) * (1 + sample->layout->n_events);
}

static void seal(struct snapshot input, struct buffer *out)
{
	struct buffer streams[STREAM_COUNT] = { 0 };

	for (enum stream i = 0; i < STREAM_COUNT && input.size > 0; i++) {
		struct snapshot piece = fuzz_take(&input);

		streams[i] = (struct buffer){ .data = (char *)piece.data, .size = piece.size };
	}
	if (envelope_seal(streams, out) < 0)
		abort();
}

static void check_copy(struct block_reader *reader, struct block_writer *writer, uint64_t digest)
{
	AUTO_CLEAR(buffer) block = { 0 };
	AUTO_CLEAR(pass) pass = { 0 };
	const struct block_head *head;
	const struct sample *sample;
	int r;

	if (block_writer_take(writer, digest % 2, &block) < 0 ||
	    block_reader_open(reader, block.data, block.size, &head) < 0)
		abort();
	while ((r = block_reader_next(reader, &sample)) > 0)
		pass_add(&pass, sample);
	if (r < 0 || pass.digest != digest)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLEAR(pass) pass = { 0 };
	AUTO_CLEAR(pass) merged = { 0 };
	AUTO_CLEAR(buffer) block = { 0 };
	AUTO(block_reader) reader = NULL;
	AUTO(block_writer) writer = NULL;
	AUTO(merge) merge = NULL;
	const struct block_head *head;
	const struct sample *sample;
	int r;

	if (block_reader_new(&reader) < 0 || block_writer_new(&writer) < 0 ||
	    merge_new_summary(&merge) < 0)
		abort();
	seal((struct snapshot){ (const char *)data, size }, &block);
	r = block_reader_open(reader, block.data, block.size, &head);
	while (r >= 0 && pass.n_values < MOST_VALUES &&
	       (r = block_reader_next(reader, &sample)) > 0 &&
	       block_writer_accepts(writer, sample)) {
		pass_add(&pass, sample);
		if (block_writer_add(writer, head->tier, sample) < 0 ||
		    (merge_accepts(merge, sample) && merge_add(merge, sample) < 0))
			abort();
	}
	if (r < 0 && r != -EBADMSG)
		abort();
	if (block_writer_head(writer)) {
		pass_add(&merged, merge_take(merge));
		check_copy(reader, writer, pass.digest);
	}
	return 0;
}
