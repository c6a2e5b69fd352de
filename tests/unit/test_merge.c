#include <math.h>

#include "base/clock.h"
#include "set/merge.h"
#include "support/samples.h"
#include "support/test.h"

#define KEYS "events = page-faults, cs\nmetric.ratio = page-faults / cs\nmetric.rate = cs / seconds"

static struct merge *new_merge(void)
{
	struct merge *merge = NULL;

	assert_ok(merge_new(&merge));
	return merge;
}

static void test_deltas_add_up_and_metrics_are_computed_again(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();
	const struct sample *sum;

	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "all");
	assert_null(merge_take(merge));
	for (uint64_t span = 0; span < 2; span++) {
		for (uint64_t i = 1; i <= 4; i++) {
			test_samples_tick(&samples, i * USEC_PER_SEC);
			test_samples_count(&samples, 0, 0, 100);
			test_samples_count(&samples, 0, 1, i * 2);
			assert_ok(merge_add(merge, test_samples_done(&samples)));
		}
		assert_int_equal(merge_count(merge), 4);
		sum = merge_take(merge);
		assert_int_equal(merge_count(merge), 0);
		assert_int_equal(sum->first_seq, span * 4 + 1);
		assert_int_equal(sum->seq, span * 4 + 4);
		assert_int_equal(sum->duration_usec, 10 * USEC_PER_SEC);
		assert_int_equal(sum->time_usec, samples.sample.time_usec);
		assert_int_equal(sum->rows[0].values[0].delta, 400);
		assert_int_equal(sum->rows[0].values[0].total, (span + 1) * 400);
		assert_true(sum->rows[0].metrics[0] == 20 && sum->rows[0].metrics[1] == 2);
	}
}

/* History has such ticks where it had no memory for the rows. */
static void test_ticks_without_their_rows_are_merged_apart(UNUSED void **state)
{
	static const bool rowless[] = { false, false, true, true, false, true, false };
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();

	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "all");
	for (size_t i = 0; i < ARRAY_SIZE(rowless); i++) {
		bool joins = i == 0 || rowless[i] == rowless[i - 1];
		struct sample tick;

		test_samples_tick(&samples, USEC_PER_SEC);
		tick = *test_samples_done(&samples);
		if (rowless[i])
			tick.omitted_rows = TAKE(tick.n_rows, 0);
		assert_int_equal(merge_accepts(merge, &tick), joins);
		if (!joins)
			assert_int_equal(merge_take(merge)->omitted_rows, rowless[i - 1]);
		assert_ok(merge_add(merge, &tick));
	}
}

static void test_coverage_and_reasons_stay_honest(UNUSED void **state)
{
	/* The first tick lasts a second, and the other three. Each that is measured counts 10. */
	static const struct {
		struct value first, second, sum;
	} cases[] = {
#define MEASURED(share) { .delta = 10, .coverage = (share) }
#define ABSENT(why)                                                                                \
	{                                                                                          \
		.reason = REASON_##why                                                             \
	}
		{ MEASURED(1), MEASURED(1), { 20, .coverage = 1 } },
		{ MEASURED(1), MEASURED(0.5), { 20, .coverage = 0.625F } },
		{ MEASURED(1), ABSENT(UNSCHEDULED), MEASURED(0.25) },
		{ ABSENT(UNSCHEDULED), MEASURED(0.5), MEASURED(0.375) },
		{ ABSENT(PENDING), MEASURED(1), MEASURED(0.75) },
		{ MEASURED(1), ABSENT(FAILED), MEASURED(0.25) },
		{ MEASURED(1), ABSENT(DISABLED), MEASURED(1) },
		{ ABSENT(PAUSED), MEASURED(0.5), MEASURED(0.5) },
		{ MEASURED(1), ABSENT(OFFLINE), MEASURED(1) },
		{ ABSENT(UNMATCHED), MEASURED(1), MEASURED(1) },
		{ ABSENT(UNMATCHED), ABSENT(UNMATCHED), ABSENT(UNMATCHED) },
		{ MEASURED(0x1.fffffep-1F), MEASURED(1), { 20, .coverage = 0x1.fffffep-1F } },
		{ ABSENT(UNSUPPORTED), ABSENT(UNSUPPORTED), ABSENT(UNSUPPORTED) },
		{ ABSENT(UNSCHEDULED), ABSENT(PAUSED), ABSENT(PAUSED) },
	};
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();

	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "all");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct sample_row *row;

		for (unsigned tick = 0; tick < 2; tick++) {
			test_samples_tick(&samples, (1 + 2 * tick) * USEC_PER_SEC);
			samples.sample.rows[0].values[1] = tick ? cases[i].second : cases[i].first;
			assert_ok(merge_add(merge, test_samples_done(&samples)));
		}
		row = merge_take(merge)->rows;
		assert_int_equal(row->values[1].reason, cases[i].sum.reason);
		assert_int_equal(row->values[1].delta, cases[i].sum.delta);
		assert_true(row->values[1].coverage == cases[i].sum.coverage);
		assert_false(row->values[1].has_total);
		assert_int_equal(!!isnan(row->metrics[1]), cases[i].sum.reason != REASON_NONE);
	}
}

