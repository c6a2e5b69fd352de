/* The real pacer on a simulated loop and clock. */
#include "support/test.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "counter/pacer.h"

#define MS USEC_PER_MSEC
#define SEC USEC_PER_SEC
#define MAX_SETS 128
#define SLICE_USEC MS

struct ticker {
	struct pace pace;
	uint64_t cost_usec;
	/* Time off the CPU, in the next tick. */
	uint64_t stall_usec;
	bool refuses;
	uint64_t deadline_usec;
	/* The first deadline that no tick has met, or 0. */
	uint64_t due_usec;

	/* Of the last run_for(). */
	uint64_t n_ticks, n_slowed_ticks, cpu_usec, worst_lateness_usec;
	unsigned n_changes;
};

static struct {
	struct pacer pacer;
	uint64_t now_usec, cpu_usec, n_cpu_readings;
	/* How many times longer work takes than its CPU time. */
	uint64_t slowdown;
	bool yielded;
	/* Work such as a scrape, of which each turn of the loop does a slice. */
	uint64_t sliced_usec;
	struct ticker tickers[MAX_SETS];
	size_t count;
} loop;

static uint64_t read_clock(clockid_t clock)
{
	loop.n_cpu_readings += clock == CLOCK_THREAD_CPUTIME_ID;
	return clock == CLOCK_THREAD_CPUTIME_ID ? loop.cpu_usec : loop.now_usec;
}

static void on_yield(UNUSED void *userdata)
{
	loop.yielded = true;
}

static int begin(UNUSED void **state)
{
	loop = (typeof(loop)){ .pacer = { read_clock, on_yield }, .now_usec = SEC, .slowdown = 1 };
	return 0;
}

static void work(uint64_t usec)
{
	loop.cpu_usec += usec;
	loop.now_usec += usec * loop.slowdown;
}

static bool on_tick(void *userdata)
{
	struct ticker *ticker = userdata;
	uint64_t lateness_usec = loop.now_usec - TAKE(ticker->due_usec, 0);

	if (ticker->refuses)
		return false;
	ticker->worst_lateness_usec = MAX(ticker->worst_lateness_usec, lateness_usec);
	ticker->n_ticks++;
	ticker->cpu_usec += ticker->cost_usec;
	work(ticker->cost_usec);
	loop.now_usec += TAKE(ticker->stall_usec, 0);
	return true;
}

static void on_rest(void *userdata, uint64_t until_usec)
{
	struct ticker *ticker = userdata;

	ticker->n_slowed_ticks++;
	while (ticker->deadline_usec + ticker->pace.interval_usec / 2 <= until_usec)
		ticker->deadline_usec += ticker->pace.interval_usec;
}

static void on_changed(void *userdata)
{
	((struct ticker *)userdata)->n_changes++;
}

static struct ticker *add_to(enum pace_class class, uint64_t interval_usec, uint64_t cost_usec)
{
	static const struct pace_ops ops = { on_tick, on_rest, on_changed };
	struct ticker *ticker = &loop.tickers[loop.count++];

	*ticker = (struct ticker){ .pace = { &ops, ticker, class, interval_usec },
		                   .cost_usec = cost_usec,
		                   .deadline_usec = loop.now_usec + interval_usec };
	pace_join(&ticker->pace, &loop.pacer);
	return ticker;
}

static struct ticker *add(uint64_t interval_usec, uint64_t cost_usec)
{
	return add_to(PACE_CONFIGURED, interval_usec, cost_usec);
}

/* As libevent's: it polls, and then runs the fds that were ready and the timeouts, in that order.
 */
static void turn(void)
{
	bool resumes = TAKE(loop.yielded, false);
	uint64_t polled_usec = resumes || loop.sliced_usec ? loop.now_usec : UINT64_MAX;

	for (size_t i = 0; i < loop.count; i++)
		polled_usec = MIN(polled_usec, loop.tickers[i].deadline_usec);
	polled_usec = loop.now_usec = MAX(polled_usec, loop.now_usec);
	for (struct ticker *ticker = loop.tickers; ticker < loop.tickers + loop.count; ticker++) {
		if (ticker->deadline_usec > polled_usec)
			continue;
		ticker->due_usec = ticker->due_usec ?: ticker->deadline_usec;
		while (ticker->deadline_usec <= loop.now_usec)
			ticker->deadline_usec += ticker->pace.interval_usec;
		pace_request(&ticker->pace);
	}
	work(MIN(loop.sliced_usec, SLICE_USEC));
	loop.sliced_usec -= MIN(loop.sliced_usec, SLICE_USEC);
	if (resumes)
		pacer_resume(&loop.pacer);
}

