/* The vendor's events for this machine, from $COUNTERD_EVENT_DIR or /etc/counterd/events. */
#pragma once

#include "event/entry.h"
#include "event/pmu.h"
#include "event/table_files.h"

/* Start from { 0 }. */
struct event_table {
	/* Sorted by name. */
	struct table_entries all;
	bool loaded;
	/* The outcome of that: 0, or -EBADMSG. */
	int error;
	/* Why it is broken, or empty although there is a folder; or "". */
	struct error problem;
};

/* Reads the files, once. Having none is no error. */
int event_table_load(struct event_table *table, const char *sysfs, const struct pmu_list *pmus,
                     struct error *error);
void event_table_clear(struct event_table *table);

/* The entry of that name, in any letter case, for one PMU or, given NULL, for any; or NULL. */
const struct table_entry *event_table_find(const struct event_table *table, const char *name,
                                           const struct pmu *pmu);

int event_table_browse(const struct event_table *table, const struct pmu_list *pmus,
                       event_browse_fn callback, void *userdata);
