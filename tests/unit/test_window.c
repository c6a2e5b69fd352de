/* Sliding windows against a model that keeps every tick, and adds them up afresh each time. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "set/window.h"
#include "support/samples.h"
#include "support/test.h"

#define TICK_USEC (100 * USEC_PER_MSEC)
#define N_TICKS 400
#define N_ROWS 4
#define N_BUCKETS 12

/* The first rule needs all that the others do, so its window serves them all. */
#define KEYS                                                                                       \
	"interval = 100ms\nevents = cs, page-faults\nevent.wait = cpu-wait/hist/\n"                \
	"metric.slow = p90(wait)\nmetric.slower = 2 * slow\n"                                      \
	"alert.all = cs + slower > 0 over %" PRIu64 "us\nalert.length = seconds > 0\n"             \
	"alert.sum = cs > 0\nalert.count = count(wait) > 0\nalert.tail = slower > 0\n"

enum {
	RULE_LENGTH = 1,
	RULE_SUM,
	RULE_COUNT,
	RULE_TAIL,
};

struct tick {
	uint64_t usec, count, buckets[N_BUCKETS];
	bool whole;
};

/* The ticks that a row's window took in, and before those the ticks in which it was not there. */
struct model_row {
	struct tick ticks[N_TICKS];
	size_t n_ticks;
	bool took_last, was_whole;
};

struct bench {
	struct test_samples samples;
	struct window *window;
	struct model_row rows[N_ROWS], absent;
	uint64_t seed, over_usec;
	size_t n_judged;
};

static void bench_clear(struct bench *bench)
{
	window_free(bench->window);
	test_samples_clear(&bench->samples);
}

static void start(struct bench *bench, uint64_t over_usec)
{
	AUTO_CLEAR(buffer) keys = { 0 };

	buffer_printf(&keys, KEYS, over_usec);
	bench->over_usec = over_usec;
	test_samples_start(&bench->samples, buffer_string(&keys));
	assert_ok(window_new(bench->samples.config, bench->samples.config->alerts, &bench->window));
}

static void restart(struct bench *bench)
{
	AUTO_CLEAR(buffer) saved = { 0 };

	window_save(bench->window, &saved);
	window_free(bench->window);
	assert_ok(window_new(bench->samples.config, bench->samples.config->alerts, &bench->window));
	assert_ok(window_load(bench->window, &(struct snapshot){ saved.data, saved.size }));
}

static void stir_row(struct bench *bench, size_t index, uint64_t usec)
{
	struct sample_row *row = &bench->samples.sample.rows[index];
	struct model_row *model = &bench->rows[index];
	struct tick tick = { .usec = usec };

	row->cut_short = model->was_whole && test_below(&bench->seed, 40) == 0;
	model->took_last = !row->cut_short;
	if (test_below(&bench->seed, 60) == 0) {
		test_samples_remove_row(&bench->samples, index);
		row = test_samples_add_row(&bench->samples, index, "row");
		row->cut_short = true;
		*model = bench->absent;
		model->took_last = true;
	}
	if (test_below(&bench->seed, 3) == 0) {
		tick.count = test_below(&bench->seed, 1000000);
		test_samples_count(&bench->samples, index, 0, tick.count);
	}
	while (test_below(&bench->seed, 3) == 0) {
		uint64_t bucket = test_below(&bench->seed, N_BUCKETS),
		         count = 1 + test_below(&bench->seed, 50);

		tick.buckets[bucket] += count;
		test_samples_count_bucket(&bench->samples, index, 2, 1024U << bucket, count);
	}
	/* The rule has no need of page-faults. */
	if (test_below(&bench->seed, 10) == 0) {
		size_t event = test_below(&bench->seed, 3);

		row->values[event].reason = REASON_UNSCHEDULED;
		model->took_last &= event == 1;
	}
	tick.whole = !row->cut_short;
	if (model->took_last) {
		model->ticks[model->n_ticks++] = tick;
		model->was_whole = tick.whole;
	}
}

static double ask(struct bench *bench, size_t index, size_t rule)
{
	const struct sample *sample = &bench->samples.sample;
	struct window_value value;

	assert_true(window_evaluate(bench->window, sample, &sample->rows[index],
	                            bench->samples.config->alerts[rule].expr, &value));
	return value.value;
}

static void check_buckets(struct bench *bench, size_t index, const struct tick *sum)
{
	uint64_t count = 0, seen = 0;
	size_t bucket = 0;

	for (size_t i = 0; i < N_BUCKETS; i++)
		count += sum->buckets[i];
	assert_int_equal(ask(bench, index, RULE_COUNT), count);
	if (count == 0) {
		assert_true(isnan(ask(bench, index, RULE_TAIL)));
		return;
	}
	while ((seen += sum->buckets[bucket]) * 10 < count * 9)
		bucket++;
	assert_int_equal(llround(ask(bench, index, RULE_TAIL) * 1e9), 2048U << bucket);
}