static void run_for(uint64_t usec)
{
	uint64_t end_usec = loop.now_usec + usec;

	for (struct ticker *ticker = loop.tickers; ticker < loop.tickers + loop.count; ticker++)
		ticker->n_ticks = ticker->n_slowed_ticks = ticker->cpu_usec =
		        ticker->worst_lateness_usec = 0;
	while (loop.now_usec < end_usec)
		turn();
}

/* How long that much sliced work takes. */
static uint64_t time_to_do(uint64_t usec)
{
	uint64_t start_usec = loop.now_usec;

	for (loop.sliced_usec = usec; loop.sliced_usec > 0;)
		turn();
	return loop.now_usec - start_usec;
}

static void test_cheap_sets_are_left_alone(UNUSED void **state)
{
	const struct ticker *fast = add(MS, 100), *slow = add(10 * MS, 50);

	run_for(10 * SEC);
	assert_in_range(fast->n_ticks, 9999, 10000);
	assert_in_range(slow->n_ticks, 999, 1000);
	assert_int_equal(fast->n_changes + slow->n_changes, 0);
	assert_int_equal(loop.n_cpu_readings, 0);
}

static void test_a_costly_set_is_slowed_and_returns(UNUSED void **state)
{
	struct ticker *costly = add(MS, 15 * MS), *other = add(10 * MS, 50);

	run_for(SEC);
	run_for(10 * SEC);
	assert_in_range(costly->pace.period_usec, 30 * MS, 40 * MS);
	assert_in_range(costly->n_ticks * costly->pace.period_usec, 9900 * MS, 10100 * MS);
	assert_int_equal(costly->n_changes, 1);
	assert_int_equal(other->n_slowed_ticks, 0);
	assert_in_range(other->worst_lateness_usec, 0, 16 * MS);
	assert_in_range(time_to_do(300 * MS), 300 * MS, 600 * MS);

	costly->cost_usec = 300;
	run_for(SEC);
	run_for(SEC);
	assert_in_range(costly->n_ticks, 999, 1001);
	assert_int_equal(costly->n_changes, 2);
}

static void test_any_mix_leaves_time_for_the_rest(void **state)
{
	for (uint64_t seed = 1, random = 1; seed <= 50; seed++) {
		uint64_t cpu_usec = 0;
		const struct ticker *other;

		begin(state);
		for (uint64_t n = 2 + test_random(&random) % 12; n > 0; n--)
			add((1 + test_random(&random) % 50) * MS,
			    MS + test_random(&random) % (14 * MS));
		other = add(10 * MS, 50);
		run_for(5 * SEC);
		run_for(20 * SEC);
		for (size_t i = 0; i < loop.count; i++) {
			cpu_usec += loop.tickers[i].cpu_usec;
			assert_in_range(loop.tickers[i].n_ticks, 20, UINT64_MAX);
		}
		assert_in_range(cpu_usec, 0, 10100 * MS);
		assert_int_equal(other->n_slowed_ticks, 0);
		assert_in_range(time_to_do(500 * MS), 500 * MS, 1200 * MS);
		assert_in_range(other->worst_lateness_usec, 0, 20 * MS);
	}
}

static void test_only_those_above_a_fair_share_are_slowed(UNUSED void **state)
{
	const struct ticker *first = add(MS, 2 * MS), *second = add(MS, 8 * MS);
	const struct ticker *modest = add(100 * MS, 10 * MS);

	run_for(2 * SEC);
	run_for(10 * SEC);
	assert_int_equal(modest->n_slowed_ticks, 0);
	assert_in_range(first->cpu_usec, 1200 * MS, 2 * SEC);
	assert_in_range(second->cpu_usec, 1200 * MS, 2 * SEC);
}

static void test_many_cheap_sets_are_slowed_too(UNUSED void **state)
{
	for (int i = 0; i < 100; i++)
		add(MS, 40);
	run_for(SEC);
	assert_in_range(time_to_do(SEC), SEC, 2 * SEC);
}

static void test_ticks_that_are_due_together_let_others_between(UNUSED void **state)
{
	const struct ticker *other;

	for (int i = 0; i < 10; i++)
		add(SEC, 15 * MS);
	other = add(10 * MS, 50);
	run_for(10 * SEC);
	run_for(10 * SEC);
	assert_in_range(other->worst_lateness_usec, 0, 16 * MS);
	for (size_t i = 0; i < 10; i++) {
		assert_int_equal(loop.tickers[i].n_ticks, 10);
		assert_int_equal(loop.tickers[i].n_changes, 0);
	}
}

