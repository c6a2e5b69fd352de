/* The bytes of a block keep their meaning, and those that are forged are refused. */
#include <fcntl.h>
#include <math.h>

#include "base/digest.h"
#include "base/file.h"
#include "history/block/envelope.h"
#include "history/block/format.h"
#include "support/blocks.h"
#include "support/test.h"

/* A block of version 1, spelled out. A test may replace any piece. */
enum piece {
	TIER,
	LAYOUT,
	CLOCK,
	COUNT,
	SAMPLES,
	ROWS,
	PLACE,
	IDENTITY,
	FLAGS,
	DELTAS,
	N_PIECES,
};

#define BYTES(text) ((struct snapshot){ (text), sizeof(text) - 1 })

static void spell_block(enum piece replaced, struct snapshot with, struct buffer *out)
{
	struct snapshot pieces[N_PIECES] = {
		[TIER] = BYTES("\0"),
		/* 1 event, no metric, generation 7, by 0, 100 us. "cs" is plain, with a scale of 2.
		 */
		[LAYOUT] = BYTES("\x17s\0e\0\1\0\7\0\x64\0cs\0\x80\x80\x80\x80\x80\x80\x80\x80\x40"
		                 "?"),
		/* Boot 5, offset 6, first seq 9, start 1000. */
		[CLOCK] = BYTES("\5\6\x09\xe8\7"),
		[COUNT] = BYTES("\4"),
		/* All is 0 but the duration. */
		[SAMPLES] = BYTES("\0\0\1\x64\0\0\0\0\0\0"),
		[ROWS] = BYTES("\1"),
		[PLACE] = BYTES("\0\0\4"),
		/* Serial 3, id 4, label 2 and a label 40 of the future. Its total was 10. */
		[IDENTITY] = BYTES("\3\4\x88\x80\x80\x80\x80\x40k\0u\0future\0\x0a"),
		/* Those of the row and of the value, and what is uncovered. */
		[FLAGS] = BYTES("\0\0\0"),
		/* Noisy, with a precision of 2 and no smoothing. No surprises; 3 bytes of bits. */
		[DELTAS] = BYTES("\3\2\0\0\0\0\3"),
	};
	struct buffer streams[STREAM_COUNT] = { 0 };

	if (replaced < N_PIECES)
		pieces[replaced] = with;
	for (enum piece i = 0; i < N_PIECES; i++)
		buffer_add(&streams[STREAM_HEADS], pieces[i].data, pieces[i].size);
	/* An escape, a zero, the same class as the last number, and one class above. */
	buffer_add(&streams[STREAM_NOISY], "\1\0\2\4", 4);
	/* The exponent 6 and then 100100, for 100. Then 0001 behind 110, and 0011 behind 111. */
	buffer_add(&streams[STREAM_BITS], "\x06\x19\x03", 3);
	assert_ok(envelope_seal(streams, out));
	for (enum stream i = 0; i < STREAM_COUNT; i++)
		buffer_clear(&streams[i]);
}

static void test_a_block_means_what_the_format_says(UNUSED void **state)
{
	static const uint64_t deltas[] = { 100, 0, 97, 115 }, totals[] = { 110, 110, 207, 322 };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO(block_reader) reader = NULL;
	const struct block_head *head;
	const struct sample *sample;

	spell_block(N_PIECES, BYTES(""), &bytes);
	assert_ok(block_reader_new(&reader));
	assert_ok(block_reader_open(reader, bytes.data, bytes.size, &head));
	assert_memory_equal(&head->range, (&(struct sample_range){ 4, 9, 12, 1000, 1400 }),
	                    sizeof(head->range));
	assert_true(head->clock.boot == 5 && head->clock.offset_usec == 6);
	assert_true(head->layout->generation == 7 && head->layout->events[0].scale == 2);
	assert_string_equal(head->layout->events[0].name, "cs");
	for (size_t i = 0; i < ARRAY_SIZE(deltas); i++) {
		assert_int_equal(block_reader_next(reader, &sample), 1);
		assert_int_equal(sample->time_usec, 1100 + 100 * i);
		assert_true(sample->n_rows == 1 && sample->rows->serial == 3);
		assert_string_equal(sample->rows->key, "k");
		assert_string_equal(sample->rows->labels[LABEL_UNIT], "u");
		assert_int_equal(sample->rows->values->delta, deltas[i]);
		assert_int_equal(sample->rows->values->total, totals[i]);
	}
	assert_int_equal(block_reader_next(reader, &sample), 0);
}

