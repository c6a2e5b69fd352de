/* The names that mean the same on every machine: hardware, cache and software events, and rNNN. */
#pragma once

#include "event/entry.h"
#include "event/pmu.h"

/* Sets type and config, if it is such a name. Letter case is free. */
bool generic_find(const char *name, struct perf_event_attr *attr);

/* Aims a hardware, cache or raw event at one core PMU of a hybrid machine. */
void generic_aim(struct perf_event_attr *attr, const struct pmu *pmu);

/* Appends the event, with a part for each core PMU if it is a hardware event. */
int generic_add(struct event_catalog *catalog, const struct perf_event_attr *attr,
                struct event_list *list, struct error *error);

int generic_browse(event_browse_fn callback, void *userdata);
