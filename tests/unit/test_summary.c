#include <math.h>

#include "base/clock.h"
#include "client/sample.h"
#include "set/merge.h"
#include "set/sample_json.h"
#include "support/samples.h"
#include "support/test.h"

#define KEYS BREAKDOWN_EVENTS "metric.rate = cs / seconds\nmetric.slow = p99(time)\n"

enum {
	CS = 2,
	TIME = 3
};

static struct merge *new_summary(void)
{
	struct merge *merge = NULL;

	assert_ok(merge_new_summary(&merge));
	return merge;
}

/* As a client gets it. */
struct received {
	json_t *json;
	struct counterd_sample sample;
};

static void received_clear(struct received *received)
{
	client_sample_clear(&received->sample);
	json_decref(received->json);
}

static void receive(struct received *received, const struct sample *sample)
{
	AUTO_CLEAR(sample_encoder) encoder = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };

	sample_encode(&encoder, sample, SIZE_MAX, &text);
	received->json = json_loads(buffer_string(&text), JSON_REJECT_DUPLICATES, NULL);
	assert_ok(client_sample_parse(&received->sample, received->json));
}

static void test_a_burst_keeps_its_height_and_its_time(UNUSED void **state)
{
	const uint64_t tick = 50 * USEC_PER_MSEC;
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(received) got = { 0 };
	AUTO(merge) merge = new_summary();
	const struct counterd_row *steady, *brief;
	uint64_t delta, duration, time;
	bool estimated;
	double value;

	test_samples_start(&samples, KEYS "interval = 50ms");
	test_samples_add_row(&samples, 0, "steady");
	for (uint64_t i = 1; i <= 100; i++) {
		/* The last tick counts most, but is so late that its rate is not the highest. */
		test_samples_tick(&samples, i == 100 ? 10 * tick : tick);
		test_samples_count(&samples, 0, CS, i == 30 || i == 60 ? 500 : i == 100 ? 900 : 1);
		test_samples_count_bucket(&samples, 0, TIME, i == 70 || i == 80 ? 1024 : 8, 1);
		if (i == 41)
			test_samples_add_row(&samples, 1, "brief");
		if (i == 42)
			samples.sample.rows[1].values[CS].reason = REASON_PAUSED;
		if (i == 45) {
			test_samples_count(&samples, 1, CS, 7);
			samples.sample.rows[1].values[CS].coverage = 0.5F;
			samples.sample.rows[1].gone = true;
		}
		samples.sample.clock_step_usec = -5;
		assert_ok(merge_add(merge, test_samples_done(&samples)));
	}
	receive(&got, merge_take(merge));
	assert_true(counterd_sample_summary(&got.sample));
	assert_true(counterd_sample_clock_step_usec(&got.sample) == -5);

	steady = counterd_sample_row(&got.sample, 0);
	assert_ok(counterd_row_peak(steady, "cs", &delta, &duration, &time, &estimated));
	assert_true(delta == 500 && duration == tick && !estimated);
	assert_int_equal(time, TEST_START_USEC + 30 * tick);
	assert_ok(counterd_row_metric_peak(steady, "rate", &value, &time, &estimated));
	assert_true(value == 10000 && time == TEST_START_USEC + 30 * tick && !estimated);
	assert_int_equal(counterd_row_largest_time_usec(steady, "time"),
	                 TEST_START_USEC + 70 * tick);
	assert_int_equal(counterd_row_largest_time_usec(steady, "cs"), 0);
	assert_int_equal(counterd_row_since_usec(steady), TEST_START_USEC);
	assert_int_equal(counterd_row_counted_usec(steady, "cs"), 109 * tick);

	brief = counterd_sample_row(&got.sample, 1);
	assert_int_equal(counterd_row_since_usec(brief), TEST_START_USEC + 40 * tick);
	assert_int_equal(counterd_row_until_usec(brief), TEST_START_USEC + 45 * tick);
	assert_int_equal(counterd_row_counted_usec(brief, "cs"), 4 * tick);
	assert_ok(counterd_row_peak(brief, "cs", &delta, &duration, &time, &estimated));
	assert_true(delta == 7 && estimated);
	assert_int_equal(counterd_row_metric_peak(brief, "slow", &value, &time, &estimated),
	                 -ENODATA);
	assert_int_equal(counterd_row_peak(brief, "no", &delta, &duration, &time, &estimated),
	                 -ENOENT);
}

