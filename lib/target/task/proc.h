/* What /proc says of tasks. Each function gives -ESRCH for one that is not there. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/error.h"
#include "base/suggest.h"
#include "counter/thread_map.h"

struct proc_stat {
	pid_t tid;
	pid_t parent;
	/* Of its process, with a zombie leader among them. */
	unsigned threads;
	/* In clock ticks since boot. With the tid, it tells a task from any other. */
	uint64_t start;
	bool zombie;
	/* It runs, waits for a CPU, or sleeps uninterruptibly: the states of a fork under way. */
	bool busy;
	/* It has made no exec since it was forked. */
	bool forked;
	/* Kernel threads have longer names than the 15 bytes of others. */
	char name[64];
};

/* A process's place in the order of births. */
struct proc_birth {
	uint64_t start;
	/* 0 comes before every pid. */
	pid_t pid;
};

static inline struct proc_birth proc_birth_of(const struct proc_stat *stat)
{
	return (struct proc_birth){ stat->start, stat->tid };
}

int proc_birth_compare(struct proc_birth a, struct proc_birth b);

/* Copies as much of a name as a target keeps. Returns whether that changed it. */
bool proc_copy_name(char to[16], const char *name);

int proc_stat_read(pid_t pid, pid_t tid, struct proc_stat *ret);

/* For a leader: a process outlives it for as long as it has other threads. */
static inline bool proc_stat_has_ended(const struct proc_stat *stat)
{
	return stat->zombie && stat->threads <= 1;
}

/* Like proc_stat_read(), but only for the task with that start time, and only while it lives. */
int proc_find_process(pid_t pid, uint64_t start, struct proc_stat *ret);
int proc_find_thread(pid_t pid, pid_t tid, uint64_t start, struct proc_stat *ret);

/* The next pid in a listing of /proc, or 0 at the end. */
pid_t proc_next(DIR *dir);

/* The id that was last given to a task, or 0 if that cannot be told. */
pid_t proc_last_pid(void);

int proc_process_of(pid_t tid, pid_t *ret);

/*
 * Whether a thread other than the leader began before `usec`, as boot_usec() tells it. An exec ends
 * all such threads, so the process has then made none since.
 */
bool proc_has_thread_from_before(pid_t pid, uint64_t usec);

/* For an id from a `pid` or `tid` list. -ESRCH unless it is a living process, or thread. */
int proc_read_listed_process(pid_t pid, struct proc_stat *ret, struct error *error);
int proc_read_listed_thread(pid_t tid, pid_t *ret_pid, struct proc_stat *ret, struct error *error);

/* Adds the child processes of a process that has these threads. */
int proc_children(pid_t pid, const struct thread_map *threads, struct thread_map *children);

/* Keeps `*cgroup` as in struct target, unless it cannot be read. Returns whether it changed. */
bool proc_update_cgroup(pid_t pid, pid_t tid, char **cgroup);

/* Offers the command names of the processes that there are, up to a bound. Safe on any thread. */
void proc_suggest(struct suggestion *suggestion);
