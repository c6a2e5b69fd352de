/* The rows that stand for CPUs: one for each CPU, core, socket or node, or the one row `all`. */
#pragma once

#include "config/set_config.h"
#include "counter/cpu_map.h"
#include "engine/rows/rows.h"

/* Start from { 0 }. It stays empty where each target has a row of its own. */
struct cpu_rows {
	/* By CPU number. A row is held for good, since a CPU that goes may return. */
	struct row **by_cpu;
	size_t count;
};

void cpu_rows_clear(struct cpu_rows *cpu_rows);

/* Gives each online CPU a row, and makes rows with no CPU online say so. */
int cpu_rows_update(struct cpu_rows *cpu_rows, struct rows *rows, const struct set_config *config,
                    const char *sysfs, const struct cpu_map *online);

/* NULL if the CPU has none. */
static inline struct row *cpu_rows_find(const struct cpu_rows *cpu_rows, int cpu)
{
	return (size_t)cpu < cpu_rows->count ? cpu_rows->by_cpu[cpu] : NULL;
}

/* sysfs does not tell where an offline CPU sits, and any may be offline by the next start. */
void cpu_rows_save(const struct cpu_rows *cpu_rows, struct buffer *out);
int cpu_rows_restore(struct cpu_rows *cpu_rows, struct rows *rows,
                     const struct cpu_row_state *saved);
