/* The BPF programs on the real kernel, with a row for each process or thread. */
#include <pthread.h>
#include <sys/prctl.h>

#include "support/ledgers.h"

/* A task's last switch may come a moment after it has been reaped. */
static int ended_row(struct ledger *ledger, pid_t pid, bool leader)
{
	for (int tries = 0; tries < 10000; tries++, usleep(1000))
		for (int row = ledger_next(ledger, -1); row >= 0; row = ledger_next(ledger, row)) {
			const volatile struct ledger_header *header = ledger_header(ledger, row);

			if (header->state == LEDGER_ROW_LIVE && header->pid == pid &&
			    header->ended && leader == (header->tid == 0 || header->tid == pid))
				return row;
		}
	fail_msg("no row of process %d has ended", pid);
	return -1;
}

static void *thread_main(UNUSED void *argument)
{
	prctl(PR_SET_NAME, "second");
	call_getppid(200);
	return NULL;
}

static pid_t run_two_threads(long n)
{
	pid_t pid = start_child();
	pthread_t thread;

	if (pid == 0) {
		prctl(PR_SET_NAME, "first");
		call_getppid(n);
		_exit(pthread_create(&thread, NULL, thread_main, NULL)
		              ?: pthread_join(thread, NULL));
	}
	reap(pid);
	return pid;
}

static void assert_task(struct ledger *ledger, int row, const char *name, uint64_t calls)
{
	assert_string_equal((const char *)ledger_header(ledger, row)->name, name);
	assert_int_equal(sum(ledger, row, 0), calls);
}

static void test_brief_processes(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_PROCESSES, 50000);
	pid_t pids[20];

	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		pids[i] = run_two_threads((long)i);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		assert_task(ledger, ended_row(ledger, pids[i], true), "first", 200 + i);
	assert_int_equal(ledger_take_omitted(ledger), 0);
	assert_true(ledger->blocks[0].n_mapped < 50000);
}

static void test_brief_threads(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_THREADS, 50000);
	pid_t pid = run_two_threads(13);

	assert_task(ledger, ended_row(ledger, pid, true), "first", 13);
	assert_task(ledger, ended_row(ledger, pid, false), "second", 200);
}

static void *exec_main(UNUSED void *argument)
{
	call_getppid(9);
	execlp("true", "true", NULL);
	_exit(1);
}

static void test_a_thread_that_execs_ends_its_row(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_THREADS, 50000);
	pid_t pid = start_child();
	pthread_t thread;

	if (pid == 0)
		_exit(pthread_create(&thread, NULL, exec_main, NULL) ?: pause());
	reap(pid);
	assert_int_equal(sum(ledger, ended_row(ledger, pid, false), 0), 9);
}

static void test_tasks_without_a_row_are_counted(UNUSED void **state)
{
	AUTO(ledger) ledger = open_ledger(LEDGER_PROCESSES, 1);

	for (int i = 0; i < 30; i++)
		run_two_threads(0);
	assert_true(ledger_take_omitted(ledger) >= 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_brief_processes),
		cmocka_unit_test(test_brief_threads),
		cmocka_unit_test(test_a_thread_that_execs_ends_its_row),
		cmocka_unit_test(test_tasks_without_a_row_are_counted),
	};

	return cmocka_run_group_tests(tests, ledgers_setup, ledgers_teardown);
}