static void check_row(struct bench *bench, size_t index)
{
	uint64_t full = bench->over_usec - MIN(bench->over_usec, TICK_USEC) / 10, kept = 0, length;
	const struct sample *sample = &bench->samples.sample;
	const struct model_row *model = &bench->rows[index];
	struct tick sum = { .whole = true };
	size_t first = model->n_ticks, n_spare = 0;
	struct window_value value;

	for (size_t i = 0; i < model->n_ticks; i++)
		kept += model->ticks[i].usec;
	assert_int_equal(window_evaluate(bench->window, sample, &sample->rows[index],
	                                 bench->samples.config->alerts[RULE_LENGTH].expr, &value),
	                 model->took_last);
	if (!model->took_last)
		return;
	assert_int_equal(value.filling, kept < full);
	if (value.filling)
		return;

	/* Whatever length it states, it is that of the latest ticks, and holds just their counts.
	 */
	length = (uint64_t)llround(value.value * USEC_PER_SEC);
	while (sum.usec < length && first > 0) {
		const struct tick *tick = &model->ticks[--first];

		n_spare += sum.usec >= full;
		sum.usec += tick->usec;
		sum.count += tick->count;
		sum.whole &= tick->whole;
		for (size_t i = 0; i < N_BUCKETS; i++)
			sum.buckets[i] += tick->buckets[i];
	}
	assert_int_equal(sum.usec, length);
	assert_int_equal(ask(bench, index, RULE_SUM), sum.count);
	assert_int_equal(value.partly_absent, !sum.whole);
	check_buckets(bench, index, &sum);

	/* It has more ticks than it needs only if they are short, and then less than a step. */
	assert_true(length >= full);
	if (bench->over_usec <= 30 * TICK_USEC)
		assert_int_equal(n_spare, 0);
	for (kept = 0; n_spare > 0; n_spare--)
		kept += model->ticks[first++].usec;
	assert_true(kept <= bench->over_usec / 30);
	bench->n_judged++;
}

static void play(struct bench *bench)
{
	for (size_t i = 0; i < N_ROWS; i++)
		test_samples_add_row(&bench->samples, i, "row");
	for (size_t n = 0; n < N_TICKS; n++) {
		uint64_t usec = TICK_USEC - 500 + test_below(&bench->seed, 1000);

		/* The daemon was stopped, or late. */
		usec *= test_below(&bench->seed, 50) == 0 ? 2 + test_below(&bench->seed, 30) : 1;
		test_samples_tick(&bench->samples, usec);
		for (size_t i = 0; i < N_ROWS; i++)
			stir_row(bench, i, usec);
		bench->absent.ticks[bench->absent.n_ticks++] = (struct tick){ usec };
		window_add(bench->window, test_samples_done(&bench->samples));
		for (size_t i = 0; i < N_ROWS; i++)
			check_row(bench, i);
		if (test_below(&bench->seed, 10) == 0)
			restart(bench);
	}
}

static void test_sums_are_those_of_the_latest_ticks(UNUSED void **state)
{
	static const uint64_t lengths_msec[] = { 1, 100, 250, 2000, 3000, 3200, 10000, 30000 };

	for (uint64_t seed = 0; seed < 5 * ARRAY_SIZE(lengths_msec); seed++) {
		AUTO_CLEAR(bench) bench = { .seed = seed };

		start(&bench, lengths_msec[seed % ARRAY_SIZE(lengths_msec)] * USEC_PER_MSEC);
		play(&bench);
		assert_true(bench.n_judged > N_TICKS / 2);
	}
}

static void test_damaged_state_is_refused_or_harmless(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { .seed = 1 };
	AUTO_CLEAR(buffer) saved = { 0 };
	size_t n_refused = 0;

	start(&bench, 2 * USEC_PER_SEC);
	play(&bench);
	window_save(bench.window, &saved);
	for (size_t i = 0; i < 2 * saved.size; i++) {
		bool cut = i < saved.size;
		size_t at = cut ? i : i - saved.size;
		int r;

		window_reset(bench.window);
		saved.data[at] ^= cut ? 0 : 0x41;
		r = window_load(bench.window, &(struct snapshot){ saved.data, MIN(i, saved.size) });
		saved.data[at] ^= cut ? 0 : 0x41;
		assert_true(r == 0 || r == -EBADMSG);
		n_refused += r < 0;
		if (r == 0)
			window_add(bench.window, &bench.samples.sample);
	}
	/* Only a cut between two rows goes unnoticed. */
	assert_true(n_refused >= saved.size - N_ROWS);
}

static void test_a_steady_tick_allocates_nothing(UNUSED void **state)
{
	size_t n_allocations = 0;
	AUTO_CLEAR(bench) bench = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };

	start(&bench, 10 * USEC_PER_SEC);
	test_samples_add_row(&bench.samples, 0, "row");
	assert_non_null(buffer_reserve(&saved, 1 << 16));
	for (unsigned n = 0; n < N_TICKS; n++) {
		test_samples_tick(&bench.samples, TICK_USEC);
		test_samples_count_bucket(&bench.samples, 0, 2, 1024U << n % N_BUCKETS, n + 1);
		window_add(bench.window, test_samples_done(&bench.samples));
		buffer_reset(&saved);
		window_save(bench.window, &saved);
		if (n > 100)
			assert_true(ask(&bench, 0, RULE_TAIL) > 0);
		if (n == N_BUCKETS)
			n_allocations = test_count_allocations();
	}
	assert_int_equal(test_count_allocations(), n_allocations);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sums_are_those_of_the_latest_ticks),
		cmocka_unit_test(test_damaged_state_is_refused_or_harmless),
		cmocka_unit_test(test_a_steady_tick_allocates_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
