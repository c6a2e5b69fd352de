/* Parts and buckets in merged samples. */
#include "base/clock.h"
#include "set/merge.h"
#include "support/samples.h"
#include "support/test.h"

#define MODEL_ROWS 512

static void add_to_model(struct subtotal *model, const struct subtotal *from)
{
	model->delta += from->delta;
	model->total = from->total;
}

static void add_breakdown(struct breakdown *model, const struct breakdown *from)
{
	for (size_t i = 0; from && i < from->n_parts; i++) {
		if (from->parts[i].delta == 0)
			continue;
		add_to_model(breakdown_get_part(model, from->parts[i].name), &from->parts[i]);
		model->sampled |= from->sampled;
		model->estimated |= from->estimated;
	}
	for (size_t i = 0; from && i < from->n_buckets; i++)
		if (from->buckets[i].delta > 0)
			add_to_model(breakdown_get_bucket(model, from->buckets[i].bound),
			             &from->buckets[i]);
}

static void assert_matches(const struct value *value, const struct breakdown *model)
{
	const struct breakdown *sum = value->breakdown ?: &(struct breakdown){ 0 };
	uint64_t in_parts = 0;

	assert_int_equal(sum->n_parts, model->n_parts);
	assert_int_equal(sum->n_buckets, model->n_buckets);
	assert_int_equal(sum->sampled, model->sampled);
	assert_int_equal(sum->estimated, model->estimated);
	for (size_t i = 0; i < sum->n_parts; i++) {
		assert_string_equal(sum->parts[i].name, model->parts[i].name);
		assert_int_equal(sum->parts[i].delta, model->parts[i].delta);
		assert_int_equal(sum->parts[i].total, model->parts[i].total);
		in_parts += sum->parts[i].delta;
	}
	if (model->n_parts > 0)
		assert_int_equal(in_parts, value->delta);
	if (sum->n_buckets > 0)
		assert_memory_equal(sum->buckets, model->buckets,
		                    model->n_buckets * sizeof(*model->buckets));
}

static void test_random_spans_match_a_plain_sum(UNUSED void **state)
{
	static struct breakdown models[MODEL_ROWS][4];
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = NULL;
	size_t n_parts = 0;
	uint64_t seed = 1;

	assert_ok(merge_new(&merge));
	test_samples_start(&samples, BREAKDOWN_EVENTS);
	for (unsigned span = 0; span < 100; span++) {
		const struct sample *sample;

		for (uint64_t n = 1 + test_random(&seed) % 30; n > 0; n--) {
			sample = test_samples_random(&samples, &seed, 15);
			assert_ok(merge_add(merge, sample));
			for (size_t i = 0; i < sample->n_rows * 4; i++)
				add_breakdown(
				        &models[sample->rows[i / 4].serial % MODEL_ROWS][i % 4],
				        sample->rows[i / 4].values[i % 4].breakdown);
		}
		sample = merge_take(merge);
		for (size_t i = 0; i < sample->n_rows * 4; i++) {
			struct breakdown *model =
			        &models[sample->rows[i / 4].serial % MODEL_ROWS][i % 4];

			assert_matches(&sample->rows[i / 4].values[i % 4], model);
			n_parts += model->n_parts;
			breakdown_clear(model);
		}
	}
	assert_true(n_parts > 10000);
}

static void test_a_percentile_comes_from_all_the_buckets(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = NULL;
	const double *metrics;

	assert_ok(merge_new(&merge));
	test_samples_start(&samples, BREAKDOWN_EVENTS
	                   "metric.a = p99(time)\nmetric.b = max(time)\nmetric.c = count(time)");
	test_samples_add_row(&samples, 0, "all");
	for (unsigned tick = 0; tick < 3; tick++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		test_samples_count_bucket(&samples, 0, 3, tick == 1 ? 4096 : 16,
		                          tick == 1 ? 1 : 50);
		assert_ok(merge_add(merge, test_samples_done(&samples)));
	}
	metrics = merge_take(merge)->rows[0].metrics;
	assert_true(metrics[0] == 16 * 1e-9 && metrics[1] == 4096 * 1e-9 && metrics[2] == 101);
}

static void test_endless_churn_is_bounded_and_reported(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = NULL;
	const struct sample *sum;

	assert_ok(merge_new(&merge));
	test_samples_start(&samples, BREAKDOWN_EVENTS);
	test_samples_add_row(&samples, 0, "lasting");
	for (unsigned tick = 0; tick < 2500; tick++) {
		test_samples_tick(&samples, USEC_PER_MSEC);
		test_samples_count_part(&samples, 0, 1, tick < 2400 ? "early" : "late", 1);
		test_samples_add_row(&samples, 1, "brief")->gone = true;
		for (unsigned i = 0; i < 10; i++) {
			char name[900];

			snprintf(name, sizeof(name), "%u%800u", i, tick);
			test_samples_count_part(&samples, 1, 1, name, 1);
		}
		assert_ok(merge_add(merge, &samples.sample));
	}
	sum = merge_take(merge);
	assert_in_range(sum->n_rows, 2000, 2100);
	assert_int_equal(sum->n_rows + sum->omitted_rows, 2501);
	assert_int_equal(breakdown_find_part(sum->rows[0].values[1].breakdown, "late")->delta, 100);
}

static void test_known_parts_allocate_nothing(UNUSED void **state)
{
	static const char *const names[] = { "read", "write", "poll" };
	size_t before = test_count_allocations();
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(merge) merge = NULL;

	assert_ok(merge_new(&merge));
	test_samples_start(&samples, BREAKDOWN_EVENTS);
	for (size_t row = 0; row < 20; row++)
		test_samples_add_row(&samples, row, "a");
	for (unsigned tick = 0; tick < 50; tick++) {
		test_samples_tick(&samples, USEC_PER_SEC);
		for (size_t row = 0; row < 20; row++) {
			test_samples_count_part(&samples, row, 0, names[tick % 3], 1);
			test_samples_count_bucket(&samples, row, 0, tick % 4, 1);
		}
		assert_ok(merge_add(merge, &samples.sample));
		if (tick % 5 == 4)
			assert_int_equal(merge_take(merge)->rows[19].values[0].breakdown->n_parts,
			                 3);
		if (tick == 4)
			before = test_count_allocations();
	}
	assert_int_equal(test_count_allocations(), before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_spans_match_a_plain_sum),
		cmocka_unit_test(test_a_percentile_comes_from_all_the_buckets),
		cmocka_unit_test(test_endless_churn_is_bounded_and_reported),
		cmocka_unit_test(test_known_parts_allocate_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
