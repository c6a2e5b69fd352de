/*
 * Within this folder: the watch of processes. process_discover.c turns what the hub tells into
 * families, and process_watch.c turns families into targets.
 */
#pragma once

#include "target/family.h"
#include "target/hub.h"
#include "target/watch_kind.h"

struct process_watch {
	struct watch base;
	struct hub_listener listener;
	struct families families;
	/* Heads that have news for the watch's user. */
	struct process_link *to_report;
	/* Deaths and attachments that wait for the horizon, oldest first. */
	struct process_link *to_settle;
};

/* NULL when out of memory. The process is a head, and will be reported if it stays one. */
struct process *process_watch_add(struct process_watch *watch, const struct proc_stat *stat,
                                  uint64_t since_usec);

void process_rename(struct process *process, const char *name);

/* The kernel has taken its counters away, at that time. */
void process_detach(struct process *process, uint64_t usec);

/* Has the counters of a whole family opened again. */
void process_reopen(struct process *head);

void process_mark_dead(struct process *process);

/* Asks the kernel, and marks it if it is dead. */
int process_check(struct process *process);

/* For a process whose pid has gone to another. */
void process_evict(struct process *process);

/* The hub's callbacks. */
int process_discover_event(struct hub_listener *listener, struct task_event *event);
int process_discover_found(struct hub_listener *listener, const struct census_entry *entry);
int process_discover_scanned(struct hub_listener *listener);
