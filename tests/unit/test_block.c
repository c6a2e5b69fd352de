/* Blocks give back exactly what went in, and are small. */
#include "history/block/format.h"
#include "support/blocks.h"
#include "support/test.h"

#define PLAIN_EVENTS "events = task-clock, cs, faults\nmetric.m = cs / faults\nmetric.n = m * 2\n"

/* A writer, and what a reader should get from it. */
struct trip {
	struct test_samples samples;
	struct block_writer *writer;
	struct block_reader *reader;
	uint64_t digests[2000];
	size_t count;
};

static void trip_start(struct trip *trip, const char *keys)
{
	*trip = (struct trip){ 0 };
	test_samples_start(&trip->samples, keys);
	trip->samples.sample.clock = (struct wall_clock){ UINT64_MAX - 5, -1234567 };
	assert_ok(block_writer_new(&trip->writer));
	assert_ok(block_reader_new(&trip->reader));
}

static void trip_clear(struct trip *trip)
{
	test_samples_clear(&trip->samples);
	block_writer_free(trip->writer);
	block_reader_free(trip->reader);
}

static void trip_add(struct trip *trip, enum tier tier, const struct sample *sample)
{
	assert_true(trip->count < ARRAY_SIZE(trip->digests));
	assert_true(block_writer_accepts(trip->writer, sample));
	assert_ok(block_writer_add(trip->writer, tier, sample));
	trip->digests[trip->count++] = test_block_digest(sample);
}

/* Returns the size of the block. */
static size_t trip_check(struct trip *trip, bool quick)
{
	struct block_head written = *block_writer_head(trip->writer);
	AUTO_CLEAR(buffer) bytes = { 0 };
	const struct block_head *head;
	const struct sample *sample;

	buffer_add_string(&bytes, "abc");
	assert_ok(block_writer_take(trip->writer, quick, &bytes));
	assert_null(block_writer_head(trip->writer));
	assert_ok(block_reader_open(trip->reader, bytes.data + 3, bytes.size - 3, &head));
	memset(bytes.data, 0, bytes.size);
	assert_int_equal(head->tier, written.tier);
	assert_int_equal(head->range.n_samples, trip->count);
	assert_memory_equal(&head->range, &written.range, sizeof(written.range));
	assert_memory_equal(&head->clock, &written.clock, sizeof(written.clock));
	for (size_t i = 0; i < trip->count; i++) {
		assert_int_equal(block_reader_next(trip->reader, &sample), 1);
		assert_int_equal(test_block_digest(sample), trip->digests[i]);
	}
	assert_int_equal(block_reader_next(trip->reader, &sample), 0);
	trip->count = 0;
	return bytes.size - 3;
}

static void test_random_samples_come_back(UNUSED void **state)
{
	for (uint64_t round = 0; round < 60; round++) {
		enum tier tier = round % TIER_COUNT;
		AUTO_CLEAR(trip) trip;
		uint64_t seed = round;

		trip_start(&trip,
		           round % 2 ? PLAIN_EVENTS : BREAKDOWN_EVENTS "metric.slow = p99(time)\n");
		for (int block = 0; block < 6; block++) {
			size_t count = 1 + test_random(&seed) % (block % 2 ? 4 : 120);

			while (count-- > 0)
				trip_add(&trip, tier,
				         test_block_sample(&trip.samples, &seed, round % 13, tier));
			trip_check(&trip, test_random(&seed) % 2);
		}
	}
}

/* Rows are many here, and each keeps to one kind of series, so that every model gets chosen. */
static void test_every_size_of_number_comes_back(UNUSED void **state)
{
	AUTO_CLEAR(trip) trip;
	uint64_t seed = 1;

	trip_start(&trip, PLAIN_EVENTS);
	for (size_t r = 0; r < 256; r++)
		test_samples_add_row(&trip.samples, r, "row");
	for (int tick = 0; tick < 100; tick++) {
		test_samples_tick(&trip.samples, USEC_PER_SEC);
		for (size_t r = 0; r < 256; r++) {
			uint64_t level = UINT64_MAX >> r % 64;
			uint64_t noise = test_random(&seed) & level >> r / 64 * 13;

			test_samples_count(&trip.samples, r, 0, level - noise);
			test_samples_count(&trip.samples, r, 1,
			                   (level - noise) / 3 * (tick % 7 > 0));
			test_samples_count(&trip.samples, r, 2, level / 2 + noise % 3);
		}
		trip_add(&trip, TIER_TICKS, test_samples_done(&trip.samples));
	}
	trip_check(&trip, false);
}

