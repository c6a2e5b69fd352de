/* An immutable, sorted set of CPU numbers. It may have holes, so a number is not an index. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"
#include "base/error.h"

/* The kernel's own largest NR_CPUS. */
#define CPU_LIMIT 8192

/* As a CPU number: wherever the task runs. */
#define CPU_ANY (-1)

struct cpu_map {
	size_t count;
	int cpus[];
};

/* Sorts the numbers and drops repeats. NULL when out of memory. */
struct cpu_map *cpu_map_new(const int *cpus, size_t count);
struct cpu_map *cpu_map_copy(const struct cpu_map *map);
void cpu_map_free(struct cpu_map *map);
DEFINE_AUTO(cpu_map, cpu_map_free)

/* "0-3,8". An empty text is an empty map. */
int cpu_map_parse(const char *text, struct cpu_map **ret, struct error *error);

/* One of the lists in SYSFS/devices/system/cpu: "online", "present" or "possible". */
int cpu_map_read(const char *sysfs, const char *list, struct cpu_map **ret);

/* The index of a CPU, or -ENOENT. */
int cpu_map_index(const struct cpu_map *map, int cpu);

static inline bool cpu_map_has(const struct cpu_map *map, int cpu)
{
	return cpu_map_index(map, cpu) >= 0;
}

/* Appends the form that cpu_map_parse() reads. */
void cpu_map_format(const struct cpu_map *map, struct buffer *out);
