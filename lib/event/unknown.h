/* The messages for names that nothing knows, with the nearest one that is known. */
#pragma once

#include "event/event.h"

/* Both return -ENOENT, or -ENOMEM. */
int unknown_event(struct event_catalog *catalog, const char *name, struct error *error);
int unknown_pmu(struct event_catalog *catalog, const char *name, struct error *error);
