/* The events that counterd makes itself, with no perf event behind them: cpu-wait and cgroup-*. */
#pragma once

#include "event/entry.h"

/* Appends the event, or returns -ENOENT with no message. Letter case is free. */
int builtin_resolve(const char *name, struct event_list *list, struct error *error);

int builtin_browse(event_browse_fn callback, void *userdata);
