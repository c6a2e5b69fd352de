/* Opens counters as the daemon would, to see what the kernel says. */
#pragma once

#include <errno.h>

#include "counter/counts.h"
#include "counter/cpu_map.h"
#include "event/event.h"

#define TRIAL_INSTRUCTIONS_PER_TURN 2

enum trial_scope {
	TRIAL_OWN_USER_MODE,
	TRIAL_OWN_PROCESS,
	TRIAL_MACHINE,
};

/* Opens and closes a software event. */
int trial_scope(enum trial_scope scope);
int trial_cgroup(int cgroup_fd);

/* Opens and closes an event on this thread. */
int trial_open(const struct perf_event_attr *attr);

/*
 * Runs a loop under a group of `size` copies of an event, on a CPU that has the event's PMU, and
 * returns the leader's reading. -EXDEV if this process may run on no such CPU.
 */
int trial_run(const struct event_part *part, size_t size, uint64_t turns, struct counts *ret);

static inline bool trial_was_denied(int error)
{
	return error == -EACCES || error == -EPERM;
}
