/*
 * Reads one processor's events out of a user's copy of the kernel's pmu-events/arch folder, or of
 * Intel's perfmon repository. In both, mapfile.csv says which files belong to which processor.
 */
#pragma once

#include "event/cpuid.h"
#include "event/table_entry.h"

/* Far above Intel's largest file, which has 3 MiB, and its largest processor, with 4,500. */
#define TABLE_FILE_LIMIT (64 << 20)
#define TABLE_ENTRY_LIMIT 100000

/* Start from { 0 }. */
struct table_entries {
	struct table_entry *entries;
	size_t count;
	size_t capacity;
};

/*
 * Appends the events of that processor, which may be none. core_pmu is as for table_entry_parse().
 * -ENOENT if the folder has no mapfile.csv, and -EBADMSG for a file that cannot be used.
 */
int table_files_read(const char *folder, const struct cpuid *id, const char *core_pmu,
                     struct table_entries *out, struct error *error);
void table_entries_clear(struct table_entries *entries);
