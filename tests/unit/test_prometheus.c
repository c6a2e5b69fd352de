/* Series over time, on a made-up clock. */
#include <math.h>

#include "series/exposition.h"
#include "support/series.h"
#include "support/test.h"

#define START (1000 * USEC_PER_SEC)
#define MAX_ROWS 2000

struct fixture {
	struct exported *set;
	struct sample sample;
	struct sample_row rows[MAX_ROWS];
	struct value values[MAX_ROWS][2];
	char keys[MAX_ROWS][16];
	struct page page;
};

static struct layout_event events[] = { { (char *)"faults", NULL, 1 },
	                                { (char *)"clock", (char *)"s", 1e-9 } };

/* They start with a reference that is never dropped. */
static struct layout both = { 1, (char *)"s", "e", 1, BY_CGROUP, USEC_PER_SEC, events, 2 };
static struct layout clock_only = {
	1, (char *)"s", "e", 2, BY_CGROUP, USEC_PER_SEC, events + 1, 1
};

static int setup(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));

	if (!f || !(f->set = calloc(1, sizeof(*f->set) + 1)))
		return -1;
	f->sample = (struct sample){ .layout = &both, .duration_usec = 100000, .rows = f->rows };
	return 0;
}

static int teardown(void **state)
{
	struct fixture *f = *state;

	series_clear(&f->set->series);
	buffer_clear(&f->page.text);
	free(f->set);
	free(f);
	return 0;
}

static struct sample_row *add(struct fixture *f, const char *key, uint64_t serial, uint64_t delta,
                              uint64_t total)
{
	size_t i = f->sample.n_rows++;

	snprintf(f->keys[i], sizeof(f->keys[i]), "%s", key);
	f->values[i][0] = f->values[i][1] =
	        (struct value){ .delta = delta, .total = total, .coverage = 1, .has_total = true };
	f->rows[i] =
	        (struct sample_row){ .key = f->keys[i], .serial = serial, .values = f->values[i] };
	return &f->rows[i];
}

static const char *write_page(struct fixture *f)
{
	return test_series_page(f->set, &f->page, false);
}

static const char *tick(struct fixture *f, unsigned second)
{
	f->sample.seq++;
	assert_ok(series_record(&f->set->series, &f->sample, START + second * USEC_PER_SEC));
	f->sample.n_rows = 0;
	return write_page(f);
}

static void test_peak_against_a_full_record(UNUSED void **state)
{
	enum {
		COUNT = 3000
	};
	uint32_t seconds[COUNT], now = 0;
	struct peak peak = { 0 };
	uint64_t seed = 3;
	float rates[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		float expected = NAN;

		now += test_random(&seed) % 100 == 0 ? test_random(&seed) % 130
		                                     : test_random(&seed) % 2;
		seconds[i] = now;
		rates[i] = test_random(&seed) % 4 == 0 ? NAN : (float)(test_random(&seed) % 100000);
		peak_add(&peak, now, rates[i]);
		for (size_t j = 0; j <= i; j++)
			if (now - seconds[j] <= PEAK_SECONDS)
				expected = fmaxf(expected, rates[j]);
		assert_true(isnan(expected) ? isnan(peak_get(&peak)) : peak_get(&peak) == expected);
	}
}

static void test_values_and_units(void **state)
{
	struct fixture *f = *state;
	const char *page;

	add(f, "a\"\\\n\xff", 1, 50, INT64_MAX)->values[1].total = 1500000000;
	add(f, "off", 2, 0, 0)->values[0] = (struct value){ .reason = REASON_UNSUPPORTED };
	page = tick(f, 0);
	assert_contains(page, "counterd_events_total{set=\"s\",event=\"faults\","
	                      "cgroup=\"a\\\"\\\\\\n\\\\xff\"} 9223372036854775807\n");
	assert_contains(page, "xff\"} 1.5\n");
	assert_contains(page, "xff\"} 500\n");
	assert_contains(page, "xff\"} 5e-07\n");
	assert_contains(page, "coverage_ratio{set=\"s\",event=\"faults\",cgroup=\"off\"} 0\n");
	assert_null(strstr(page, "total{set=\"s\",event=\"faults\",cgroup=\"off\"}"));
	assert_null(strstr(page, "rate{set=\"s\",event=\"faults\",cgroup=\"off\"}"));
	assert_true(
	        exposition_base_unit(&(struct layout_event){ NULL, (char *)"MiB", 6.103515625e-5 })
	                .scale == 64);
}

#define FAULTS_OF_A "{set=\"s\",event=\"faults\",cgroup=\"a\"}"

static void test_unmatched_is_neither_0_nor_covered(void **state)
{
	struct fixture *f = *state;
	const char *page;

	add(f, "a", 1, 0, 0)->values[0] =
	        (struct value){ .reason = REASON_UNMATCHED, .coverage = 1 };
	page = tick(f, 0);
	assert_null(strstr(page, "coverage_ratio" FAULTS_OF_A));
	assert_null(strstr(page, "total" FAULTS_OF_A));
	assert_null(strstr(page, "rate" FAULTS_OF_A));
}

