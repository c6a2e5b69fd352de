/* Quotas on a simulated clock, and the scheduler's order. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "support/test.h"
#include "varlink/scheduler.h"

static const struct varlink_quota quota = {
	.connections = 1000,
	.user_connections = 1024,
	.user_requests_per_second = 10000,
	.user_loop_percent = 25,
	.user_pushes_per_second = 50000,
	.user_pushed_bytes_per_second = 1000000000,
	.burst_seconds = 2,
};

/* How many steps of this cost a user who never rests gets in ten seconds. */
static uint64_t flood(uint64_t cost_usec, bool request)
{
	struct varlink_user user = { .quota = &quota };
	uint64_t now = USEC_PER_DAY, end = now + 10 * USEC_PER_SEC, steps = 0;

	for (; now < end; steps++) {
		varlink_user_charge(&user, now, cost_usec, request);
		now += cost_usec;
		now += varlink_user_delay(&user, now);
	}
	return steps;
}

static void test_cheap_requests_are_held_to_the_rate(UNUSED void **state)
{
	assert_in_range(flood(5, true), 120000 - 1, 120000 + 1);
}

static void test_costly_work_is_held_to_its_share(UNUSED void **state)
{
	assert_in_range(flood(2000, true), 1500 - 1, 1500 + 1);
	assert_in_range(flood(5, false), 600000 - 1, 600000 + 1);
}

/* How many of 100 replies, pushed each millisecond for ten seconds, go out. */
static uint64_t push(size_t size, bool privileged)
{
	struct varlink_user user = { .quota = &quota, .privileged = privileged };
	uint64_t taken = 0;

	for (uint64_t msec = 1; msec <= 10000; msec++)
		for (int i = 0; i < 100; i++)
			taken += varlink_user_take_push(&user, msec * USEC_PER_MSEC, size);
	return taken;
}

static void test_pushes_are_held_to_their_rates(UNUSED void **state)
{
	assert_in_range(push(500, false), 600000 - 50, 600000);
	assert_in_range(push(200000, false), 60000 - 5, 60000);
	assert_int_equal(push(200000, true), 1000000);
}

static void test_a_stopped_process_costs_no_lasting_debt(UNUSED void **state)
{
	struct varlink_user user = { .quota = &quota };

	varlink_user_charge(&user, USEC_PER_DAY, USEC_PER_HOUR, true);
	assert_int_equal(varlink_user_delay(&user, USEC_PER_DAY + USEC_PER_HOUR), 0);
}

static void test_a_debt_outlives_the_connection(UNUSED void **state)
{
	struct varlink_user *users = NULL;
	uint64_t due = clock_usec(CLOCK_MONOTONIC) + USEC_PER_HOUR;

	varlink_users_get(&users, 1001, &quota)->paid_usec = due;
	for (uid_t uid = 2000; uid < 2100; uid++)
		assert_non_null(varlink_users_get(&users, uid, &quota));
	assert_int_equal(HASH_COUNT(users), 2);
	assert_int_equal(varlink_users_get(&users, 1001, &quota)->paid_usec, due);
	varlink_users_free(users);
}

static size_t fill(struct varlink_user user, size_t *total)
{
	for (; user.connections < varlink_user_connection_limit(&user, *total); ++*total)
		user.connections++;
	return user.connections;
}

static void test_greedy_users_leave_room_for_others_and_for_root(UNUSED void **state)
{
	const struct varlink_user user = { .quota = &quota };
	size_t total = 0;

	assert_int_equal(fill(user, &total), 747);
	assert_int_equal(fill(user, &total), 187);
	for (int i = 0; i < 100; i++)
		fill(user, &total);
	assert_int_equal(fill(user, &total), 0);
	assert_int_equal(fill((struct varlink_user){ .quota = &quota, .privileged = true }, &total),
	                 3);
	assert_true(total <= quota.connections);
}

struct job_log {
	struct varlink_scheduler *scheduler;
	char order[32];
};

struct logged_task {
	struct varlink_task task;
	struct job_log *log;
	char name;
	int steps;
	useconds_t sleep_usec;
};

static bool run_logged(void *userdata)
{
	struct logged_task *logged = userdata;

	logged->log->order[strlen(logged->log->order)] = logged->name;
	usleep(logged->sleep_usec);
	if (--logged->steps > 0)
		varlink_scheduler_add(logged->log->scheduler, &logged->task);
	return true;
}

static void run_tasks(struct logged_task *tasks, size_t count, int flags, const char *expected)
{
	struct event_base *base = event_base_new();
	struct job_log log = { 0 };

	assert_ok(varlink_scheduler_new(base, &log.scheduler));
	for (size_t i = 0; i < count; i++) {
		tasks[i].log = &log;
		tasks[i].task.run = run_logged;
		tasks[i].task.userdata = &tasks[i];
		varlink_scheduler_add(log.scheduler, &tasks[i].task);
	}
	event_base_loop(base, flags);
	assert_string_equal(log.order, expected);
	varlink_scheduler_free(log.scheduler);
	event_base_free(base);
}

static void test_users_take_turns_and_so_do_their_tasks(UNUSED void **state)
{
	struct varlink_user many = { .quota = &quota }, one = { .quota = &quota };
	struct logged_task tasks[] = {
		{ .task.user = &many, .name = 'a', .steps = 2 },
		{ .task.user = &many, .name = 'b', .steps = 2 },
		{ .task.user = &one, .name = 'X', .steps = 3 },
	};

	run_tasks(tasks, ARRAY_SIZE(tasks), 0, "aXbXaXb");
}

static void test_a_user_in_debt_holds_up_nobody(UNUSED void **state)
{
	struct varlink_user debtor = { .quota = &quota }, other = { .quota = &quota };
	struct logged_task tasks[] = {
		{ .task.user = &debtor, .name = 'd', .steps = 1 },
		{ .task.user = &other, .name = 'o', .steps = 2 },
		{ .name = 'u', .steps = 1 },
	};

	debtor.paid_usec = clock_usec(CLOCK_MONOTONIC) + USEC_PER_HOUR;
	run_tasks(tasks, ARRAY_SIZE(tasks), EVLOOP_NONBLOCK, "uoo");
}

static void test_a_turn_ends_with_its_slice(UNUSED void **state)
{
	struct varlink_user user = { .quota = &quota };
	struct logged_task tasks[] = {
		{ .task.user = &user, .name = 'a', .steps = 9, .sleep_usec = 1000 },
		{ .task.user = &user, .name = 'b', .steps = 9, .sleep_usec = 1000 },
	};

	run_tasks(tasks, ARRAY_SIZE(tasks), EVLOOP_ONCE, "a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_cheap_requests_are_held_to_the_rate),
		cmocka_unit_test(test_costly_work_is_held_to_its_share),
		cmocka_unit_test(test_pushes_are_held_to_their_rates),
		cmocka_unit_test(test_a_stopped_process_costs_no_lasting_debt),
		cmocka_unit_test(test_a_debt_outlives_the_connection),
		cmocka_unit_test(test_greedy_users_leave_room_for_others_and_for_root),
		cmocka_unit_test(test_users_take_turns_and_so_do_their_tasks),
		cmocka_unit_test(test_a_user_in_debt_holds_up_nobody),
		cmocka_unit_test(test_a_turn_ends_with_its_slice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