static void test_a_gone_row_is_kept_apart_from_its_heir(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();
	const struct sample *sum;

	test_samples_start(&samples, KEYS);
	for (uint64_t i = 1; i <= 2; i++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		test_samples_add_row(&samples, 0, "web")->gone = i == 1;
		test_samples_count(&samples, 0, 0, i);
		assert_ok(merge_add(merge, test_samples_done(&samples)));
	}
	sum = merge_take(merge);
	assert_int_equal(sum->n_rows, 2);
	for (size_t i = 0; i < 2; i++) {
		assert_string_equal(sum->rows[i].key, "web");
		assert_int_equal(sum->rows[i].gone, i == 0);
		assert_int_equal(sum->rows[i].values[0].delta, i + 1);
	}
}

static void test_it_never_crosses_a_gap_a_generation_or_an_epoch(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();

	test_samples_start(&samples, KEYS);
	for (unsigned change = 0; change < 4; change++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		assert_ok(merge_add(merge, &samples.sample));
		/* Another layout object, as from history. */
		test_samples_reload(&samples, KEYS);
		samples.sample.layout->generation -= change != 1;
		samples.sample.layout->epoch[0] = change == 2 ? 'x' : 'e';
		samples.sample.seq += change == 0;
		test_samples_tick(&samples, USEC_PER_SEC);
		assert_int_equal(merge_accepts(merge, &samples.sample), change == 3);
		assert_int_equal(merge_add(merge, &samples.sample), change == 3 ? 0 : -EINVAL);
		assert_int_equal(merge_count(merge), change == 3 ? 2 : 0);
		samples.sample.layout->epoch[0] = 'e';
	}
}

/* What one row should come to. */
struct model {
	bool seen, gone, incomplete;
	const char *name;
	const char *labels[LABEL_COUNT];
	uint64_t delta, total;
};

static void test_random_spans_match_a_plain_sum(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();
	uint64_t seed = 1;

	test_samples_start(&samples, KEYS);
	for (unsigned span = 0; span < 100; span++) {
		struct model models[4096] = { 0 };
		const struct sample *sum;
		size_t n_rows = 0;
		bool incomplete = false;

		for (uint64_t n = 1 + test_random(&seed) % 40; n > 0; n--) {
			const struct sample *sample = test_samples_random(&samples, &seed, 40);

			assert_ok(merge_add(merge, sample));
			incomplete |= sample->incomplete;
			for (size_t r = 0; r < sample->n_rows; r++) {
				const struct sample_row *row = &sample->rows[r];
				struct model *model = &models[row->serial % ARRAY_SIZE(models)];

				n_rows += !TAKE(model->seen, true);
				model->gone = row->gone;
				model->name = row->name;
				memcpy(model->labels, row->labels, sizeof(model->labels));
				model->incomplete |= row->values[1].incomplete;
				model->delta += row->values[1].delta;
				if (row->values[1].has_total)
					model->total = row->values[1].total;
			}
		}
		sum = merge_take(merge);
		assert_int_equal(sum->n_rows, n_rows);
		assert_int_equal(sum->has_targets, samples.sample.has_targets);
		assert_int_equal(sum->targets, samples.sample.targets);
		assert_int_equal(sum->incomplete, incomplete);
		for (size_t r = 0; r < n_rows; r++) {
			const struct sample_row *row = &sum->rows[r];
			struct model *model = &models[row->serial % ARRAY_SIZE(models)];

			assert_true(TAKE(model->seen, false));
			assert_int_equal(row->gone, model->gone);
			assert_string_equal(row->name ?: "none", model->name ?: "none");
			for (enum label label = 0; label < LABEL_COUNT; label++)
				assert_string_equal(row->labels[label] ?: "none",
				                    model->labels[label] ?: "none");
			assert_int_equal(row->values[1].incomplete, model->incomplete);
			assert_true(row->values[1].estimated || !model->incomplete);
			assert_int_equal(row->values[1].delta, model->delta & TOTAL_MASK);
			assert_int_equal(row->values[1].total, model->total);
		}
	}
}

