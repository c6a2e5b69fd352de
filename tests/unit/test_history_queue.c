/* A history as the queue to the disk: what it holds, and the copies that are made of that. */
#include "support/history_bench.h"
#include "support/test.h"

struct seen {
	const struct bench *bench;
	struct history_reader *reader;
	uint64_t next_seq;
};

static int check_sample(void *userdata, const struct sample *sample)
{
	struct seen *seen = userdata;
	const struct sample *original;

	assert_int_equal(sample->seq, seen->next_seq++);
	assert_int_equal(test_sample_digest(sample), seen->bench->digests[sample->seq % DIGESTS]);
	assert_ok(history_read(seen->reader, seen->bench->history, sample->seq, &original));
	assert_memory_equal(&sample->clock, &original->clock, sizeof(sample->clock));
	return 0;
}

static void test_samples_wait_beyond_history_until_released(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, 0, MIB);
	uint64_t seed = 1;

	history_hold(bench->history, USEC_PER_DAY);
	bench_add_random(bench, &seed, 900, 8);
	for (uint64_t stored = 0; stored < 900; stored += 37) {
		history_release(bench->history, stored);
		bench_replace(bench,
		              history_taken_over(bench->history, 0, stored % 2 ? MIB : 2 * MIB));
		assert_int_equal(history_disk_keep_usec(bench->history), USEC_PER_DAY);
		assert_int_equal(history_first_unstored(bench->history), stored + 1);
		assert_int_equal(assert_intact(bench, bench->history), 900 - stored);
	}
	history_release(bench->history, 900);
	assert_int_equal(history_first_unstored(bench->history), 0);
	assert_int_equal(assert_intact(bench, bench->history), 1);

	bench_add_random(bench, &seed, 100, 8);
	history_hold(bench->history, 0);
	assert_int_equal(history_first_unstored(bench->history), 0);
	assert_int_equal(assert_intact(bench, bench->history), 1);
}

static void test_holding_begins_with_all_that_is_there(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, USEC_PER_MINUTE, MIB);
	uint64_t seed = 2, oldest;

	bench_add_random(bench, &seed, 200, 8);
	oldest = history_oldest_seq(bench->history);
	history_hold(bench->history, USEC_PER_DAY);
	bench_add_random(bench, &seed, 200, 8);
	assert_int_equal(history_first_unstored(bench->history), oldest);
	history_release(bench->history, 400);
	assert_in_range(assert_intact(bench, bench->history), 60, 61);
}

static void test_a_ring_says_that_it_is_filling_well_before_it_loses_any(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, 0, 16 * KIB);
	uint64_t seed = 3, n_calm = 0, n_warned = 0;

	history_hold(bench->history, USEC_PER_DAY);
	do {
		bench_add_random(bench, &seed, 1, 8);
		*(history_is_filling(bench->history, 1) ? &n_warned : &n_calm) += 1;
	} while (history_first_unstored(bench->history) == 1);
	assert_in_range(n_calm, 10, n_warned / 2);
}

static void test_copies_have_each_sample_once_and_are_bounded(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 16 * MIB);
	AUTO(history_reader) reader = NULL;
	struct seen seen = { bench, .next_seq = 17 };
	uint64_t seed = 4, n_copies = 0;

	assert_ok(history_reader_new(&reader));
	seen.reader = reader;
	for (int i = 0; i < 10; i++) {
		bench_add_random(bench, &seed, 600, 8);
		bench->samples.sample.time_usec -= USEC_PER_HOUR;
		bench->samples.sample.clock.offset_usec -= USEC_PER_HOUR;
	}
	for (; seen.next_seq <= 6000; n_copies++) {
		AUTO_CLEAR(history_excerpt) excerpt = { 0 };

		assert_ok(history_copy(bench->history, seen.next_seq, 32 * KIB, &excerpt));
		assert_true(excerpt.blocks.size < 64 * KIB);
		assert_ok(history_excerpt_read(&excerpt, check_sample, &seen));
		assert_int_equal(seen.next_seq, excerpt.last_seq + 1);
	}
	assert_true(n_copies > 3);
	assert_int_equal(history_copy(bench->history, 6001, MIB, NULL), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_samples_wait_beyond_history_until_released),
		cmocka_unit_test(test_holding_begins_with_all_that_is_there),
		cmocka_unit_test(test_a_ring_says_that_it_is_filling_well_before_it_loses_any),
		cmocka_unit_test(test_copies_have_each_sample_once_and_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
