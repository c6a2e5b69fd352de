#include "base/cleanup.h"
#include "engine/rows/tally.h"
#include "support/test.h"

#define NSEC_PER_YEAR (UINT64_C(365) * 24 * 3600 * 1000000000)

static struct value interval(struct tally *tally, uint64_t *owed, uint64_t value, uint64_t enabled,
                             uint64_t running)
{
	tally_add(tally, (struct counts){ value, enabled, running }, owed);
	return tally_close(tally, REASON_NONE);
}

static void a_full_measure_is_exact_and_unmarked(UNUSED void **state)
{
	struct tally tally = { 0 };
	uint64_t owed = 0;
	struct value value = interval(&tally, &owed, 12345, 777, 777);

	assert_int_equal(value.delta, 12345);
	assert_true(value.coverage == 1 && !value.estimated);

	/* A task that never ran is idle, not starved. */
	value = interval(&tally, &owed, 0, 0, 0);
	assert_true(!value.reason && value.delta == 0 && value.total == 12345);

	value = interval(&tally, &owed, 1, NSEC_PER_YEAR, NSEC_PER_YEAR - 1);
	assert_true(value.coverage < 1 && value.estimated);
}

static void an_unmeasured_interval_goes_to_the_total_later(UNUSED void **state)
{
	struct tally tally = { 0 };
	uint64_t owed = 0;
	struct value value = interval(&tally, &owed, 0, 1000, 0);

	assert_int_equal(value.reason, REASON_UNSCHEDULED);
	assert_false(value.has_total);

	tally_add(&tally, (struct counts){ 50, 1000, 500 }, &owed);
	value = tally_peek(&tally, REASON_NONE);
	assert_true(value.delta == 50 && value.total == 50);
	value = tally_close(&tally, REASON_NONE);
	assert_true(value.delta == 100 && value.total == 200 && value.coverage == 0.5f);

	value = interval(&tally, &owed, 100, 1000, 1000);
	assert_true(value.total == 300 && value.coverage == 1 && value.estimated);
}

static void one_pmu_is_not_extrapolated(UNUSED void **state)
{
	struct tally tally = { 0 };
	struct value value = interval(&tally, NULL, 10, 1000, 250);

	assert_true(value.delta == 10 && value.coverage == 0.25f);
}

static void totals_wrap_at_63_bits(UNUSED void **state)
{
	struct tally tally = { .total = INT64_MAX - 1 };

	tally_add_exact(&tally, 5);
	assert_int_equal(tally_close(&tally, REASON_NONE).total, 3);
}

/* A steady rate of up to 8 events a nanosecond, in intervals of up to an hour, for over a year. */
static void scaling_holds_over_a_year(UNUSED void **state)
{
	for (uint64_t run = 1; run <= 20; run++) {
		uint64_t seed = run, rate = run % 8 + 1, owed = 0, last = 0;
		struct counts now = { 0 }, before = { 0 };
		struct tally tally = { 0 };

		while (now.enabled < NSEC_PER_YEAR) {
			uint64_t enabled = test_random(&seed) % (UINT64_C(3600) * 1000000000) + 1;
			uint64_t choice = test_random(&seed) % 8;
			uint64_t running = choice < 2 ? choice : test_random(&seed) % enabled;
			struct value value;

			counts_add(&now, (struct counts){ running * rate, enabled, running });
			tally_add(&tally, counts_since(now, before), &owed);
			before = now;
			assert_true(tally_peek(&tally, REASON_NONE).total >= last);
			value = tally_close(&tally, REASON_NONE);
			assert_true(value.total >= last);
			assert_int_equal(value.total, (now.enabled - owed) * rate);
			assert_int_equal(value.delta, running ? enabled * rate : 0);
			last = value.total;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_measure_is_exact_and_unmarked),
		cmocka_unit_test(an_unmeasured_interval_goes_to_the_total_later),
		cmocka_unit_test(one_pmu_is_not_extrapolated),
		cmocka_unit_test(totals_wrap_at_63_bits),
		cmocka_unit_test(scaling_holds_over_a_year),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
