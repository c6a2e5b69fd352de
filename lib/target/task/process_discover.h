/*
 * Decides from events and scans which processes belong to a set.
 *
 * A fork event names the parent. A scan shows only the present parent, and the kernel hands an
 * orphan to one of its ancestors. So a process that was born unobserved, and is a child of an
 * ancestor of some target, is `unknown`: it may have inherited counters, or have nothing to do with
 * the set. If it matches, the other targets are reopened without it.
 */
#pragma once

#include "target/task/process_table.h"

/* The callbacks of a table's listener. */
int process_discover_event(struct task_listener *listener, struct task_event *event);
int process_discover_record(struct task_listener *listener, const struct side_band_record *record);
int process_discover_found(struct task_listener *listener, const struct proc_scan_entry *entry);
int process_discover_scanned(struct task_listener *listener);

/* Adds a process that matches or is listed, as a target. */
int process_discover_target(struct process_table *table, const struct proc_stat *stat);

/* Records the children that a target has before it gets counters, so that opens leave them out. */
int process_discover_older_children(struct process *root);
