/* A watch on its own loop, and a record of what it reports. It attaches as the engine does. */
#pragma once

#include "support/test.h"
#include "target/open_request.h"
#include "target/slice.h"
#include "target/watch_new.h"

#define RECORDER_TARGETS 6000

struct recorder {
	struct poller *poller;
	struct task_monitor *monitor;
	struct watch *watch;
	struct set_config config;
	enum watch_mode mode;
	/* Leaves it to the test to attach. */
	bool manual;
	/* What it answers to `has_run`. */
	bool running;

	struct target *targets[RECORDER_TARGETS];
	size_t count;
	size_t appeared, ended, renamed, detached, synced;
	/* Calls of `missed` with a target, and with NULL. */
	size_t missed, unreported;
	size_t missed_any;
};

/* For cmocka: *state is a recorder with no watch yet. */
int recorder_setup(void **state);
int recorder_teardown(void **state);

/* Starts a watch on recorder->config, in place of any other. */
int recorder_try(struct recorder *recorder, struct snapshot *saved, struct error *error);

/* Likewise, and runs the loop until it is synced. */
void recorder_start(struct recorder *recorder, const struct buffer *saved);

/* Frees the watch, and with it the monitor's notifications, as the death of the daemon would. */
void recorder_stop(struct recorder *recorder);

void recorder_attach(struct recorder *recorder, struct target *target);

/* By tid for a thread, and otherwise by pid; or by path. NULL if it is not a target now. */
struct target *recorder_task(const struct recorder *recorder, pid_t id);
struct target *recorder_cgroup(const struct recorder *recorder, const char *path);

/* Runs the loop once, for at most a few milliseconds. */
void recorder_turn(struct recorder *recorder);

#define run_until(recorder, condition)                                                             \
	for (uint64_t end_ = boot_usec() + USEC_PER_MINUTE; !(condition); recorder_turn(recorder)) \
		if (boot_usec() > end_)                                                            \
	fail_msg("waited a minute for %s", #condition)
