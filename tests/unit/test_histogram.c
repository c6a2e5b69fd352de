/* The functions of a histogram, in metrics and alerts. */
#include <math.h>

#include "base/clock.h"
#include "set/alerts.h"
#include "set/histogram.h"
#include "support/samples.h"
#include "support/test.h"

static double metric(const struct sample *sample, const char *name)
{
	for (size_t i = 0; i < sample->layout->n_metrics; i++)
		if (strcmp(sample->layout->metrics[i].name, name) == 0)
			return sample->rows[0].metrics[i];
	abort();
}

static void test_metrics_are_of_the_interval_and_scaled(UNUSED void **state)
{
	static const char *const absent[] = { "mean", "p99", "p999", "least", "most" };
	AUTO_CLEAR(test_samples) samples = { 0 };
	const struct sample *sample = &samples.sample;

	test_samples_start(
	        &samples, BREAKDOWN_EVENTS
	        "metric.count = count(time)\nmetric.mean = mean(time)\n"
	        "metric.p99 = p99(time)\nmetric.p999 = p999(time)\n"
	        "metric.least = min(time)\nmetric.most = max(time)\nmetric.again = count * p99");
	test_samples_add_row(&samples, 0, "all");
	test_samples_count_bucket(&samples, 0, 3, 8, 1000);
	test_samples_count_bucket(&samples, 0, 3, 1 << 30, 1000);

	test_samples_tick(&samples, USEC_PER_SEC);
	test_samples_count(&samples, 0, 3, 200000);
	test_samples_count_bucket(&samples, 0, 3, 1024, 99);
	test_samples_count_bucket(&samples, 0, 3, 114688, 1);
	test_samples_done(&samples);
	assert_true(metric(sample, "count") == 100 &&
	            metric(sample, "mean") == 200000 * 1e-9 / 100);
	assert_true(metric(sample, "least") == 1024 * 1e-9 && metric(sample, "p99") == 1024 * 1e-9);
	assert_true(metric(sample, "most") == 114688 * 1e-9 &&
	            metric(sample, "p999") == 114688 * 1e-9);
	assert_true(metric(sample, "again") == 100 * (1024 * 1e-9));

	test_samples_tick(&samples, USEC_PER_SEC);
	assert_true(metric(test_samples_done(&samples), "count") == 0);
	for (size_t i = 0; i < ARRAY_SIZE(absent); i++)
		assert_true(isnan(metric(sample, absent[i])));

	sample->rows[0].values[3].reason = REASON_DISABLED;
	assert_true(isnan(metric(test_samples_done(&samples), "count")));
}

static void test_percentiles_agree_with_a_sorted_list(UNUSED void **state)
{
	for (uint64_t round = 0; round < 200; round++) {
		AUTO_CLEAR(breakdown) breakdown = { 0 };
		uint64_t seed = round, sorted[200], count = 0;

		for (uint64_t bound = 0; bound < 40; bound++) {
			uint64_t delta = round == 0 ? 5 : test_random(&seed) % 3 + (bound == 20);

			breakdown_get_bucket(&breakdown, bound)->delta = delta;
			while (delta-- > 0)
				sorted[count++] = bound;
		}
		for (unsigned permille = 0; permille <= 1000; permille += 5) {
			size_t rank = 1;

			while (rank * 1000 < count * permille)
				rank++;
			assert_true(histogram_percentile(&breakdown, permille * 1000) ==
			            (double)sorted[rank - 1]);
		}
	}
}

static void test_huge_counts_keep_their_rank(UNUSED void **state)
{
	struct subtotal buckets[] = { { .bound = 1, INT64_MAX - 1 }, { .bound = 2, 1 } };
	struct breakdown breakdown = { .buckets = buckets, .n_buckets = 2 };

	assert_true(histogram_percentile(&breakdown, EXPR_WHOLE_SHARE - 1) == 1);
	assert_true(histogram_percentile(&breakdown, EXPR_WHOLE_SHARE) == 2);
}

static void note_alert(void *userdata, const struct alert *alert)
{
	buffer_printf(userdata, "%c%s", alert->firing ? '+' : '-', alert->rule->name);
}

static void test_alerts(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) log = { 0 };
	struct alerts *alerts = NULL;

	test_samples_start(
	        &samples, BREAKDOWN_EVENTS
	        "metric.n = count(wait)\nalert.slow = p99(wait) > 0.001\n"
	        "alert.idle = count(wait) < 1\nalert.also = n < 1\nalert.fast = max(wait) < 1e-6");
	assert_ok(alerts_new(samples.config, NULL, &alerts));
	test_samples_add_row(&samples, 0, "all");
	for (unsigned tick = 0; tick < 4; tick++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		if (tick == 0)
			samples.sample.rows[0].values[0] =
			        (struct value){ .reason = REASON_UNMATCHED };
		if (tick % 2 == 1)
			test_samples_count_bucket(&samples, 0, 0, tick == 1 ? 1 << 20 : 1 << 19, 1);
		alerts_judge(alerts, test_samples_done(&samples), note_alert, &log);
		buffer_add_char(&log, ' ');
	}
	alerts_free(alerts);
	assert_string_equal(buffer_string(&log),
	                    "+idle+also +slow-idle-also +idle+also -slow-idle-also ");
}

static void test_a_mistake_has_its_file_and_line(UNUSED void **state)
{
	static const char text[] = "[set s]\nevents = cpu-wait\nmetric.m = cpu-wait\n"
	                           "metric.a = p99(cpu-wait)\nalert.b = count(m) > 1\n";
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;
	AUTO(config) config = NULL;

	assert_ok(event_catalog_new(NULL, &catalog));
	assert_true(config_parse("t.conf", text, strlen(text), catalog, &config, &problems) < 0);
	assert_int_equal(problems.count, 2);
	assert_string_equal(problems.problems[0].file, "t.conf");
	assert_int_equal(problems.problems[0].line, 4);
	assert_contains(problems.problems[0].message, "\"cpu-wait\" has none; add the term hist");
	assert_int_equal(problems.problems[1].line, 5);
	assert_contains(problems.problems[1].message, "\"m\" is a metric");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_metrics_are_of_the_interval_and_scaled),
		cmocka_unit_test(test_percentiles_agree_with_a_sorted_list),
		cmocka_unit_test(test_huge_counts_keep_their_rank),
		cmocka_unit_test(test_alerts),
		cmocka_unit_test(test_a_mistake_has_its_file_and_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
