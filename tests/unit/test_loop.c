#include <stdbool.h>

#include "base/cleanup.h"
#include "base/loop.h"
#include "support/test.h"

/* Enough for libevent's heap of timers to grow several times. */
#define N_TIMERS 70

static bool starved;
static size_t n_refused;

static void *reallocate(void *ptr, size_t size)
{
	n_refused += starved;
	return starved ? NULL : realloc(ptr, size);
}

static void count_call(UNUSED evutil_socket_t fd, UNUSED short what, void *calls)
{
	++*(unsigned *)calls;
}

static void test_a_timer_fires_once_whenever_memory_runs_out(UNUSED void **state)
{
	for (size_t n_fed = 0; n_fed < N_TIMERS; n_fed++) {
		struct event_base *base = event_base_new();
		struct event *timers[N_TIMERS];
		unsigned calls[N_TIMERS] = { 0 };

		for (size_t i = 0; i < N_TIMERS; i++) {
			timers[i] = evtimer_new(base, count_call, &calls[i]);
			starved = i >= n_fed;
			loop_schedule(timers[i], 0);
			loop_schedule(timers[i], 0);
			starved = false;
			assert_true(evtimer_pending(timers[i], NULL));
		}
		event_base_dispatch(base);
		for (size_t i = 0; i < N_TIMERS; i++) {
			assert_int_equal(calls[i], 1);
			loop_event_free(timers[i]);
		}
		event_base_free(base);
	}
	assert_true(n_refused >= N_TIMERS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_timer_fires_once_whenever_memory_runs_out),
	};

	event_set_mem_functions(malloc, reallocate, free);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
