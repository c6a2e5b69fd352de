/* What a watch of targets saves for a reload or a restart. */
#pragma once

#include <sys/types.h>

#include "base/snapshot.h"

/* The numbers are in saved state. */
enum process_role {
	PROCESS_TARGET = 1,
	/* Counted with the target that it descends from. */
	PROCESS_DESCENDANT,
	/* It was born unobserved, and may be an orphan of the set. */
	PROCESS_UNKNOWN,
	/* Not in the set, but an ancestor or an older child of a target. */
	PROCESS_OUTSIDER,
	PROCESS_ROLE_LIMIT,
};

struct watch_state_task {
	pid_t pid;
	/* 0 unless it is a listed thread. */
	pid_t tid;
	/* In clock ticks, as /proc gives it. */
	uint64_t start;
	enum process_role role;
	char name[16];
	/* A target that is kept for its descendants. Its pid may be another process's. */
	bool exited;
	/* The engine knew of this target, so it may have counters. */
	bool reported;
	/* Its counters may not cover all of its descendants. */
	bool must_reopen;
	/* These two are as in struct process. */
	bool unproven;
	bool is_ancestor;
};

struct watch_state {
	/* Every process or listed thread of the set. A target comes before its descendants. */
	struct watch_state_task *tasks;
	size_t n_tasks;
	/* Unknown processes and outsiders. */
	struct watch_state_task *others;
	size_t n_others;
	/* The ids of the matching cgroups, if the set names them without globs. */
	uint64_t *cgroup_ids;
	size_t n_cgroup_ids;

	/* On CLOCK_BOOTTIME: all that happened before this time had been dealt with. */
	uint64_t synced_until_usec;
	/* The youngest process that the watch had seen, in the set or not; 0 before any. */
	uint64_t youngest_start;
	pid_t youngest_pid;
};

/* -EBADMSG if it is damaged. Version 1 does not say whether it lists threads, hence `tid_scope`. */
int watch_state_decode(struct snapshot *in, unsigned version, bool tid_scope,
                       struct watch_state *ret);
void watch_state_clear(struct watch_state *state);

/* Version 2 is any number of tasks and cgroups, and then the end. */
void watch_state_put_task(struct buffer *out, const struct watch_state_task *task);
void watch_state_put_cgroup(struct buffer *out, uint64_t id);
void watch_state_put_end(struct buffer *out, uint64_t synced_until_usec, uint64_t youngest_start,
                         pid_t youngest_pid);
