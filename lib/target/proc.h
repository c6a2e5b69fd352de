/* What /proc says of tasks. Each function gives -ESRCH for one that is not there. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "counter/thread_map.h"

struct proc_stat {
	pid_t tid;
	pid_t parent;
	pid_t session;
	/* Of its process, with a zombie leader among them. */
	unsigned threads;
	/* In clock ticks since boot. With the tid, it tells a task from any other. */
	uint64_t start;
	/* Drawn at random by exec and kept by fork. 0 without the right to trace the task. */
	uint64_t stack;
	bool zombie;
	/* It runs, waits for a CPU, or sleeps uninterruptibly: the states of a fork under way. */
	bool busy;
	/* It has made no exec since it was forked. */
	bool forked;
	/* Kernel threads have longer names than the 15 bytes of others. */
	char name[64];
};

/* When a task was born: a start time is only good to a tick. */
struct birth {
	uint64_t earliest_usec;
	uint64_t latest_usec;
};

struct birth proc_birth(uint64_t start);

int proc_stat_read(pid_t pid, pid_t tid, struct proc_stat *ret);

/* For a leader: a process outlives it for as long as it has other threads. */
static inline bool proc_stat_has_ended(const struct proc_stat *stat)
{
	return stat->zombie && stat->threads <= 1;
}

/* Like proc_stat_read(), but only for the task with that start time, and only while it lives. */
int proc_find_process(pid_t pid, uint64_t start, struct proc_stat *ret);
int proc_find_thread(pid_t pid, pid_t tid, uint64_t start, struct proc_stat *ret);

/* Whether it has made no exec, and yet is no copy of its present parent: so it is an orphan. */
bool proc_is_stray_copy(const struct proc_stat *stat);

/* The next pid in a listing of /proc, or 0 at the end. */
pid_t proc_next(DIR *dir);

/* The id that was last given to a task, or 0 if that cannot be told. */
pid_t proc_last_pid(void);

int proc_process_of(pid_t tid, pid_t *ret);

/* Adds the child processes of a process that has these threads. */
int proc_children(pid_t pid, const struct thread_map *threads, struct thread_map *children);

/* Whether its last exec gave it privileges: 1 or 0. -EACCES without the right to trace it. */
int proc_exec_was_privileged(pid_t pid);

/* Whether its real and effective user or group differ now. Anyone may ask. */
bool proc_ids_differ(pid_t pid);

/* Whether an exec that gives privileges takes a task's counters away, as it does by default. */
bool proc_privileged_exec_detaches(void);
