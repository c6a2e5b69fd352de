/* One event of a vendor's JSON table, turned into the terms that a sysfs alias would have. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct table_entry {
	char *name;
	/* For pmu_matches(); NULL for the CPU's own PMU. */
	char *pmu;
	/* NULL if the table describes it in a way that is not understood. */
	char *terms;
	char *description;
	/* NULL and 1 for a plain count. */
	char *unit;
	double scale;
};

/*
 * core_pmu is for an event that names no unit, and may be NULL. Returns 1, or 0 for an object that
 * is no event, such as a metric. Clear the entry even on failure.
 */
int table_entry_parse(struct table_entry *entry, const json_t *object, const char *core_pmu,
                      bool arm);
void table_entry_clear(struct table_entry *entry);
