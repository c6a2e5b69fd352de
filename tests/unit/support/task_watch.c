#include "support/task_watch.h"

#include <sched.h>

bool polling;
char matching_name[16];
static char glob[32];
static char *patterns[] = { glob };
static pid_t pids[2];

int task_watch_teardown(void **state)
{
	puppets_end_all();
	return recorder_teardown(state);
}

struct recorder *watch_name(void **state, enum watch_mode mode)
{
	struct recorder *r = *state;

	r->config = (struct set_config){ .scope = SCOPE_PROCESS,
		                         .patterns = patterns,
		                         .n_patterns = 1 };
	r->mode = mode;
	recorder_start(r, NULL);
	return r;
}

struct recorder *list_ids(void **state, enum scope scope, pid_t first, pid_t second)
{
	struct recorder *r = *state;

	pids[0] = first;
	pids[1] = second;
	r->config = (struct set_config){ .scope = scope, .pids = pids, .n_pids = second ? 2 : 1 };
	return r;
}

void catch_up(struct recorder *r)
{
	struct puppet *marker = puppet_new(matching_name, 0);

	run_until(r, recorder_task(r, marker->tid));
	puppet_exit(marker);
	run_until(r, !recorder_task(r, marker->tid));
	r->appeared--;
	r->ended--;
}

void need_connector(const struct recorder *r)
{
	if (watch_note(r->watch))
		skip_because(watch_note(r->watch));
}

void assert_covers(struct recorder *r, pid_t target, size_t count, const pid_t *expected)
{
	AUTO_CLEAR(thread_map) threads = { 0 }, children = { 0 };
	struct open_request *request;

	assert_non_null(recorder_task(r, target));
	assert_ok(open_request_new(r->watch, recorder_task(r, target), &request));
	assert_ok(open_request_list(request, &threads, &children));
	open_request_free(request);
	assert_int_equal(threads.count, count);
	for (size_t i = 0; i < count; i++)
		assert_true(thread_map_has(&threads, expected[i]));
}

int run_task_watch_tests(const struct CMUnitTest *tests, size_t n_tests,
                         const struct CMUnitTest *once, size_t n_once)
{
	int failed;

	snprintf(matching_name, sizeof(matching_name), "w%d-x", getpid());
	snprintf(glob, sizeof(glob), "w%d-*", getpid());
	failed = _cmocka_run_group_tests("connector", tests, n_tests, NULL, NULL);
	failed += _cmocka_run_group_tests("once", once, n_once, NULL, NULL);
	polling = unshare(CLONE_NEWNET) == 0;
	if (!polling)
		print_message("skipped the runs without the connector: needs root\n");
	else
		failed += _cmocka_run_group_tests("polling", tests, n_tests, NULL, NULL);
	return failed;
}
