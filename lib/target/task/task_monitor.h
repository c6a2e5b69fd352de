/*
 * What all watches of tasks share: the kernel's process events and the scans of /proc, both going
 * only while some watch listens.
 *
 * Events from the connector are in order and name each child's parent, but may be lost or
 * unavailable. A scan shows what exists, but not how it came about. A listener may be told of the
 * same thing by both, in either order.
 *
 * A pidfd or /proc can know of an exit before the events that led up to it have been read. So a
 * listener only notes such things, and acts in `settle` once all earlier events have been read.
 */
#pragma once

#include "counter/poller.h"
#include "target/slice.h"
#include "target/task/connector.h"
#include "target/task/proc_scan.h"

struct task_monitor;

int task_monitor_new(struct poller *poller, struct task_monitor **ret);
void task_monitor_free(struct task_monitor *monitor);

/* The rest is for lib/target. */

/* Embed it in the listener's own data. A callback that fails counts as lost events. */
struct task_listener {
	int (*event)(struct task_listener *listener, struct task_event *event);
	/* Each living process of a scan, parents first. May be NULL. */
	int (*found)(struct task_listener *listener, const struct proc_scan_entry *entry);
	int (*scanned)(struct task_listener *listener);
	/* Returns 1 if the slice was too short. */
	int (*settle)(struct task_listener *listener, struct slice slice);

	/* Call task_monitor_update() after changing these. */
	bool wants_threads;
	bool wants_names;

	/* All that happened before this time has been told. */
	uint64_t synced_until_usec;
	/* Events since then are missing. No later one is told until a scan has made up for them. */
	bool events_lost;

	bool in_scan;
	bool has_scanned;
	struct task_listener *prev, *next;
};

struct poller *task_monitor_poller(const struct task_monitor *monitor);
bool task_monitor_existed_at(const struct task_monitor *monitor, uint64_t usec);

/* Whether there is no connector, so that scans are all there is. */
bool task_monitor_is_scanning(const struct task_monitor *monitor);

/* Whether every event since that time has still to be told, as is usual in a reload. */
bool task_monitor_has_events_since(const struct task_monitor *monitor, uint64_t usec);

/* A scan follows. */
void task_monitor_listen(struct task_monitor *monitor, struct task_listener *listener);
/* Safe on one that is not listening, if it is zeroed. */
void task_monitor_unlisten(struct task_monitor *monitor, struct task_listener *listener);
void task_monitor_update(struct task_monitor *monitor);

/* Has `settle` called soon, with all that has happened until now told. */
void task_monitor_wake(struct task_monitor *monitor);

/* Tells the waiting events and settles, now. Returns whether the listener has been told all. */
bool task_monitor_sync(struct task_monitor *monitor, const struct task_listener *listener);

/* Asks the kernel the same, and tells nothing. */
bool task_monitor_has_told_all(const struct task_monitor *monitor,
                               const struct task_listener *listener);

const char *task_monitor_note(const struct task_monitor *monitor);

/* Pidfds come out of a small share of the fd limit. False when it is used up. */
bool task_monitor_charge_pidfd(struct task_monitor *monitor);
void task_monitor_refund_pidfd(struct task_monitor *monitor);
