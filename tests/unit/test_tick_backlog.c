/* A feed that is behind must get from the backlog what it would have got from the set. */
#include "support/test.h"

#include "api/tick_backlog.h"
#include "support/samples.h"

static void test_a_kept_tick_is_like_the_live_one(UNUSED void **state)
{
	AUTO_CLEAR(tick_backlog) backlog = { 0 };
	AUTO_CLEAR(test_samples) samples = { 0 };

	test_samples_start(&samples, "events = cs, faults\nmetric.m = cs / seconds\n");
	test_samples_add_row(&samples, 0, "a");
	test_samples_add_row(&samples, 1, "b");
	for (uint64_t position = 1; position <= 3 * BACKLOG_TICKS; position++) {
		const struct sample *tick = &samples.sample, *kept;

		test_samples_tick(&samples, 1000000);
		test_samples_count(&samples, position % 2, 0, position);
		samples.sample.extra_intervals = position % 3;
		samples.sample.omitted_rows = position % 4;
		samples.sample.incomplete = position % 5 == 0;
		tick_backlog_add(&backlog, position, test_samples_done(&samples));

		kept = tick_backlog_get(&backlog, position);
		assert_non_null(kept);
		assert_int_equal(test_sample_digest(kept), test_sample_digest(tick));
		assert_int_equal(kept->extra_intervals, tick->extra_intervals);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_kept_tick_is_like_the_live_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
