/* The real scheduler on a simulated clock. */
#include "support/test.h"

#include <errno.h>
#include <math.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "engine/plan/rotation.h"

#define MAX_GROUPS 24
#define SLICE_USEC (5 * USEC_PER_MSEC)
#define RUN_USEC (30 * USEC_PER_SEC)

/* One event a microsecond for the first `length` of each period. */
struct bursts {
	uint64_t period;
	uint64_t length;
	uint64_t phase;
	/* Each turn ends up to this much after it should, and the delays add up. */
	uint64_t timer_slack;
};

static uint64_t events_until(const struct bursts *bursts, uint64_t time)
{
	uint64_t into_period = (time + bursts->phase) % bursts->period;

	return (time + bursts->phase) / bursts->period * bursts->length +
	       (into_period < bursts->length ? into_period : bursts->length);
}

/* The worst relative error of four events on one slot. With no rotation, plain round-robin. */
static double worst_error(struct rotation *rotation, const struct bursts *bursts)
{
	double counted[4] = { 0 }, running[4] = { 0 }, worst = 0, truth;
	uint64_t now = 0, seed = bursts->phase + 1;

	for (size_t turn = 0; now < RUN_USEC; turn++) {
		bool active[4] = { false };
		uint64_t length = SLICE_USEC;

		if (rotation)
			length = rotation_next(rotation, active);
		else
			active[turn % 4] = true;
		length += test_random(&seed) % (bursts->timer_slack + 1);
		for (size_t i = 0; i < 4; i++)
			if (active[i]) {
				counted[i] += events_until(bursts, now + length) -
				              events_until(bursts, now);
				running[i] += length;
			}
		now += length;
	}
	truth = events_until(bursts, now) - events_until(bursts, 0);
	for (size_t i = 0; i < 4; i++)
		worst = fmax(worst, fabs(counted[i] * now / running[i] / truth - 1));
	return worst;
}

static double worst_error_with_seed(uint64_t seed, const struct bursts *bursts)
{
	static const unsigned sizes[] = { 1, 1, 1, 1 };
	struct rotation *rotation;
	double error;

	assert_ok(rotation_new(sizes, 4, 1, SLICE_USEC, seed, &rotation));
	error = worst_error(rotation, bursts);
	rotation_free(rotation);
	return error;
}

static void test_bursts_in_step_cannot_hide(UNUSED void **state)
{
	static const uint64_t lengths[] = { 20, 1000, 5000 };

	for (uint64_t seed = 0; seed < 300; seed++) {
		struct bursts bursts = { .period = 4 * SLICE_USEC,
			                 .length = lengths[seed % 3],
			                 .phase = seed * 67,
			                 .timer_slack = seed % 2 ? 200 : 0 };
		double error = worst_error_with_seed(seed, &bursts);

		if (error > 0.10)
			fail_msg("seed %d is off by %.1f%%", (int)seed, 100 * error);
	}
}

static void test_round_robin_is_fooled_by_them(UNUSED void **state)
{
	for (uint64_t phase = 0; phase < 4 * SLICE_USEC; phase += 700) {
		struct bursts bursts = { .period = 4 * SLICE_USEC, .length = 1000, .phase = phase };

		assert_true(worst_error(NULL, &bursts) > 0.85);
	}
}

/* What is left at any period, a whole cycle's included, is the noise of seeing 1 burst in 4. */
static void test_no_period_resonates(UNUSED void **state)
{
	for (uint64_t period = 500; period <= 32 * SLICE_USEC; period += 500) {
		struct bursts bursts = { .period = period, .length = 20, .phase = period / 3 };
		double deviation = sqrt(3.0 * period / RUN_USEC);
		double error = worst_error_with_seed(period, &bursts);

		if (error > 5 * deviation)
			fail_msg("a period of %d us is off by %.1f%%", (int)period, 100 * error);
	}
}

