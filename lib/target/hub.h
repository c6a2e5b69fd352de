/*
 * Within this folder: how watches of tasks hear from the hub.
 *
 * There are two sources. Events from the connector are in order and name each child's parent, but
 * may be lost or unavailable. A scan of /proc shows what exists, but not how it came about. Events
 * wait while a scan runs, so those that follow it may tell of things that it has already shown.
 *
 * A pidfd or /proc can know of a death before the events that led up to it have been read. So a
 * listener only notes such things, and acts in `settle` once the horizon has passed them.
 */
#pragma once

#include "target/census.h"
#include "target/connector.h"
#include "target/slice.h"
#include "target/watch.h"

/* Embed it in the listener's own data. Callbacks that fail bring on a scan. */
struct hub_listener {
	int (*event)(struct hub_listener *listener, struct task_event *event);
	/*
	 * Each living process of a scan, parents first. All have `changed` in a listener's first
	 * scan, and after a failure or a loss of events. May be NULL.
	 */
	int (*found)(struct hub_listener *listener, const struct census_entry *entry);
	int (*scanned)(struct hub_listener *listener);
	/* Returns 1 if the slice was too short. */
	int (*settle)(struct hub_listener *listener, struct slice slice);

	/* Call hub_update() after changing these. */
	bool wants_threads;
	bool wants_names;

	/* All that happened before this time has been told. */
	uint64_t horizon_usec;
	/* Events since the horizon are missing, and the next scan has to make up for them. */
	bool blind;
	/* No event is waiting. */
	bool caught_up;

	bool in_scan;
	bool has_scanned;
	struct hub_listener *prev, *next;
};

struct poller *hub_poller(const struct watch_hub *hub);

/* A scan follows. */
void hub_listen(struct watch_hub *hub, struct hub_listener *listener);
/* Safe on one that is not listening, if it is zeroed. */
void hub_unlisten(struct watch_hub *hub, struct hub_listener *listener);
void hub_update(struct watch_hub *hub);

/* Has `settle` called soon, with a horizon later than now. */
void hub_wake(struct watch_hub *hub);

/* Asks the kernel whether the listener has been told everything, up to this instant. */
bool hub_has_told_all(const struct watch_hub *hub, const struct hub_listener *listener);

const char *hub_note(const struct watch_hub *hub);

/* Pidfds come out of a small share of the fd limit. False when it is used up. */
bool hub_charge_pidfd(struct watch_hub *hub);
void hub_refund_pidfd(struct watch_hub *hub);
