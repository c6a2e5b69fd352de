/* The callers of Alerts. The changes of one turn of the loop reach each of them as one reply. */
#pragma once

#include <event2/event.h>

#include "api/reply.h"

struct alert_feed;

int alert_feed_new(struct event_base *base, struct alert_feed **ret);

/* Its calls must have been released. */
void alert_feed_free(struct alert_feed *feed);

/* Answers a call of Alerts with what fires in the manager's sets, and holds it for the changes. */
void alert_feed_watch(struct alert_feed *feed, struct varlink_call *call,
                      const struct manager *manager);

void alert_feed_add(struct alert_feed *feed, const struct alert *alert);

/* Sends the changes in hand now. */
void alert_feed_flush(struct alert_feed *feed);