static void check_budget_and_shares(const unsigned *sizes, size_t n, unsigned slots, uint64_t seed)
{
	uint64_t running[MAX_GROUPS] = { 0 }, now = 0;
	size_t turns[MAX_GROUPS] = { 0 }, last_turn[MAX_GROUPS] = { 0 };
	const size_t n_turns = 4000;
	struct rotation *rotation;

	assert_ok(rotation_new(sizes, n, slots, SLICE_USEC, seed, &rotation));
	for (size_t turn = 1; turn <= n_turns; turn++) {
		bool active[MAX_GROUPS];
		uint64_t length = rotation_next(rotation, active);
		unsigned used = 0;

		assert_in_range(length, SLICE_USEC / 2, SLICE_USEC * 3 / 2);
		for (size_t i = 0; i < n; i++) {
			assert_true(turn - last_turn[i] < 2 * n);
			if (!active[i])
				continue;
			used += sizes[i];
			running[i] += length;
			turns[i]++;
			last_turn[i] = turn;
		}
		assert_in_range(used, 1, slots);
		now += length;
	}
	rotation_free(rotation);

	assert_in_range(now, (n_turns - n) * SLICE_USEC, (n_turns + n) * SLICE_USEC);
	for (size_t i = 0; i < n; i++) {
		assert_in_range(turns[i], turns[0] - 1, turns[0] + 1);
		assert_in_range(running[i], running[0] * 0.95, running[0] * 1.05);
	}
}

static void test_budget_is_kept_and_shares_are_equal(UNUSED void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 100; round++) {
		unsigned sizes[MAX_GROUPS], slots = 1 + test_random(&seed) % 8;
		size_t n = 1 + test_random(&seed) % MAX_GROUPS;

		for (size_t i = 0; i < n; i++)
			sizes[i] = 1 + test_random(&seed) % slots;
		check_budget_and_shares(sizes, n, slots, seed);
	}
}

static void test_groups_that_fit_always_count(UNUSED void **state)
{
	struct rotation *rotation;

	assert_ok(rotation_new((unsigned[]){ 2, 1, 3 }, 3, 6, SLICE_USEC, 0, &rotation));
	for (int turn = 0; turn < 100; turn++) {
		bool active[3];

		rotation_next(rotation, active);
		assert_true(active[0] && active[1] && active[2]);
	}
	rotation_free(rotation);
}

#ifdef __SANITIZE_ADDRESS__
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));

static volatile size_t allocations;

static void count_malloc(UNUSED const volatile void *pointer, UNUSED size_t size)
{
	allocations++;
}

static void ignore_free(UNUSED const volatile void *pointer)
{
}

static void test_turns_allocate_nothing(UNUSED void **state)
{
	struct rotation *rotation;
	bool active[3];

	__sanitizer_install_malloc_and_free_hooks(count_malloc, ignore_free);
	assert_ok(rotation_new((unsigned[]){ 2, 1, 2 }, 3, 3, SLICE_USEC, 0, &rotation));
	assert_true(allocations > 0);
	allocations = 0;
	for (int turn = 0; turn < 100; turn++)
		rotation_next(rotation, active);
	assert_int_equal(allocations, 0);
	rotation_free(rotation);
}
#else
static void test_turns_allocate_nothing(UNUSED void **state)
{
	skip_because("allocations are counted through AddressSanitizer");
}
#endif

static void test_edges(UNUSED void **state)
{
	struct rotation *rotation = NULL;
	bool active[2];

	assert_int_equal(rotation_new((unsigned[]){ 3 }, 1, 2, SLICE_USEC, 0, &rotation), -EINVAL);
	assert_int_equal(rotation_new((unsigned[]){ 0 }, 1, 2, SLICE_USEC, 0, &rotation), -EINVAL);
	assert_int_equal(rotation_new((unsigned[]){ 1 }, 1, 2, 0, 0, &rotation), -EINVAL);
	assert_null(rotation);

	assert_ok(rotation_new(NULL, 0, 1, SLICE_USEC, 0, &rotation));
	assert_int_equal(rotation_next(rotation, NULL), SLICE_USEC);
	rotation_free(rotation);

	assert_ok(rotation_new((unsigned[]){ 1, 1 }, 2, 1, 1, 0, &rotation));
	assert_int_equal(rotation_next(rotation, active), 1);
	rotation_free(rotation);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_bursts_in_step_cannot_hide),
		cmocka_unit_test(test_round_robin_is_fooled_by_them),
		cmocka_unit_test(test_no_period_resonates),
		cmocka_unit_test(test_budget_is_kept_and_shares_are_equal),
		cmocka_unit_test(test_groups_that_fit_always_count),
		cmocka_unit_test(test_turns_allocate_nothing),
		cmocka_unit_test(test_edges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