static void test_one_slow_tick_changes_nothing(UNUSED void **state)
{
	struct ticker *tickers[] = { add(10 * MS, 50), add(10 * MS, 3 * MS) };

	for (size_t i = 0; i < ARRAY_SIZE(tickers); i++) {
		uint64_t usual_usec = tickers[i]->cost_usec, n_ticks;

		run_for(SEC);
		tickers[i]->stall_usec = USEC_PER_HOUR;
		run_for(USEC_PER_HOUR + SEC);
		n_ticks = tickers[i]->n_ticks;
		for (tickers[i]->cost_usec = SEC; tickers[i]->n_ticks == n_ticks;)
			turn();
		tickers[i]->cost_usec = usual_usec;
		run_for(SEC);
		assert_int_equal(tickers[0]->n_changes + tickers[1]->n_changes, 0);
	}
}

static void test_a_busy_machine_slows_no_set(UNUSED void **state)
{
	const struct ticker *cheap = add(MS, 50), *costly = add(10 * MS, 3 * MS);

	loop.slowdown = 20;
	run_for(10 * SEC);
	assert_int_equal(cheap->n_changes + costly->n_changes, 0);
	assert_in_range(costly->n_ticks, 50, UINT64_MAX);
}

static void test_sliced_work_has_time_on_a_busy_machine(UNUSED void **state)
{
	loop.slowdown = 4;
	for (int i = 0; i < 5; i++) {
		add(MS, 15 * MS);
		run_for(10 * SEC);
		assert_in_range(time_to_do(SEC), 4 * SEC, 8 * SEC);
	}
}

static void test_opened_sets_do_not_slow_configured_ones(UNUSED void **state)
{
	const struct ticker *configured = add(100 * MS, 10 * MS);
	uint64_t cpu_usec = 0;

	for (int i = 0; i < 64; i++)
		add_to(PACE_OPENED, MS, MS);
	run_for(5 * SEC);
	run_for(10 * SEC);
	assert_int_equal(configured->n_changes, 0);
	for (size_t i = 1; i < loop.count; i++)
		cpu_usec += loop.tickers[i].cpu_usec;
	assert_in_range(cpu_usec, 1500 * MS, 2500 * MS);
}

static void test_a_set_that_leaves_frees_its_share(UNUSED void **state)
{
	struct ticker *stays = add(10 * MS, 3500), *leaves = add(10 * MS, 3500);

	run_for(SEC);
	assert_true(pace_is_slowed(&stays->pace));
	pace_leave(&leaves->pace);
	loop.count--;
	run_for(SEC);
	assert_false(pace_is_slowed(&stays->pace));
}

static void test_refused_ticks_are_not_cheap_ticks(UNUSED void **state)
{
	struct ticker *ticker = add(MS, 5 * MS);

	run_for(SEC);
	ticker->refuses = true;
	run_for(SEC);
	assert_true(pace_is_slowed(&ticker->pace));
}

static void test_a_set_that_wavers_is_told_of_once_a_minute(UNUSED void **state)
{
	struct ticker *ticker = add(MS, 0);

	for (int second = 0; second < 170; second++) {
		ticker->cost_usec = second % 2 ? 100 : 5 * MS;
		run_for(SEC);
		assert_int_equal(pace_is_slowed(&ticker->pace), second % 2 == 0);
	}
	assert_int_equal(ticker->n_changes, 6);

	ticker->cost_usec = 5 * MS;
	run_for(USEC_PER_MINUTE);
	assert_int_equal(ticker->n_changes, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_cheap_sets_are_left_alone, begin),
		cmocka_unit_test_setup(test_a_costly_set_is_slowed_and_returns, begin),
		cmocka_unit_test_setup(test_any_mix_leaves_time_for_the_rest, begin),
		cmocka_unit_test_setup(test_only_those_above_a_fair_share_are_slowed, begin),
		cmocka_unit_test_setup(test_many_cheap_sets_are_slowed_too, begin),
		cmocka_unit_test_setup(test_ticks_that_are_due_together_let_others_between, begin),
		cmocka_unit_test_setup(test_one_slow_tick_changes_nothing, begin),
		cmocka_unit_test_setup(test_a_busy_machine_slows_no_set, begin),
		cmocka_unit_test_setup(test_sliced_work_has_time_on_a_busy_machine, begin),
		cmocka_unit_test_setup(test_opened_sets_do_not_slow_configured_ones, begin),
		cmocka_unit_test_setup(test_a_set_that_leaves_frees_its_share, begin),
		cmocka_unit_test_setup(test_refused_ticks_are_not_cheap_ticks, begin),
		cmocka_unit_test_setup(test_a_set_that_wavers_is_told_of_once_a_minute, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
