/*
 * Events that the kernel schedules as one. The first member leads.
 *
 * The leader is opened disabled and the others enabled, and only the leader is ever toggled: a
 * member of another PMU that is added or enabled under a live leader counts nothing, or only part.
 * So an open group can lose members, but never gain one.
 */
#pragma once

#include "counter/cpu_map.h"
#include "counter/evsel.h"
#include "counter/thread_map.h"

/* Room for all of a set's events, and half of the 16 KiB that a group read may return. */
#define EVGROUP_LIMIT 1025

struct evgroup {
	struct evsel *members;
	/* Those that the kernel refused, each with its error. */
	struct evsel *refused;
	/* CPU_ANY alone for tasks. */
	struct cpu_map *cpus;

	/* Read all members through the leader, in one call a slot. */
	bool read_together;
	/* It counts on tasks, only while they run: not tracepoints, which others fire for them. */
	bool follows_run_time;
	/* For whichever member comes to lead. */
	bool pinned;
	bool exclusive;
	/* It takes hardware counters, so the kernel may run it for only part of the time. */
	bool hardware;
	bool enabled;
	/*
	 * It was stopped while it was wanted, so its own times do not tell how long it was wanted.
	 */
	bool interrupted;

	struct evgroup *prev, *next;
};

struct evgroup *evgroup_new(const int *cpus, size_t n_cpus);
void evgroup_free(struct evgroup *group);

/* The new member, or NULL. */
struct evsel *evgroup_add(struct evgroup *group, const struct perf_event_attr *attr, int tag);

/*
 * Opens every member on every CPU and thread, or none; cgroup_fd is -1 unless the target is one.
 * Threads that have exited and CPUs that are offline are left closed. -EAGAIN if a thread's fork
 * got in the way.
 */
int evgroup_open(struct evgroup *group, const struct thread_map *threads, int cgroup_fd);

/* As evsel_close(). */
void evgroup_close(struct evgroup *group, struct poller *poller);

int evgroup_set_enabled(struct evgroup *group, bool enabled);

/* Updates `now` in every open slot that can be read, and revives an evicted group. */
void evgroup_read(struct evgroup *group);
