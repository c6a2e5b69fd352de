#include <math.h>

#include "base/cleanup.h"
#include "diff/variation.h"
#include "support/test.h"

#define STEPS_MAX 24
#define TRIALS 4000

static const struct resolution resolution = { .absolute = 1, .relative = 0.02 };

static double uniform(uint64_t *seed)
{
	return ((double)(test_random(seed) % 1000000) + 0.5) / 1000000;
}

static double normal(uint64_t *seed)
{
	double radius = sqrt(-2 * log(uniform(seed)));

	return 1000 + 50 * radius * cos(2 * M_PI * uniform(seed));
}

static double heavy_tailed(uint64_t *seed)
{
	return 1000 / uniform(seed);
}

/* A job that falls once into some steps, and twice into others. */
static double two_modes(uint64_t *seed)
{
	return uniform(seed) < 0.5 ? 1000 : 2000;
}

static double mostly_idle(uint64_t *seed)
{
	return uniform(seed) < 0.8 ? 0 : 1000 * uniform(seed);
}

static double (*const loads[])(uint64_t *) = { normal, heavy_tailed, two_modes, mostly_idle };

/* The share of trials that are called changed. The first `late` steps after are still the old. */
static double share_changed(double (*load)(uint64_t *), size_t n, double factor, size_t late)
{
	uint64_t seed = 1;
	unsigned changed = 0;

	for (unsigned trial = 0; trial < TRIALS; trial++) {
		double before[STEPS_MAX], after[STEPS_MAX];

		for (size_t i = 0; i < n; i++) {
			before[i] = load(&seed);
			after[i] = load(&seed) * (i < late ? 1 : factor);
		}
		changed += variation_judge((struct steps){ before, n }, (struct steps){ after, n },
		                           resolution)
		                   .verdict == VERDICT_CHANGED;
	}
	return (double)changed / TRIALS;
}

static void test_the_same_load_is_rarely_called_changed(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		assert_true(share_changed(loads[i], 20, 1, 0) <= 0.001);
		assert_true(share_changed(loads[i], 10, 1, 0) <= 0.005);
		assert_true(share_changed(loads[i], VARIATION_STEPS_MIN, 1, 0) <= 0.02);
	}
}

static void test_a_shift_is_found_in_either_direction_and_though_it_comes_late(UNUSED void **state)
{
	assert_true(share_changed(normal, 20, 1.25, 0) >= 0.99);
	assert_true(share_changed(normal, 20, 0.75, 0) >= 0.99);
	assert_true(share_changed(normal, 20, 1.5, 5) >= 0.99);
	assert_true(share_changed(two_modes, 20, 3, 0) >= 0.99);
}

static struct variation judge_steady(size_t n, double old, double new, double last)
{
	double before[STEPS_MAX], after[STEPS_MAX];

	for (size_t i = 0; i < n; i++) {
		before[i] = old;
		after[i] = i + 1 < n ? new : last;
	}
	return variation_judge((struct steps){ before, n }, (struct steps){ after, n }, resolution);
}

static void test_steady_values_must_differ_by_more_than_the_resolution(UNUSED void **state)
{
	struct variation variation = judge_steady(20, 1000, 1019, 1019);

	assert_int_equal(variation.verdict, VERDICT_ORDINARY);
	assert_true(variation.low == 980 && variation.high == 1020);
	assert_int_equal(judge_steady(20, 1000, 1021, 1021).verdict, VERDICT_CHANGED);
	assert_int_equal(judge_steady(20, 0, 1, 1).verdict, VERDICT_ORDINARY);
	assert_int_equal(judge_steady(20, 0, 2, 2).verdict, VERDICT_CHANGED);
	assert_int_equal(judge_steady(20, 5, 0, 0).verdict, VERDICT_CHANGED);
	assert_int_equal(judge_steady(20, -1000, -1000, -1000).verdict, VERDICT_ORDINARY);
	assert_int_equal(judge_steady(20, -1000, -1100, -1100).verdict, VERDICT_CHANGED);
}

static void test_one_high_step_is_a_burst_and_no_change(UNUSED void **state)
{
	assert_int_equal(judge_steady(20, 1000, 1000, 1e6).verdict, VERDICT_BURST);
	assert_int_equal(judge_steady(20, 1000, 1000, 1900).verdict, VERDICT_ORDINARY);
}

static void test_too_few_steps_say_nothing(UNUSED void **state)
{
	struct variation variation = judge_steady(VARIATION_STEPS_MIN - 1, 1, 1000, 1000);

	assert_int_equal(variation.verdict, VERDICT_UNKNOWN);
	assert_true(isnan(variation.low) && isnan(variation.high));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_same_load_is_rarely_called_changed),
		cmocka_unit_test(
		        test_a_shift_is_found_in_either_direction_and_though_it_comes_late),
		cmocka_unit_test(test_steady_values_must_differ_by_more_than_the_resolution),
		cmocka_unit_test(test_one_high_step_is_a_burst_and_no_change),
		cmocka_unit_test(test_too_few_steps_say_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
