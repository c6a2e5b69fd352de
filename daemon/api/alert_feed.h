/* The callers of Alerts. The changes of one turn of the loop reach each of them as one reply. */
#pragma once

#include <event2/event.h>

#include "set/alerts.h"

struct alert_feed;

int alert_feed_new(struct event_base *base, struct alert_feed **ret);

/* Its calls must have been released. */
void alert_feed_free(struct alert_feed *feed);

void alert_feed_add(struct alert_feed *feed, const struct alert *alert);

/* Sends the changes in hand now. */
void alert_feed_flush(struct alert_feed *feed);
