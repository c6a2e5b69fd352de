#include <math.h>

#include "base/clock.h"
#include "set/alerts.h"
#include "support/samples.h"
#include "support/test.h"

#define EVENTS "events = page-faults, cs\n"
#define STORM "alert.storm = page-faults / seconds > 100\n"
#define LONG_STORM "alert.storm = page-faults / seconds > 100 for 3s\n"

struct bench {
	struct test_samples samples;
	struct set_config *config;
	struct alerts *alerts;
	/* Such as "+storm:a=200 -storm:b=nan ". */
	struct buffer heard;
};

static void bench_clear(struct bench *bench)
{
	alerts_free(bench->alerts);
	set_config_unref(bench->config);
	test_samples_clear(&bench->samples);
	buffer_clear(&bench->heard);
}

/* With the rows "a" and "b". */
static void start(struct bench *bench, const char *keys)
{
	test_samples_start(&bench->samples, keys);
	test_samples_add_row(&bench->samples, 0, "a");
	test_samples_add_row(&bench->samples, 1, "b");
	bench->config = set_config_ref(bench->samples.config);
	assert_ok(alerts_new(bench->config, NULL, &bench->alerts));
}

static void reload(struct bench *bench, const char *keys)
{
	AUTO_CLEAR(buffer) saved = { 0 };
	struct snapshot in;

	alerts_save(bench->alerts, &saved);
	alerts_free(bench->alerts);
	set_config_unref(bench->config);
	bench->config = test_set_config(keys);
	in = (struct snapshot){ saved.data, saved.size };
	assert_ok(alerts_new(bench->config, &in, &bench->alerts));
	assert_int_equal(in.size, 0);
}

static void hear(void *userdata, const struct alert *alert)
{
	assert_string_equal(alert->set, "test");
	buffer_printf(userdata, "%c%s:%s=%g ", alert->firing ? '+' : '-', alert->rule->name,
	              alert->key, alert->value);
}

static const char *judge(struct bench *bench)
{
	buffer_reset(&bench->heard);
	alerts_judge(bench->alerts, test_samples_done(&bench->samples), hear, &bench->heard);
	return buffer_string(&bench->heard);
}

/* A second with that many page faults in the first two rows; negative is unmeasured. */
static void fill(struct bench *bench, int a, int b)
{
	test_samples_tick(&bench->samples, USEC_PER_SEC);
	for (size_t row = 0; row < 2 && row < bench->samples.sample.n_rows; row++)
		if ((row ? b : a) < 0)
			bench->samples.sample.rows[row].values[0].reason = REASON_UNSCHEDULED;
		else
			test_samples_count(&bench->samples, row, 0, (uint64_t)(row ? b : a));
}

static const char *tick(struct bench *bench, int a, int b)
{
	fill(bench, a, b);
	return judge(bench);
}

static const char *firing(struct bench *bench)
{
	buffer_reset(&bench->heard);
	alerts_for_each_firing(bench->alerts, hear, &bench->heard);
	return buffer_string(&bench->heard);
}

static void test_each_row_is_judged_for_itself(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM "metric.twice = 2 * page-faults\nalert.quiet = twice < 2");
	assert_string_equal(tick(&bench, 100, 1), "");
	assert_string_equal(tick(&bench, 101, 0), "+storm:a=101 +quiet:b=0 ");
	assert_string_equal(tick(&bench, 500, 0), "");
	assert_string_equal(firing(&bench), "+storm:a=500 +quiet:b=0 ");
	assert_string_equal(tick(&bench, 7, 300), "-storm:a=7 +storm:b=300 -quiet:b=600 ");
	assert_string_equal(firing(&bench), "+storm:b=300 ");
}

static void test_for_needs_an_unbroken_run(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS LONG_STORM);
	assert_string_equal(tick(&bench, 200, 200), "");
	assert_string_equal(tick(&bench, 200, 0), "");
	fill(&bench, 200, 200);
	bench.samples.sample.duration_usec -= 40;
	assert_contains(judge(&bench), "+storm:a=200.0");
	assert_string_equal(tick(&bench, 0, 200), "-storm:a=0 ");
	assert_string_equal(tick(&bench, 200, 200), "+storm:b=200 ");
}

static void test_an_unmeasured_value_changes_nothing(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS LONG_STORM "alert.ratio = page-faults / cs > 1");
	tick(&bench, 200, 200);
	tick(&bench, 200, 200);
	assert_string_equal(tick(&bench, 200, -1), "+storm:a=200 ");
	for (unsigned i = 0; i < 5; i++)
		assert_string_equal(tick(&bench, -1, -1), "");
	assert_string_equal(firing(&bench), "+storm:a=200 ");
	assert_string_equal(tick(&bench, 0, 200), "-storm:a=0 +storm:b=200 ");
}

static const char *tick_unmatched(struct bench *bench)
{
	fill(bench, 0, 50);
	for (size_t i = 0; i < 2; i++)
		bench->samples.sample.rows[0].values[i] =
		        (struct value){ .reason = REASON_UNMATCHED };
	return judge(bench);
}

static void test_unmatched_is_0_for_a_low_alert(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS "metric.rate = page-faults / seconds\nmetric.more = rate + 1\n"
	                     "alert.idle = page-faults < 1\nalert.slow = more < 5 for 2s");
	assert_string_equal(tick_unmatched(&bench), "+idle:a=0 ");
	assert_true(isnan(bench.samples.sample.rows[0].metrics[0]));
	assert_string_equal(tick_unmatched(&bench), "+slow:a=1 ");
	assert_string_equal(tick(&bench, 9, 50), "-idle:a=9 -slow:a=10 ");
}

