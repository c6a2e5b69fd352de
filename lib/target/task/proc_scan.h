/*
 * Every process, parents first, kept from one scan of /proc to the next. Start from { 0 }.
 *
 * A process cannot exec, rename itself, make a thread or exit without running. Anyone may read its
 * CPU clock, at a small part of the cost of its `stat`, so only those that have run are read again.
 * New ones are looked for among the latest pids, and seldom by listing /proc.
 */
#pragma once

#include "base/hash.h"
#include "target/slice.h"
#include "target/task/proc.h"

struct proc_scan_entry {
	/* As of when it last ran: it may have been orphaned since. */
	struct proc_stat stat;
	/*
	 * It is new, or has run since the scan before. The kernel does not add the very last
	 * moments of a thread to its process's clock, so the exit of one may go unseen.
	 */
	bool changed;
	/* No earlier scan has it. */
	bool is_new;

	/* 0 if it could not be had. */
	clockid_t clock;
	struct timespec cpu_time;
	struct proc_scan_entry *prev, *next;
	UT_hash_handle hh;
};

struct proc_scan {
	struct proc_scan_entry *processes;
	struct proc_scan_entry *by_pid;

	/* Makes the next scan read every process, and give it as changed. */
	bool read_all;

	/* A scan checks the known processes, and then tries recent pids or lists /proc. */
	struct proc_scan_entry *to_check;
	pid_t tried_pid, last_pid;
	bool must_list;
	DIR *dir;
	struct proc_scan_entry *newcomers;

	/* last_pid as of the latest listing, and of the one before it. */
	pid_t listed_pid, settled_pid;
	uint64_t listed_usec;
};

void proc_scan_clear(struct proc_scan *scan);

void proc_scan_begin(struct proc_scan *scan);

/* Reads on until the slice is over. Returns 1 once `processes` is complete. */
int proc_scan_read(struct proc_scan *scan, struct slice slice);