static void test_a_tick_is_its_own_peak(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(received) got = { 0 };
	const struct counterd_row *row;
	uint64_t delta, duration, time;
	bool estimated;
	double value;

	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "all");
	test_samples_tick(&samples, USEC_PER_SEC);
	test_samples_count(&samples, 0, CS, 9);
	samples.sample.rows[0].values[CS].incomplete = true;
	receive(&got, test_samples_done(&samples));
	row = counterd_sample_row(&got.sample, 0);
	assert_false(counterd_sample_summary(&got.sample));
	assert_ok(counterd_row_peak(row, "cs", &delta, &duration, &time, &estimated));
	assert_true(delta == 9 && duration == USEC_PER_SEC && estimated);
	assert_int_equal(time, TEST_START_USEC + USEC_PER_SEC);
	assert_ok(counterd_row_metric_peak(row, "rate", &value, &time, &estimated));
	assert_true(value == 9 && estimated);
}

static void test_metrics_are_those_of_a_mean_tick(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_summary();
	const struct sample *summary;

	test_samples_start(&samples, BREAKDOWN_EVENTS "metric.rate = cs / seconds\n"
	                                              "metric.share = count(time) / cs * 5\n"
	                                              "metric.mean = mean(time)\n");
	for (int i = 0; i < 60; i++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		if (i == 48)
			test_samples_add_row(&samples, 0, "brief");
		if (i >= 48 && i % 3 == 0)
			test_samples_count(&samples, 0, CS, 30);
		else if (i >= 48)
			samples.sample.rows->values[CS].reason = REASON_UNSCHEDULED;
		if (i >= 48) {
			test_samples_count(&samples, 0, TIME, 15);
			test_samples_count_bucket(&samples, 0, TIME, 5, 3);
		}
		assert_ok(merge_add(merge, test_samples_done(&samples)));
	}
	summary = merge_take(merge);
	assert_true(summary->rows->metrics[0] == 30 && summary->rows->metrics[1] == 0.5);
	assert_true(fabs(summary->rows->metrics[2] - 5e-9) < 1e-20);
}

/* A coverage is a float, and is rounded once more at each level. */
static void assert_same_but_for_rounding(const struct sample *one, const struct sample *other)
{
	AUTO_CLEAR(received) a = { 0 };
	AUTO_CLEAR(received) b = { 0 };

	assert_int_equal(one->n_rows, other->n_rows);
	for (size_t r = 0; r < sample_n_entries(one); r++) {
		for (size_t i = 0; i < one->layout->n_events; i++) {
			struct value *value = &one->rows[r].values[i];
			float coverage = other->rows[r].values[i].coverage;

			if (value->reason)
				continue;
			assert_true(fabsf(value->coverage - coverage) < 1e-5F);
			assert_int_equal(value->coverage < 1, coverage < 1);
			value->coverage = coverage;
		}
	}
	receive(&a, one);
	receive(&b, other);
	assert_true(json_equal(a.json, b.json));
}

static void test_summaries_merge_as_their_ticks_do(UNUSED void **state)
{
	for (uint64_t round = 1; round <= 40; round++) {
		AUTO_CLEAR(test_samples) samples = { 0 };
		AUTO(merge) direct = new_summary();
		AUTO(merge) inner = new_summary();
		AUTO(merge) outer = new_summary();
		uint64_t seed = round;

		test_samples_start(&samples, KEYS);
		for (int i = 0; i < 100; i++) {
			const struct sample *tick = test_samples_random(&samples, &seed, 6);
			bool ends = !merge_accepts(direct, tick);

			if (merge_count(inner) > 0 && (ends || test_random(&seed) % 7 == 0))
				assert_ok(merge_add(outer, merge_take(inner)));
			if (ends)
				assert_same_but_for_rounding(merge_take(direct), merge_take(outer));
			assert_ok(merge_add(direct, tick));
			assert_ok(merge_add(inner, tick));
		}
		assert_ok(merge_add(outer, merge_take(inner)));
		assert_same_but_for_rounding(merge_take(direct), merge_take(outer));
	}
}

static void test_a_summary_ends_at_a_clock_step_or_a_suspend(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_summary();
	struct sample next;

	test_samples_start(&samples, KEYS);
	test_samples_tick(&samples, USEC_PER_SEC);
	assert_ok(merge_add(merge, test_samples_done(&samples)));
	test_samples_tick(&samples, USEC_PER_SEC);
	next = *test_samples_done(&samples);
	assert_true(merge_accepts(merge, &next));
	next.clock.offset_usec -= (int64_t)USEC_PER_SEC;
	assert_false(merge_accepts(merge, &next));
	next = samples.sample;
	next.time_usec += USEC_PER_MINUTE;
	assert_false(merge_accepts(merge, &next));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_burst_keeps_its_height_and_its_time),
		cmocka_unit_test(test_a_tick_is_its_own_peak),
		cmocka_unit_test(test_metrics_are_those_of_a_mean_tick),
		cmocka_unit_test(test_summaries_merge_as_their_ticks_do),
		cmocka_unit_test(test_a_summary_ends_at_a_clock_step_or_a_suspend),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
