/* Tracepoints, named SUBSYSTEM:NAME. Either half may be a glob. */
#pragma once

#include "event/entry.h"
#include "event/format.h"

/*
 * Appends an event for each match, in name order, or returns -ENOENT with no message. While tracefs
 * cannot be read any name might exist, and becomes one unavailable event.
 */
int tracepoint_resolve(struct event_catalog *catalog, const char *pattern, struct event_list *list,
                       struct error *error);

/* Calls back for each match of a pattern with a colon. Without tracefs there are none. */
int tracepoint_browse(struct event_catalog *catalog, const char *pattern, event_browse_fn callback,
                      void *userdata);

/* Reads its format file into `format`, which the caller clears even after a failure. */
int tracepoint_read_format(struct event_catalog *catalog, const char *name,
                           struct tracepoint_format *format, struct error *error);
