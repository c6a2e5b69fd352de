/* The summaries of sets with very many rows, at once or over time. */
#include "support/test.h"

#include <sys/param.h>

#include "history/query.h"
#include "support/samples.h"
#include "support/store_bench.h"

#define KEYS "events = cs, page-faults, task-clock, cpu-migrations, major-faults"
#define N_EVENTS 5

struct crowd {
	size_t n_rows, n_ticks;
	uint64_t interval_usec;
	/* Each row lives for one tick. */
	bool brief;
	/* Or all counts are 1. */
	bool noisy;
	/* So many ticks at the start have only one row. */
	size_t n_narrow;
};

static void maintain(struct store_bench *bench, struct wall_clock clock, uint64_t now_usec)
{
	int r = 1;

	for (unsigned n_steps = 0; r > 0; n_steps++) {
		assert_true(n_steps < 1000);
		r = history_store_maintain(bench->store, clock, now_usec, &bench->error);
	}
	if (r < 0)
		fail_msg("%s", bench->error.message);
}

/* From the start of an hour, and on until the run has ended. Returns the sum of the first event. */
static uint64_t play(struct store_bench *bench, struct crowd crowd)
{
	AUTO_FREE struct value *values = calloc(crowd.n_rows * N_EVENTS, sizeof(*values));
	AUTO_FREE struct sample_row *rows = calloc(crowd.n_rows, sizeof(*rows));
	AUTO_CLEAR(test_samples) samples = { 0 };
	uint64_t seed = 1, sum = 0;
	struct sample tick;

	test_samples_start(&samples, KEYS);
	tick = (struct sample){ .layout = samples.sample.layout,
		                .time_usec = TEST_START_USEC / USEC_PER_HOUR * USEC_PER_HOUR,
		                .duration_usec = crowd.interval_usec,
		                .rows = rows,
		                .clock = { 1, TEST_START_USEC - USEC_PER_DAY } };
	store_bench_open(bench);
	while (tick.seq < crowd.n_ticks) {
		tick.n_rows = tick.seq < crowd.n_narrow ? 1 : crowd.n_rows;
		for (size_t i = 0; i < tick.n_rows * N_EVENTS; i++) {
			uint64_t delta = crowd.noisy ? test_random(&seed) >> 13 : 1;

			values[i] = (struct value){ .delta = delta,
				                    .total = delta +
				                             (crowd.brief ? 0 : values[i].total),
				                    .coverage = 1,
				                    .has_total = true };
			sum += i % N_EVENTS == 0 ? delta : 0;
		}
		for (size_t r = 0; r < crowd.n_rows; r++)
			rows[r] = (struct sample_row){
				.key = "task",
				.serial = 1 + r + (crowd.brief ? tick.seq * crowd.n_rows : 0),
				.gone = crowd.brief,
				.values = values + r * N_EVENTS,
			};
		tick.first_seq = ++tick.seq;
		tick.time_usec += crowd.interval_usec;
		if (history_store_add(bench->store, &tick, &bench->error) < 0 ||
		    history_store_commit(bench->store, &bench->error) < 0)
			fail_msg("%s", bench->error.message);
		maintain(bench, tick.clock, tick.time_usec);
	}
	maintain(bench, tick.clock, tick.time_usec + USEC_PER_HOUR);
	return sum;
}

static uint64_t sum_of_tier(struct store_bench *bench, enum tier tier)
{
	uint64_t run = history_store_find_set(bench->store, "test")->runs[0].id, sum = 0;
	AUTO(block_reader) reader = NULL;
	AUTO_CLEAR(buffer) block = { 0 };
	const struct block_head *head;
	const struct sample *sample;

	assert_ok(block_reader_new(&reader));
	for (uint64_t seq = 0;
	     history_store_read(bench->store, "test", run, tier, seq, 0, &block, NULL) > 0;
	     seq = head->range.last_seq + 1) {
		assert_ok(block_reader_open(reader, block.data, block.size, &head));
		while (block_reader_next(reader, &sample) > 0)
			for (size_t r = 0; r < sample->n_rows; r++)
				sum += sample->rows[r].values[0].delta;
	}
	return sum;
}