static void test_the_layout_comes_back_and_is_shared(UNUSED void **state)
{
	const struct layout *ours, *first = NULL;
	AUTO_CLEAR(trip) trip;

	trip_start(&trip, BREAKDOWN_EVENTS "metric.m = cs * 2\nby = process\ninterval = 50ms\n");
	ours = trip.samples.sample.layout;
	for (int i = 0; i < 2; i++) {
		AUTO_CLEAR(buffer) bytes = { 0 }, expected = { 0 }, got = { 0 };
		const struct block_head *head;

		test_samples_tick(&trip.samples, 50000);
		trip_add(&trip, TIER_TICKS, &trip.samples.sample);
		assert_ok(block_writer_take(trip.writer, true, &bytes));
		assert_ok(block_reader_open(trip.reader, bytes.data, bytes.size, &head));
		layout_save(ours, &expected);
		layout_save(head->layout, &got);
		assert_int_equal(got.size, expected.size);
		assert_memory_equal(got.data, expected.data, got.size);
		first = first ?: head->layout;
		assert_ptr_equal(head->layout, first);
	}
}

/* Of a full block of 100 rows, in bits for each row and tick. */
static double bits_for(void (*count)(struct test_samples *samples, size_t row, uint64_t random))
{
	AUTO_CLEAR(trip) trip;
	uint64_t seed = 1;
	size_t n_ticks;

	trip_start(&trip, PLAIN_EVENTS);
	for (size_t r = 0; r < 100; r++)
		test_samples_add_row(&trip.samples, r, "system.slice/some.service");
	for (n_ticks = 0; !block_writer_is_full(trip.writer); n_ticks++) {
		test_samples_tick(&trip.samples, USEC_PER_SEC);
		for (size_t r = 0; r < 100; r++)
			count(&trip.samples, r, test_random(&seed));
		trip_add(&trip, TIER_TICKS, test_samples_done(&trip.samples));
	}
	return (double)trip_check(&trip, false) * 8 / 100 / (double)n_ticks;
}

static void count_steadily(struct test_samples *samples, size_t row, UNUSED uint64_t random)
{
	test_samples_count(samples, row, 0, row * 1000003);
}

static void count_ten_bits(struct test_samples *samples, size_t row, uint64_t random)
{
	test_samples_count(samples, row, 0, (row + 1) * 1000003 + random % 1024);
}

static void count_twenty_bits_twice(struct test_samples *samples, size_t row, uint64_t random)
{
	uint64_t count = (1 << 20) + random % (1 << 20);

	test_samples_count(samples, row, 0, count);
	test_samples_count(samples, row, 1, count >> 10);
}

static void test_a_series_costs_about_its_entropy(UNUSED void **state)
{
	assert_in_range(100 * bits_for(count_steadily), 0, 15);
	assert_in_range(100 * bits_for(count_ten_bits), 1000, 1080);
	/* On its own, the second would have ten bits. */
	assert_in_range(100 * bits_for(count_twenty_bits_twice), 2000, 2500);
}

static void test_a_sample_that_does_not_follow_is_refused(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(trip) trip;
	struct sample *sample = &trip.samples.sample;

	trip_start(&trip, PLAIN_EVENTS);
	for (int change = 0; change < 5; change++) {
		test_samples_tick(&trip.samples, USEC_PER_SEC);
		trip_add(&trip, TIER_TICKS, sample);
		if (change == 0)
			test_samples_reload(&trip.samples, PLAIN_EVENTS);
		sample->seq += change == 1;
		sample->clock.offset_usec += change == 2 ? (int64_t)USEC_PER_HOUR : 0;
		sample->time_usec += change == 3 ? USEC_PER_HOUR : 0;
		test_samples_tick(&trip.samples, USEC_PER_SEC);
		assert_int_equal(block_writer_accepts(trip.writer, sample), change == 4);
		assert_int_equal(block_writer_add(trip.writer,
		                                  change == 4 ? TIER_HOURS : TIER_TICKS, sample),
		                 -EINVAL);
		assert_null(block_writer_head(trip.writer));
	}
	assert_int_equal(block_writer_take(trip.writer, false, &bytes), -ENODATA);
}

