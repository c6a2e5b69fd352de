/*
 * The libevent loop, with the two threads that keep it from blocking. The last close() of a
 * tracepoint takes some 50 ms and holds up other tracepoint opens meanwhile, so both happen off the
 * loop; and they have a thread each, so that a queue of closes cannot keep a new target waiting.
 */
#pragma once

#include <event2/event.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "counter/pacer.h"
#include "counter/worker.h"

struct poller {
	struct event_base *base;
	struct worker *opener;
	struct worker *closer;
	/* Items on their way out, and how many fds of theirs the closer has yet to close. */
	struct batch *batches;
	struct event *flush;
	_Atomic size_t n_closing;
	/* Until when the loop's time for registering counters is spoken for. */
	uint64_t booked_usec;
	struct pacer pacer;
	struct event *resume_ticks;
};

/* One fd, -1 while there is none, and its registration with the loop. */
struct poller_item {
	int fd;
	struct registration *registration;
};

int poller_new(struct poller **ret);

/* Waits for the jobs and closes in hand. Every item and event must be gone by then. */
void poller_free(struct poller *poller);
DEFINE_AUTO(poller, poller_free)

/* Calls back for as long as the fd is readable, or once for each edge with EV_ET in `flags`. */
int poller_add(struct poller *poller, struct poller_item *item, short flags,
               event_callback_fn callback, void *userdata);

/* Leaves the fd open. Safe on an item that is not registered, and from its own callback. */
void poller_remove(struct poller_item *item);

/* Removes the item and closes its fd at once. */
void poller_item_close(struct poller_item *item);

/*
 * The same two for items that come by the thousand, or whose close() may block. No callback comes
 * afterwards; the work is done in slices and off the loop, in the order given. An fd that was
 * removed so may be added again at once, but must then be closed in this way too.
 */
void poller_remove_later(struct poller *poller, struct poller_item *item);
void poller_item_close_later(struct poller *poller, struct poller_item *item);

/* Takes an fd that is not in the loop. */
void poller_close_later(struct poller *poller, int fd);