static int read_all(const struct buffer *bytes)
{
	AUTO(block_reader) reader = NULL;
	const struct block_head *head;
	const struct sample *sample;
	int r;

	assert_ok(block_reader_new(&reader));
	r = block_reader_open(reader, bytes->data, bytes->size, &head);
	while (r >= 0 && (r = block_reader_next(reader, &sample)) > 0)
		;
	return r;
}

static void test_forgeries_are_refused(UNUSED void **state)
{
	const struct {
		const char *what;
		enum piece piece;
		struct snapshot with;
	} cases[] = {
		{ "an unknown tier", TIER, BYTES("\3") },
		{ "no interval", LAYOUT, BYTES("\x0es\0e\0\1\0\7\0\0\0cs\0\0") },
		{ "seqs that wrap", CLOCK, BYTES("\5\6\xfe\xff\xff\xff\xff\xff\xff\xff\xff\1\0") },
		{ "no samples", COUNT, BYTES("\0") },
		{ "too many samples", COUNT, BYTES("\x81\x80\4") },
		{ "too many peak ticks", SAMPLES, BYTES("\0\0\0\0\0\0\0\1\x81\x80\x80\2\0\0\0\0") },
		{ "more rows than bytes", ROWS, BYTES("\x7f") },
		{ "a row with no place", PLACE, BYTES("\0\1\4") },
		{ "a row that outlasts the block", PLACE, BYTES("\1\0\4") },
		{ "a key that is not UTF-8", IDENTITY, BYTES("\3\4\0\xff\0\x0a") },
		{ "an unknown reason", FLAGS, BYTES("\0\1\x0f\0") },
		{ "a coverage above 1", FLAGS, BYTES("\0\0\1\xff\xff\xff\xff\x0f") },
		{ "a leader before the first column", DELTAS, BYTES("\3\2\0\1\1\0\3") },
		{ "too few bits", DELTAS, BYTES("\3\2\0\0\0\0\2") },
		{ "too few symbols", DELTAS, BYTES("\2\2\0\0\0\0\3") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CLEAR(buffer) bytes = { 0 };

		spell_block(cases[i].piece, cases[i].with, &bytes);
		if (read_all(&bytes) != -EBADMSG)
			fail_msg("%s is not refused", cases[i].what);
	}
}

/* Puts a checksum behind the bytes. */
static int read_signed(struct snapshot from)
{
	uint64_t checksum = digest_add(DIGEST_INITIAL, from.data, from.size);
	AUTO_CLEAR(buffer) bytes = { 0 };

	buffer_add(&bytes, from.data, from.size);
	for (int shift = 0; shift < 64; shift += 8)
		buffer_add_char(&bytes, (char)(checksum >> shift));
	return read_all(&bytes);
}

static void test_a_newer_version_is_told_from_damage(UNUSED void **state)
{
	assert_int_equal(read_signed(BYTES("\2anything")), -EPROTONOSUPPORT);
	/* It claims to unpack to a terabyte. */
	assert_int_equal(read_signed(BYTES("\1\0\x80\x80\x80\x80\x80\x20\0\0")), -EBADMSG);
}

/* What follows says what is in the recorded blocks, so it must not change. */
#define RECORDED_KEYS BREAKDOWN_EVENTS "metric.m = p99(time) / cs\n"
#define RECORDED_SAMPLES 48
#define RECORDED_EVENTS 4

static void count_recorded(struct test_samples *samples, size_t row, uint64_t tick)
{
	uint64_t noise = (tick * 2654435761 + row * 40503) % 1009, load = 300 + tick * 7 + noise;
	struct value *value = &samples->sample.rows[row].values[2];

	test_samples_count_part(samples, row, 0, "self", load * 1000003);
	test_samples_count_part(samples, row, 0, "é", tick % 9 == 0 ? noise : 0);
	test_samples_count_bucket(samples, row, 0, 1024 << noise % 3, 1 + noise % 5);
	test_samples_count(samples, row, 2, load * 3 + tick % 2);
	test_samples_count(samples, row, 3, tick == 30 ? TOTAL_MASK : load * load);
	test_samples_count_bucket(samples, row, 3, 4096, 1 + tick % 3);
	if (tick % 16 == 5)
		value->reason = REASON_PAUSED;
	if (tick % 16 == 9) {
		value->coverage = 0.25F;
		value->estimated = value->incomplete = true;
	}
}

static void summarize_recorded(struct sample *sample, size_t row, uint64_t tick)
{
	static struct value_summary values[3][RECORDED_EVENTS];
	static struct metric_summary metrics[3];
	static struct row_summary summaries[3];
	uint64_t end = sample->time_usec, length = sample->duration_usec;

	for (uint64_t i = 0; i < RECORDED_EVENTS; i++)
		values[row][i] = (struct value_summary){
			.counted_usec = length - tick % 5 / 4,
			.wanted_usec = length + (i == 3),
			.late_delta = i == 2 ? tick % 3 * 1000 : 0,
			.peak_delta = sample->rows[row].values[i].delta / (3 + tick % 4),
			.peak_duration_usec = i == 1 ? 0 : 10000 + tick % 3,
			.peak_time_usec = i == 1 ? 0 : end - (tick + i + row) % 7 * 10000,
			.peak_estimated = tick == 9,
			.largest_time_usec = i == 3 ? end - tick : 0,
		};
	metrics[row] = (struct metric_summary){ tick % 8 ? (double)tick / 4 : NAN,
		                                tick % 8 ? end - 100 : 0, tick == 9 };
	summaries[row] = (struct row_summary){ end - length + row, end - tick / 40, values[row],
		                               &metrics[row] };
	sample->rows[row].summary = &summaries[row];
}

static const struct sample *next_recorded(struct test_samples *samples, enum tier tier,
                                          uint64_t tick)
{
	struct sample *sample = &samples->sample;

	test_samples_tick(samples, USEC_PER_SEC + tick * tick % 61);
	sample->clock = (struct wall_clock){ UINT64_C(0xfedcba9876543210), -42 };
	sample->is_summary = tier != TIER_TICKS;
	sample->seq += sample->is_summary ? 59 : 0;
	sample->omitted_rows = tick / 44;
	sample->incomplete = tick == 3;
	sample->has_targets = tick > 0;
	sample->targets = tick > 0 ? 2 : 0;
	if (tick % 20 == 0)
		test_samples_add_row(samples, tick / 40, "a.service")->id = 1000 + tick;
	sample->rows[0].gone = tick == 44;
	sample->rows[0].cut_short = tick % 20 == 0;
	sample->rows[0].name = tick >= 42 ? "renamed" : NULL;
	sample->rows[0].labels[LABEL_POD] = "pod";
	for (size_t row = 0; row < sample->n_rows; row++) {
		count_recorded(samples, row, tick);
		if (sample->is_summary)
			summarize_recorded(sample, row, tick);
	}
	return test_samples_done(samples);
}

static void check_recorded(const char *path, enum tier tier)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO(block_reader) reader = NULL;
	const struct block_head *head;
	const struct sample *sample;

	test_samples_start(&samples, RECORDED_KEYS);
	assert_ok(file_read(AT_FDCWD, path, 1 << 20, &bytes));
	assert_ok(block_reader_new(&reader));
	assert_ok(block_reader_open(reader, bytes.data, bytes.size, &head));
	assert_int_equal(head->tier, tier);
	for (uint64_t tick = 0; tick < RECORDED_SAMPLES; tick++) {
		assert_int_equal(block_reader_next(reader, &sample), 1);
		assert_int_equal(test_block_digest(sample),
		                 test_block_digest(next_recorded(&samples, tier, tick)));
	}
	assert_int_equal(block_reader_next(reader, &sample), 0);
}

static void test_recorded_blocks_still_decode(UNUSED void **state)
{
	check_recorded("tests/state/block-1-ticks", TIER_TICKS);
	check_recorded("tests/state/block-1-minutes", TIER_MINUTES);
}

static int record(enum tier tier)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO(block_writer) writer = NULL;

	test_samples_start(&samples, RECORDED_KEYS);
	assert_ok(block_writer_new(&writer));
	for (uint64_t tick = 0; tick < RECORDED_SAMPLES; tick++)
		assert_ok(block_writer_add(writer, tier, next_recorded(&samples, tier, tick)));
	assert_ok(block_writer_take(writer, false, &bytes));
	return fwrite(bytes.data, 1, bytes.size, stdout) != bytes.size;
}

/* For a new version: with the argument "ticks" or "minutes" it prints a block to add. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_block_means_what_the_format_says),
		cmocka_unit_test(test_forgeries_are_refused),
		cmocka_unit_test(test_a_newer_version_is_told_from_damage),
		cmocka_unit_test(test_recorded_blocks_still_decode),
	};

	if (argc == 2)
		return record(strcmp(argv[1], "ticks") == 0 ? TIER_TICKS : TIER_MINUTES);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
