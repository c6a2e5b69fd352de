/* Events that sysfs's formats encode: PMU/TERMS/, an alias on its own, and a table's name. */
#pragma once

#include "event/pmu.h"
#include "event/terms.h"

/* Whether any PMU answers to the name, prefix or glob. */
bool pmu_event_has_pmu(const struct event_catalog *catalog, const char *pattern);

/* Appends one event, with a part for each matching PMU that knows the terms. */
int pmu_event_resolve(struct event_catalog *catalog, const char *pattern,
                      const struct term_list *terms, struct event_list *list, struct error *error);

/* Likewise over every PMU that has this alias. -ENOENT with no message if none has. */
int pmu_event_resolve_alias(struct event_catalog *catalog, const char *alias,
                            const struct term_list *terms, struct event_list *list,
                            struct error *error);

/* Likewise for a name in the vendor's table, over all the boxes or core types that have it. */
int pmu_event_resolve_table(struct event_catalog *catalog, const char *name,
                            const struct term_list *terms, struct event_list *list,
                            struct error *error);

/* What an alias in sysfs stands for. -ENOENT if the PMU has none of that name. */
int pmu_event_encode_alias(struct event_catalog *catalog, const struct pmu *pmu, const char *alias,
                           struct perf_event_attr *ret);

/* Lays terms such as cmask=1 over each part of an event that was found by its name. */
int pmu_event_refine(struct event_catalog *catalog, const struct term_list *terms,
                     struct event_spec *event, struct error *error);