static void test_endless_churn_is_bounded_and_reported(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();
	const struct sample *sum;

	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "lasting");
	for (unsigned tick = 0; tick < 12000; tick++) {
		test_samples_tick(&samples, USEC_PER_MSEC);
		test_samples_count(&samples, 0, 0, 1);
		for (size_t i = 1; i <= 10; i++)
			test_samples_add_row(&samples, i, "brief")->gone = true;
		assert_ok(merge_add(merge, &samples.sample));
	}
	sum = merge_take(merge);
	assert_true(sum->omitted_rows > 0);
	assert_int_equal(sum->n_rows + sum->omitted_rows, 120001);
	assert_int_equal(sum->rows[0].values[0].delta, 12000);
}

static void test_a_remainder_stays_apart_and_tells_of_refused_rows(UNUSED void **state)
{
	for (unsigned n_ticks = 12; n_ticks <= 12000; n_ticks *= 1000) {
		AUTO_CLEAR(test_samples) samples = { 0 };
		AUTO(merge) merge = new_merge();
		const struct sample *sum;

		test_samples_start(&samples, KEYS);
		test_samples_add_row(&samples, 0, REMAINDER_KEY)->serial = REMAINDER_SERIAL;
		for (unsigned tick = 0; tick < n_ticks; tick++) {
			struct sample sample;

			test_samples_tick(&samples, USEC_PER_MSEC);
			test_samples_count(&samples, 0, 0, 1);
			for (size_t i = 0; i < 10; i++)
				test_samples_add_row(&samples, i, "brief")->gone = true;
			sample = samples.sample;
			sample.n_rows--;
			sample.has_remainder = true;
			assert_ok(merge_add(merge, &sample));
		}
		sum = merge_take(merge);
		assert_true(sum->has_remainder);
		assert_int_equal(sum->n_rows + sum->omitted_rows, 10 * n_ticks);
		assert_int_equal(sum->rows[sum->n_rows].values[0].delta, n_ticks);
		assert_int_equal(sum->rows[sum->n_rows].values[0].incomplete, n_ticks == 12000);
	}
}

static void test_known_rows_allocate_nothing(UNUSED void **state)
{
	size_t before = test_count_allocations();
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = new_merge();

	test_samples_start(&samples, KEYS);
	for (size_t i = 0; i < 100; i++) {
		struct sample_row *row = test_samples_add_row(&samples, i, "12345");

		row->name = "worker";
		row->labels[LABEL_CGROUP] = "system.slice/web.service";
	}
	for (unsigned tick = 0; tick < 50; tick++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		assert_ok(merge_add(merge, &samples.sample));
		if (tick % 5 == 4)
			assert_int_equal(merge_take(merge)->n_rows, 100);
		if (tick == 0)
			before = test_count_allocations();
	}
	assert_int_equal(test_count_allocations(), before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_deltas_add_up_and_metrics_are_computed_again),
		cmocka_unit_test(test_ticks_without_their_rows_are_merged_apart),
		cmocka_unit_test(test_coverage_and_reasons_stay_honest),
		cmocka_unit_test(test_a_gone_row_is_kept_apart_from_its_heir),
		cmocka_unit_test(test_it_never_crosses_a_gap_a_generation_or_an_epoch),
		cmocka_unit_test(test_random_spans_match_a_plain_sum),
		cmocka_unit_test(test_endless_churn_is_bounded_and_reported),
		cmocka_unit_test(test_a_remainder_stays_apart_and_tells_of_refused_rows),
		cmocka_unit_test(test_known_rows_allocate_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