/* Asks for all in one step. Returns how many rows it got, and the most in one sample. */
static size_t count_queried_rows(struct store_bench *bench, bool summaries, size_t *most)
{
	static const char mark[] = "\"gone\":true";
	const struct history_request request = { "test", 0, UINT64_MAX, 365 * USEC_PER_DAY,
		                                 summaries };
	json_auto_t *set = json_object();
	AUTO(history_query) query = NULL;
	size_t n_all = 0;
	int r;

	*most = 0;
	assert_ok(history_query_new(&request, set, 16 * MIB, &query));
	do {
		AUTO_CLEAR(buffer) out = { 0 };
		size_t count = 0;

		r = history_query_next(query, bench->store, &out, NULL);
		for (size_t i = 0; i + strlen(mark) <= out.size; i++)
			count += out.data[i + 1] == 'g' &&
			         memcmp(out.data + i, mark, strlen(mark)) == 0;
		n_all += count;
		*most = MAX(*most, count);
	} while (r > 0);
	assert_ok(r);
	return n_all;
}

static void test_a_query_over_brief_rows_ends_its_steps_early(void **state)
{
	struct store_bench *bench = *state;
	size_t most;

	/* Each hour's summary has one tick. */
	play(bench, (struct crowd){ 1000, 5, USEC_PER_HOUR, .brief = true });
	for (int summaries = 0; summaries < 2; summaries++) {
		assert_int_equal(count_queried_rows(bench, summaries, &most), 5000);
		assert_int_equal(most, 20000 / N_EVENTS);
	}
}

static void test_an_hour_of_brief_rows_is_summarised_in_full(void **state)
{
	struct store_bench *bench = *state;
	uint64_t sum = play(bench, (struct crowd){ 4000, 20, 3 * USEC_PER_MINUTE, .brief = true });

	assert_int_equal(sum_of_tier(bench, TIER_HOURS), sum);
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void test_so_it_is_in_a_small_folder(void **state)
{
	struct store_bench *bench = *state;
	uint64_t sum;

	bench->max_bytes = 2 * MIB;
	bench->measuring = true;
	sum = play(bench, (struct crowd){ 130, 60, USEC_PER_MINUTE, .brief = true, .noisy = true });
	assert_int_equal(sum_of_tier(bench, TIER_HOURS), sum);
	assert_in_range(bench->peak_bytes, MIB, 2 * MIB);
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void test_so_is_a_minute_that_is_far_wider_than_those_before(void **state)
{
	struct store_bench *bench = *state;
	uint64_t sum;

	bench->max_bytes = MIB;
	sum = play(bench, (struct crowd){ 500, 4, USEC_PER_MINUTE, .n_narrow = 2 });
	assert_int_equal(sum_of_tier(bench, TIER_MINUTES), sum);
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void assert_told_once(struct store_bench *bench, const char *advice)
{
	const char *notices = buffer_string(&bench->notices);

	assert_contains(notices, "set test");
	assert_contains(notices, advice);
	assert_string_equal(strchr(notices, '\n'), "\n");
}

static void test_a_summary_too_large_for_a_block_is_left_out(void **state)
{
	struct store_bench *bench = *state;
	uint64_t sum = play(bench, (struct crowd){ 76000, 1, USEC_PER_MINUTE });

	assert_int_equal(sum_of_tier(bench, TIER_TICKS), sum);
	assert_told_once(bench, "lower max-rows");
}

static void test_a_summary_too_large_for_the_max_is_left_out(void **state)
{
	struct store_bench *bench = *state;

	bench->max_bytes = MIB;
	play(bench, (struct crowd){ 2400, 12, 20 * USEC_PER_SEC, .noisy = true });
	assert_int_equal(store_bench_last_seq(bench, "test", "epoch"), 12);
	assert_true(sum_of_tier(bench, TIER_TICKS) > 0);
	assert_told_once(bench, "raise store-max");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_bench_test(test_an_hour_of_brief_rows_is_summarised_in_full),
		store_bench_test(test_a_query_over_brief_rows_ends_its_steps_early),
		store_bench_test(test_so_it_is_in_a_small_folder),
		store_bench_test(test_so_is_a_minute_that_is_far_wider_than_those_before),
		store_bench_test(test_a_summary_too_large_for_a_block_is_left_out),
		store_bench_test(test_a_summary_too_large_for_the_max_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
