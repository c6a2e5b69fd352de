/* What a preset asks of the machine before it chooses its events. */
#pragma once

#include "event/cpuid.h"
#include "event/event.h"

int offer_get_cpuid(struct event_catalog *catalog, struct cpuid *ret, struct error *error);

/* Whether cores run more than one thread. */
bool offer_has_smt(const struct event_catalog *catalog);

/* Whether there are cores of different types, each with its own PMU. */
int offer_is_hybrid(struct event_catalog *catalog, struct error *error);

/*
 * Whether every event of a list is known and can be counted; -EINVAL for bad syntax. sysfs lists
 * events that a guest's PMU lacks, so each hardware event is opened for a moment, and never
 * started. Without the privilege for that, sysfs is believed.
 */
int offer_has_events(struct event_catalog *catalog, const char *text, struct error *error);
