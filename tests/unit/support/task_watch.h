/* What the tests of the process watch and of the thread watch share. */
#pragma once

#include "support/puppet.h"
#include "support/recorder.h"

/* There is no proc connector. */
extern bool polling;
/* The command name that watch_name() looks for. */
extern char matching_name[16];

struct recorder *watch_name(void **state, enum watch_mode mode);

/* It is not started yet. `second` may be 0. */
struct recorder *list_ids(void **state, enum scope scope, pid_t first, pid_t second);

/* When a match has come and gone, all that happened before it has been dealt with. */
void catch_up(struct recorder *r);

void need_connector(const struct recorder *r);

void assert_covers(struct recorder *r, pid_t target, size_t count, const pid_t *expected);

#define COVERS(r, target, ...)                                                                     \
	assert_covers(r, (target)->tid, ARRAY_SIZE(((pid_t[]){ __VA_ARGS__ })),                    \
	              (pid_t[]){ __VA_ARGS__ })

int task_watch_teardown(void **state);

#define TEST(function)                                                                             \
	cmocka_unit_test_setup_teardown(function, recorder_setup, task_watch_teardown)

/*
 * Runs `tests` with the proc connector, and again in a network namespace, which has none. The
 * others run only with it.
 */
int run_task_watch_tests(const struct CMUnitTest *tests, size_t n_tests,
                         const struct CMUnitTest *once, size_t n_once);
