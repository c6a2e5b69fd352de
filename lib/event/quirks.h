/* What follows from an event's encoding on one PMU, however the event was written. */
#pragma once

#include "event/event.h"

/* Sets each part's `topdown`, and the event's `shift`; or finds that it cannot be counted. */
int quirks_apply(struct event_catalog *catalog, struct event_spec *event, struct error *error);
