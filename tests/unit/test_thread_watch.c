/* The watch of threads: those of matching processes, and listed ones. */
#include <signal.h>

#include "support/task_watch.h"

static void test_threads(void **state)
{
	struct puppet *leader = puppet_new(matching_name, 0), *early = puppet_thread(leader), *late,
	              *child;
	struct recorder *r = watch_name(state, WATCH_THREADS);

	assert_int_equal(r->count, 2);
	late = puppet_thread(early);
	child = puppet_fork(leader);
	run_until(r, recorder_task(r, late->tid) && recorder_task(r, child->tid));
	assert_int_equal(recorder_task(r, late->tid)->id.pid, leader->tid);
	COVERS(r, late, late->tid);
	puppet_rename(late, "worker");
	run_until(r, r->renamed == 1);
	assert_string_equal(recorder_task(r, late->tid)->name, "worker");
	/* Nothing else in the process runs meanwhile. */
	puppet_exit(early);
	run_until(r, r->ended == 1);
	puppet_exit(leader);
	run_until(r, r->ended == 2);
	assert_int_equal(r->count, 2);
	puppet_exit(late);
	run_until(r, r->count == 1);
}

static void test_listed_threads_stand_alone(void **state)
{
	struct puppet *leader = puppet_new(matching_name, 0), *a = puppet_thread(leader),
	              *b = puppet_thread(a);
	struct recorder *r = list_ids(state, SCOPE_TID, a->tid, b->tid);
	AUTO_CLEAR(buffer) saved = { 0 };

	recorder_start(r, NULL);
	assert_int_equal(r->count, 2);
	watch_save(r->watch, &saved);
	puppet_exit(a);
	recorder_start(r, &saved);
	assert_int_equal(r->count, 1);
	puppet_thread(b);
	puppet_exit(b);
	run_until(r, r->count == 0);
	assert_int_equal(r->appeared, 1);
}

/* During any exec by another thread, the leader is a zombie for a moment. */
static void test_a_leader_that_has_gone_ends_though_its_tid_lives_on(void **state)
{
	struct puppet *leader = puppet_new(matching_name, 0), *thread = puppet_thread(leader);
	struct recorder *r = watch_name(state, WATCH_THREADS);

	puppet_exit(leader);
	assert_true(watch_target_has_gone(r->watch, recorder_task(r, leader->tid)));
	puppet_exec(thread, leader);
	run_until(r, r->ended == 2 && r->appeared == 3);
	run_until(r, strcmp(recorder_task(r, leader->tid)->name, "sleep") == 0);
	assert_ok(kill(leader->tid, SIGKILL));
	run_until(r, r->count == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_threads),
		TEST(test_listed_threads_stand_alone),
		TEST(test_a_leader_that_has_gone_ends_though_its_tid_lives_on),
	};

	return run_task_watch_tests(tests, ARRAY_SIZE(tests), NULL, 0);
}
