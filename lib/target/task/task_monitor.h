/*
 * What all watches of tasks share: the kernel's process events, the scans of /proc and perf's
 * side-band records, all going only while some watch listens.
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
#include "target/task/side_band.h"

struct task_monitor;

int task_monitor_new(struct poller *poller, struct task_monitor **ret);
void task_monitor_free(struct task_monitor *monitor);

/* A CPU has come online. */
void task_monitor_add_cpu(struct task_monitor *monitor);

/* The rest is for lib/target. */

/* Embed it in the listener's own data. A callback that fails counts as lost events. */
struct task_listener {
	int (*event)(struct task_listener *listener, struct task_event *event);
	/* Each living process of a scan, parents first. May be NULL. */
	int (*found)(struct task_listener *listener, const struct proc_scan_entry *entry);
	int (*scanned)(struct task_listener *listener);
	/* Any but SIDE_BAND_LOST. Those that are waiting are told before each `settle`. */
	int (*record)(struct task_listener *listener, const struct side_band_record *record);
	/* Returns 1 if the slice was too short. */
	int (*settle)(struct task_listener *listener, struct slice slice);

	/* Call task_monitor_update() after changing these. */
	bool wants_threads;
	bool wants_names;

	/* `settle` may set this to be called again at that time. */
	uint64_t wake_usec;

	/* All that happened before this time has been told. */
	uint64_t synced_until_usec;
	/* Events since then are missing. No later one is told until a scan has made up for them. */
	bool events_lost;
	/* So are records, and with them any exec that took counters away. The same scan ends it. */
	bool records_lost;

	bool in_scan;
	bool has_scanned;
	struct task_listener *prev, *next;
};

struct poller *task_monitor_poller(const struct task_monitor *monitor);
struct fd_share *task_monitor_fd_share(struct task_monitor *monitor);

/* Whether there is no connector, so that scans are all there is. */
bool task_monitor_is_scanning(const struct task_monitor *monitor);

/* Whether some records are missing all the time, which no scan makes up for. */
bool task_monitor_lacks_records(const struct task_monitor *monitor);

/* Whether the tasks of a target must be followed, for their records to be had. */
bool task_monitor_needs_followers(const struct task_monitor *monitor);
void task_monitor_follow(struct task_monitor *monitor, const struct open_request *request,
                         struct side_band_follower *follower);

/* A scan follows. */
int task_monitor_listen(struct task_monitor *monitor, struct task_listener *listener);
/* It takes over from one that had been told all up to then. In a reload nothing need be lost. */
void task_monitor_resume(const struct task_monitor *monitor, struct task_listener *listener,
                         uint64_t usec);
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
