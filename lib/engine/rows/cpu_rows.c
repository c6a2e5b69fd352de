#include "engine/rows/cpu_rows.h"

#include "base/array.h"
#include "target/cpu/topology.h"

void cpu_rows_clear(struct cpu_rows *cpu_rows)
{
	free(cpu_rows->by_cpu);
	*cpu_rows = (struct cpu_rows){ 0 };
}

static int add(struct cpu_rows *cpu_rows, struct rows *rows, int cpu, const char *key)
{
	int r = ARRAY_RESERVE(cpu_rows->by_cpu, cpu_rows->count, (size_t)cpu + 1);

	if (r < 0 || cpu_rows->by_cpu[cpu])
		return r;
	r = rows_hold(rows, key, 0, &cpu_rows->by_cpu[cpu]);
	if (r == 0)
		rows_activate(rows, cpu_rows->by_cpu[cpu]);
	return r;
}

int cpu_rows_update(struct cpu_rows *cpu_rows, struct rows *rows, const struct set_config *config,
                    const char *sysfs, const struct cpu_map *online)
{
	if (by_is_targets(config->by))
		return 0;
	rows_touch_all(rows);
	for (size_t cpu = 0; cpu < cpu_rows->count; cpu++)
		if (cpu_rows->by_cpu[cpu])
			cpu_rows->by_cpu[cpu]->absence = REASON_OFFLINE;
	for (size_t i = 0; i < online->count; i++) {
		int cpu = online->cpus[i], r = 0;
		bool wanted = set_config_wants_cpu(config, cpu);
		struct topology_key key;

		/* The row `all` is there even when none of the set's CPUs is. */
		if (!wanted && config->by != BY_TOTAL)
			continue;
		if (!cpu_rows_find(cpu_rows, cpu))
			r = topology_key(sysfs, cpu, config->by, &key)
			            ?: add(cpu_rows, rows, cpu, key.text);
		if (r < 0)
			return r;
		if (!wanted && i == 0)
			cpu_rows->by_cpu[cpu]->absence = REASON_OFFLINE;
		if (wanted)
			cpu_rows->by_cpu[cpu]->absence = REASON_NONE;
	}
	return 0;
}

HOT void cpu_rows_save(const struct cpu_rows *cpu_rows, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_CPU_ROWS);

	for (size_t cpu = 0; cpu < cpu_rows->count; cpu++) {
		if (cpu_rows->by_cpu[cpu]) {
			snapshot_put_string(out, cpu_rows->by_cpu[cpu]->key);
			snapshot_put(out, cpu);
		}
	}
	snapshot_put_string(out, NULL);
	snapshot_end_section(out, section);
}

int cpu_rows_restore(struct cpu_rows *cpu_rows, struct rows *rows,
                     const struct cpu_row_state *saved)
{
	int r = 0;

	for (; r == 0 && saved; saved = saved->next)
		r = add(cpu_rows, rows, saved->cpu, saved->key);
	return r;
}