static void test_a_writer_makes_nothing_that_a_reader_refuses(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	const struct block_head *head;
	AUTO_CLEAR(trip) trip;

	trip_start(&trip, PLAIN_EVENTS);
	for (int excess = 0; excess < 2; excess++)
		for (int i = 0; i < BLOCK_SAMPLE_LIMIT + excess; i++) {
			test_samples_tick(&trip.samples, USEC_PER_SEC);
			assert_int_equal(
			        block_writer_add(trip.writer, TIER_TICKS, &trip.samples.sample),
			        i < BLOCK_SAMPLE_LIMIT ? 0 : -E2BIG);
			if (!excess && i == BLOCK_SAMPLE_LIMIT - 1)
				assert_ok(block_writer_take(trip.writer, false, &bytes));
		}
	assert_ok(block_reader_open(trip.reader, bytes.data, bytes.size, &head));
	assert_int_equal(head->range.n_samples, BLOCK_SAMPLE_LIMIT);
}

/* The writer and the reader count the load each in their own way. */
static void test_a_long_text_counts_in_every_sample(UNUSED void **state)
{
	AUTO_FREE char *text = calloc(1, (1 << 20) + 1);
	AUTO_CLEAR(buffer) bytes = { 0 };
	const struct block_head *head;
	AUTO_CLEAR(trip) trip;
	size_t n_added = 0;

	assert_non_null(text);
	memset(text, 'x', 1 << 20);
	trip_start(&trip, BREAKDOWN_EVENTS);
	test_samples_add_row(&trip.samples, 0, "row");
	for (int pass = 0; pass < 2; pass++) {
		size_t most = pass == 0 ? BLOCK_SAMPLE_LIMIT : n_added;

		for (n_added = 0; n_added < most; n_added++) {
			test_samples_tick(&trip.samples, USEC_PER_SEC);
			if (n_added == 0)
				test_samples_count_part(&trip.samples, 0, 1, text, 1);
			if (block_writer_add(trip.writer, TIER_TICKS, &trip.samples.sample) < 0)
				break;
		}
	}
	assert_in_range(n_added, 8100, BLOCK_CELL_LIMIT / ((1 << 20) / BLOCK_TEXT_BYTES_PER_CELL));
	assert_ok(block_writer_take(trip.writer, true, &bytes));
	assert_ok(block_reader_open(trip.reader, bytes.data, bytes.size, &head));
}

static void test_any_damage_is_noticed(UNUSED void **state)
{
	AUTO_CLEAR(buffer) bytes = { 0 };
	const struct block_head *head;
	const struct sample *sample;
	AUTO_CLEAR(trip) trip;
	uint64_t seed = 1;

	trip_start(&trip, BREAKDOWN_EVENTS);
	for (int i = 0; i < 6; i++)
		trip_add(&trip, TIER_TICKS, test_block_sample(&trip.samples, &seed, 3, TIER_TICKS));
	assert_ok(block_writer_take(trip.writer, false, &bytes));
	for (size_t bit = 0; bit < bytes.size * 8; bit++) {
		bytes.data[bit / 8] ^= (char)(1 << bit % 8);
		assert_int_equal(block_reader_open(trip.reader, bytes.data, bytes.size, &head),
		                 -EBADMSG);
		bytes.data[bit / 8] ^= (char)(1 << bit % 8);
	}
	assert_ok(block_reader_open(trip.reader, bytes.data, bytes.size, &head));
	buffer_add_char(&bytes, 0);
	for (size_t size = 0; size <= bytes.size; size++)
		assert_int_equal(block_reader_open(trip.reader, bytes.data, size, &head),
		                 size == bytes.size - 1 ? 0 : -EBADMSG);
	assert_int_equal(block_reader_next(trip.reader, &sample), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_samples_come_back),
		cmocka_unit_test(test_every_size_of_number_comes_back),
		cmocka_unit_test(test_the_layout_comes_back_and_is_shared),
		cmocka_unit_test(test_a_series_costs_about_its_entropy),
		cmocka_unit_test(test_a_sample_that_does_not_follow_is_refused),
		cmocka_unit_test(test_a_writer_makes_nothing_that_a_reader_refuses),
		cmocka_unit_test(test_a_long_text_counts_in_every_sample),
		cmocka_unit_test(test_any_damage_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
