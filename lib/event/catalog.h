/* The inside of struct event_catalog, for this folder alone. */
#pragma once

#include "event/cpuid.h"
#include "event/pmu.h"
#include "event/table.h"
#include "event/tracefs.h"

struct event_catalog {
	char *sysfs;
	struct pmu_list pmus;
	/* Empty until a preset asks for it. */
	struct cpuid cpuid;
	/* Each is opened by the first name that needs it. */
	struct tracefs tracefs;
	struct event_table table;
	struct libpfm *libpfm;
	/* What a misspelling may have meant, each with its NUL; listed by the first one. */
	struct buffer names;
	struct buffer tracepoint_names;
};

/* Reads `pmus`, once. */
int event_catalog_load(struct event_catalog *catalog, struct error *error);

static inline int event_catalog_load_table(struct event_catalog *catalog, struct error *error)
{
	return event_table_load(&catalog->table, catalog->sysfs, &catalog->pmus, error);
}

static inline bool event_catalog_is_hybrid(const struct event_catalog *catalog)
{
	return catalog->pmus.n_core > 1;
}
