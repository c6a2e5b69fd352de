/* The processor vendors' event names, through libpfm4. */
#pragma once

#include "event/entry.h"
#include "event/pmu.h"

/*
 * Encodes a name with libpfm4's own modifiers, for one PMU or, given NULL, for any. -ENOENT has a
 * message only if the name is known and the rest is wrong.
 */
int vendor_encode(struct event_catalog *catalog, const char *name, const struct pmu *pmu,
                  struct perf_event_attr *ret, struct error *error);

/* Likewise, and appends the event. */
int vendor_resolve(struct event_catalog *catalog, const char *name, struct event_list *list,
                   struct error *error);

/* The names of the processors that libpfm4 finds in this machine. */
int vendor_browse(struct event_catalog *catalog, event_browse_fn callback, void *userdata);

/* After one of the above: why no vendor's name is known, or NULL. */
const char *vendor_problem(const struct event_catalog *catalog);