static void test_an_incomplete_tick_shows_for_a_minute(void **state)
{
	struct fixture *f = *state;
	const char *page;

	add(f, "a", 1, 5, 5)->values[0].incomplete = true;
	page = tick(f, 0);
	assert_contains(page, "counterd_event_incomplete" FAULTS_OF_A " 1\n");
	assert_null(strstr(page, "incomplete{set=\"s\",event=\"clock\""));
	assert_null(strstr(page, "coverage_ratio" FAULTS_OF_A));
	add(f, "a", 1, 5, 10);
	page = tick(f, 60);
	assert_contains(page, "incomplete" FAULTS_OF_A " 1\n");
	assert_contains(page, "coverage_ratio" FAULTS_OF_A " 1\n");
	add(f, "a", 1, 5, 15);
	assert_null(strstr(tick(f, 61), "incomplete" FAULTS_OF_A));
}

static void test_a_tick_that_may_lack_rows_shows_for_a_minute(void **state)
{
	struct fixture *f = *state;

	tick(f, 0);
	assert_false(f->set->series.incomplete);
	f->sample.incomplete = true;
	tick(f, 1);
	assert_true(f->set->series.incomplete);
	f->sample.incomplete = false;
	tick(f, 61);
	assert_true(f->set->series.incomplete);
	tick(f, 62);
	assert_false(f->set->series.incomplete);
}

static void test_an_inherited_total_keeps_its_mark(void **state)
{
	struct fixture *f = *state;
	struct sample_row *row = add(f, "a", 1, 5, 5);
	const char *page;

	row->gone = row->values[0].estimated = true;
	tick(f, 0);
	add(f, "a", 2, 1, 1);
	assert_contains(tick(f, 1), "estimated" FAULTS_OF_A " 1\n");

	test_series_restart(&f->set->series);
	add(f, "a", 2, 1, 2);
	page = tick(f, 2);
	assert_contains(page, "total" FAULTS_OF_A " 7\n");
	assert_contains(page, "estimated" FAULTS_OF_A " 1\n");
	assert_null(strstr(page, "estimated{set=\"s\",event=\"clock\""));
}

static void test_a_reused_key_is_one_series(void **state)
{
	struct fixture *f = *state;
	const char *page;

	add(f, "a", 1, 90, 100)->gone = true;
	add(f, "a", 2, 1, 7);
	page = tick(f, 0);
	assert_int_equal(HASH_COUNT(f->set->series.rows), 1);
	assert_int_equal(f->set->series.lasting.count, 0);
	assert_contains(page, "total{set=\"s\",event=\"faults\",cgroup=\"a\"} 107\n");
	assert_contains(page, "rate{set=\"s\",event=\"faults\",cgroup=\"a\"} 900\n");

	add(f, "a", 2, 3, 10)->gone = true;
	add(f, "a", 3, 1, 1);
	assert_contains(tick(f, 1), "total{set=\"s\",event=\"faults\",cgroup=\"a\"} 111\n");
}

static void test_a_total_that_starts_again_inherits_nothing(void **state)
{
	struct fixture *f = *state;

	add(f, "a", 1, 1, 100)->gone = true;
	add(f, "a", 2, 1, 50);
	tick(f, 0);
	add(f, "a", 2, 1, 50)->values[0].total = 3;
	assert_contains(tick(f, 1), "total{set=\"s\",event=\"faults\",cgroup=\"a\"} 3\n");
	assert_int_equal(series_total(&f->set->series.rows->cells[1]), 150);
}

static void test_a_reload_keeps_peaks(void **state)
{
	struct fixture *f = *state;
	const char *page;

	add(f, "a", 1, 1, 1)->values[1].delta = 100000000;
	tick(f, 0);
	f->sample.layout = &clock_only;
	add(f, "a", 1, 0, 1);
	page = tick(f, 60);
	assert_contains(page, "rate{set=\"s\",event=\"clock\",cgroup=\"a\"} 1\n");
	assert_null(strstr(page, "faults"));
	add(f, "a", 1, 0, 1);
	assert_contains(tick(f, 61), "rate{set=\"s\",event=\"clock\",cgroup=\"a\"} 0\n");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_peak_against_a_full_record),
		TEST(test_values_and_units),
		TEST(test_unmatched_is_neither_0_nor_covered),
		TEST(test_an_incomplete_tick_shows_for_a_minute),
		TEST(test_a_tick_that_may_lack_rows_shows_for_a_minute),
		TEST(test_an_inherited_total_keeps_its_mark),
		TEST(test_a_reused_key_is_one_series),
		TEST(test_a_total_that_starts_again_inherits_nothing),
		TEST(test_a_reload_keeps_peaks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