static void test_unmatched_resolves_a_high_alert_and_fires_none(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM "alert.spare = 50 - page-faults > 10");
	assert_string_equal(tick(&bench, 200, 50), "+storm:a=200 ");
	assert_string_equal(tick_unmatched(&bench), "-storm:a=nan ");
	assert_string_equal(tick(&bench, 0, 50), "+spare:a=50 ");
}

static void test_an_incomplete_value_is_judged(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM "alert.idle = page-faults < 1");
	fill(&bench, 200, 0);
	for (size_t row = 0; row < 2; row++)
		bench.samples.sample.rows[row].values[0].incomplete = true;
	assert_string_equal(judge(&bench), "+storm:a=200 +idle:b=0 ");
}

static void test_a_row_that_goes_resolves_before_its_heir_fires(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM);
	assert_string_equal(tick(&bench, 200, 200), "+storm:a=200 +storm:b=200 ");
	fill(&bench, 200, 200);
	bench.samples.sample.rows[0].gone = true;
	test_samples_add_row(&bench.samples, 0, "a");
	test_samples_count(&bench.samples, 0, 0, 300);
	assert_string_equal(judge(&bench), "-storm:a=nan +storm:a=300 ");

	/* With no last sample, as after a reload that changes the target. */
	fill(&bench, 300, 200);
	test_samples_remove_row(&bench.samples, 1);
	assert_string_equal(judge(&bench), "-storm:b=nan ");
	assert_string_equal(firing(&bench), "+storm:a=300 ");
}

static void test_a_row_of_one_tick_is_still_judged(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM);
	fill(&bench, 200, 0);
	bench.samples.sample.rows[0].gone = true;
	assert_string_equal(judge(&bench), "+storm:a=200 -storm:a=nan ");
}

static void test_an_unchanged_rule_keeps_its_state(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS LONG_STORM);
	tick(&bench, 200, 0);
	tick(&bench, 200, 200);
	assert_string_equal(tick(&bench, 200, 200), "+storm:a=200 ");
	reload(&bench,
	       EVENTS "alert.new = cs < 1\nALERT.storm = (page-faults/seconds)>1e2 FOR 3000ms");
	assert_string_equal(firing(&bench), "+storm:a=200 ");
	assert_string_equal(tick(&bench, 200, 200), "+new:a=0 +new:b=0 +storm:b=200 ");
}

static void test_a_changed_or_removed_rule_resolves(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM);
	tick(&bench, 200, 0);
	reload(&bench, EVENTS "alert.storm = page-faults > 150");
	assert_string_equal(tick(&bench, 200, 0), "-storm:a=nan +storm:a=200 ");
	/* Twice with no tick between. */
	reload(&bench, EVENTS);
	reload(&bench, EVENTS);
	assert_string_equal(tick(&bench, 200, 0), "-storm:a=nan ");
	assert_string_equal(tick(&bench, 200, 0), "");
}

static void test_a_new_epoch_or_a_removal_resolves_all(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM);
	tick(&bench, 200, 0);
	bench.samples.sample.layout->epoch[0] = 'x';
	assert_string_equal(tick(&bench, 300, 0), "-storm:a=nan +storm:a=300 ");
	buffer_reset(&bench.heard);
	alerts_resolve_all(bench.alerts, hear, &bench.heard);
	assert_string_equal(buffer_string(&bench.heard), "-storm:a=nan ");
	assert_string_equal(firing(&bench), "");
}

static void test_damaged_state_is_refused_or_harmless(UNUSED void **state)
{
	AUTO_CLEAR(bench) bench = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };

	start(&bench, EVENTS STORM);
	tick(&bench, 200, 300);
	alerts_save(bench.alerts, &saved);
	for (size_t i = 0; i < saved.size; i++) {
		struct snapshot cut = { saved.data, i }, flipped = { saved.data, saved.size };
		struct alerts *alerts = NULL;
		int r;

		assert_int_equal(alerts_new(bench.config, &cut, &alerts), -EBADMSG);
		saved.data[i] ^= 0x41;
		r = alerts_new(bench.config, &flipped, &alerts);
		saved.data[i] ^= 0x41;
		assert_true(r == 0 || r == -EBADMSG);
		if (r == 0)
			alerts_judge(alerts, &bench.samples.sample, hear, &bench.heard);
		alerts_free(alerts);
	}
}

static void test_flapping_allocates_nothing(UNUSED void **state)
{
	size_t before = test_count_allocations();
	AUTO_CLEAR(bench) bench = { 0 };

	start(&bench, EVENTS STORM);
	for (int i = 0; i < 20; i++) {
		assert_contains(tick(&bench, i % 2 ? 0 : 200, 200), "storm:a");
		if (i == 1)
			before = test_count_allocations();
	}
	assert_int_equal(test_count_allocations(), before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_row_is_judged_for_itself),
		cmocka_unit_test(test_for_needs_an_unbroken_run),
		cmocka_unit_test(test_an_unmeasured_value_changes_nothing),
		cmocka_unit_test(test_unmatched_is_0_for_a_low_alert),
		cmocka_unit_test(test_unmatched_resolves_a_high_alert_and_fires_none),
		cmocka_unit_test(test_an_incomplete_value_is_judged),
		cmocka_unit_test(test_a_row_that_goes_resolves_before_its_heir_fires),
		cmocka_unit_test(test_a_row_of_one_tick_is_still_judged),
		cmocka_unit_test(test_an_unchanged_rule_keeps_its_state),
		cmocka_unit_test(test_a_changed_or_removed_rule_resolves),
		cmocka_unit_test(test_a_new_epoch_or_a_removal_resolves_all),
		cmocka_unit_test(test_damaged_state_is_refused_or_harmless),
		cmocka_unit_test(test_flapping_allocates_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
