/* Every name that this machine knows: for people to look through, and to mend misspellings. */
#pragma once

#include "event/entry.h"

enum {
	/* perf's own names, and the aliases in sysfs. */
	BROWSE_KERNEL = 1 << 0,
	BROWSE_TRACEPOINTS = 1 << 1,
	BROWSE_VENDOR = 1 << 2,
};

int event_browse(struct event_catalog *catalog, unsigned sources, event_browse_fn callback,
                 void *userdata, struct error *error);

/* Why a walk finds no tracepoints, or NULL if it does. Good as long as the catalog. */
const char *event_browse_tracefs_problem(struct event_catalog *catalog);
