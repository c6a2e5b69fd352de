#include "counter/cpu_map.h"

#include <ctype.h>

#include "base/file.h"

static int compare_cpus(const void *left, const void *right)
{
	int a = *(const int *)left, b = *(const int *)right;

	return (a > b) - (a < b);
}

struct cpu_map *cpu_map_new(const int *cpus, size_t count)
{
	struct cpu_map *map = malloc(sizeof(*map) + count * sizeof(*cpus));

	if (!map)
		return NULL;
	for (size_t i = 0; i < count; i++)
		map->cpus[i] = cpus[i];
	qsort(map->cpus, count, sizeof(*cpus), compare_cpus);
	map->count = 0;
	for (size_t i = 0; i < count; i++)
		if (i == 0 || map->cpus[i] != map->cpus[map->count - 1])
			map->cpus[map->count++] = map->cpus[i];
	return map;
}

struct cpu_map *cpu_map_copy(const struct cpu_map *map)
{
	return cpu_map_new(map->cpus, map->count);
}

void cpu_map_free(struct cpu_map *map)
{
	free(map);
}

/* Reads a number and the space around it. Negative if there is none. */
static long parse_cpu(const char **cursor)
{
	const char *p = *cursor + strspn(*cursor, " \t");
	char *end;
	long cpu;

	if (!isdigit((unsigned char)*p))
		return -1;
	cpu = strtol(p, &end, 10);
	*cursor = end + strspn(end, " \t");
	return cpu;
}

int cpu_map_parse(const char *text, struct cpu_map **ret, struct error *error)
{
	bool listed[CPU_LIMIT] = { false };
	int cpus[CPU_LIMIT];
	struct cpu_map *map;
	size_t count = 0;

	for (const char *p = text; *(p += strspn(p, ", \t\n"));) {
		long first = parse_cpu(&p), last = first;

		if (first >= 0 && *p == '-') {
			p++;
			last = parse_cpu(&p);
		}
		if (first < 0 || last < 0)
			return error_set(error, -EINVAL,
			                 "\"%.64s\" is not a CPU list; write it like 0-3,8", text);
		if (last < first)
			return error_set(error, -EINVAL,
			                 "the CPU range %ld-%ld runs backwards; write %ld-%ld",
			                 first, last, last, first);
		if (last >= CPU_LIMIT)
			return error_set(error, -ERANGE,
			                 "CPU %ld does not exist (Linux has at most %d)", last,
			                 CPU_LIMIT);
		for (long cpu = first; cpu <= last; cpu++)
			listed[cpu] = true;
	}
	for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
		if (listed[cpu])
			cpus[count++] = cpu;
	map = cpu_map_new(cpus, count);
	if (!map)
		return error_no_memory(error);
	*ret = map;
	return 0;
}

int cpu_map_read(const char *sysfs, const char *list, struct cpu_map **ret)
{
	AUTO_FREE char *text = NULL;
	int r = file_read_string(&text, "%s/devices/system/cpu/%s", sysfs, list);

	return r < 0 ? r : cpu_map_parse(text, ret, NULL);
}

HOT int cpu_map_index(const struct cpu_map *map, int cpu)
{
	const int *found = bsearch(&cpu, map->cpus, map->count, sizeof(cpu), compare_cpus);

	return found ? (int)(found - map->cpus) : -ENOENT;
}

void cpu_map_format(const struct cpu_map *map, struct buffer *out)
{
	for (size_t first = 0, last; first < map->count; first = last + 1) {
		last = first;
		while (last + 1 < map->count && map->cpus[last + 1] == map->cpus[last] + 1)
			last++;
		buffer_printf(out, "%s%d", first ? "," : "", map->cpus[first]);
		if (last > first)
			buffer_printf(out, "-%d", map->cpus[last]);
	}
}
