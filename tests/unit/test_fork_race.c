#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "support/test.h"
#include "target/slice.h"
#include "target/task/fork_race.h"

/* More than a race has rings for. */
#define COPIES 100

struct spinner {
	_Atomic pid_t tid;
	atomic_bool rest;
	sem_t end;
};

static void *spin(void *argument)
{
	struct spinner *spinner = argument;

	spinner->tid = gettid();
	while (!spinner->rest)
		continue;
	sem_wait(&spinner->end);
	return NULL;
}

static pthread_t start(struct spinner *spinner)
{
	pthread_t thread;

	sem_init(&spinner->end, false, 0);
	assert_int_equal(pthread_create(&thread, NULL, spin, spinner), 0);
	return thread;
}

static void stop(struct spinner *spinner, pthread_t thread)
{
	spinner->rest = true;
	sem_post(&spinner->end);
	pthread_join(thread, NULL);
}

static enum fork_race_verdict check_for(struct fork_race *race, uint64_t usec)
{
	uint64_t end = boot_usec() + usec;
	enum fork_race_verdict verdict;

	while ((verdict = fork_race_check(race)) == FORK_RACE_UNDECIDED && boot_usec() < end)
		usleep(1000);
	return verdict;
}

static void check_without_a_ring(bool with_birth, enum fork_race_verdict expected)
{
	struct spinner spinner = { 0 }, newborn = { .rest = true };
	pthread_t thread = start(&spinner), later = 0;
	enum fork_race_verdict running, asleep;
	AUTO(fork_race) race = NULL;
	pid_t tids[COPIES];

	for (uint64_t end = boot_usec() + USEC_PER_MINUTE; !spinner.tid; usleep(1000))
		assert_true(boot_usec() < end);
	for (size_t i = 0; i < COPIES; i++)
		tids[i] = spinner.tid;
	assert_ok(fork_race_new(&(struct thread_map){ tids, COPIES, COPIES }, true, &race));
	running = check_for(race, 50 * USEC_PER_MSEC);
	if (with_birth)
		later = start(&newborn);
	spinner.rest = true;
	asleep = check_for(race, USEC_PER_MINUTE);
	stop(&spinner, thread);
	if (with_birth)
		stop(&newborn, later);
	assert_int_equal(running, FORK_RACE_UNDECIDED);
	assert_int_equal(asleep, expected);
}

static void test_a_thread_without_a_ring_is_undecided_until_it_sleeps(UNUSED void **state)
{
	check_without_a_ring(false, FORK_RACE_NONE);
}

static void test_a_thread_without_a_ring_may_have_made_any_new_task(UNUSED void **state)
{
	check_without_a_ring(true, FORK_RACE_POSSIBLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thread_without_a_ring_is_undecided_until_it_sleeps),
		cmocka_unit_test(test_a_thread_without_a_ring_may_have_made_any_new_task),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
