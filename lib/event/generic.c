#include "event/generic.h"

#include "base/number.h"
#include "event/catalog.h"
#include "event/spec.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
	const char *name, *alias;
	uint32_t type;
	uint64_t config;
	const char *description;
} generic_events[] = {
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "CPU cycles" },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired" },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES),
	  "accesses, mostly to the last cache" },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES), "misses, mostly of the last cache" },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired" },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES), "branches mispredicted" },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES), "bus cycles" },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
	  "cycles with nothing to issue" },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
	  "cycles unable to retire" },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at a fixed frequency" },
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "time, by each CPU's clock" },
	{ "task-clock", NULL, SOFTWARE(TASK_CLOCK), "time on a CPU" },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS), "page faults" },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "page faults served without I/O" },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "page faults that waited for I/O" },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "switches between tasks" },
	{ "cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES), "switches between cgroups" },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moves to another CPU" },
	{ "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses fixed up" },
	{ "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "instructions emulated" },
	{ "dummy", NULL, SOFTWARE(DUMMY), "always 0" },
	{ "bpf-output", NULL, SOFTWARE(BPF_OUTPUT), "always 0" },
};

/*
 * A cache event is CACHE[-OPERATION][-RESULT]. Each row below is one of the kernel's numbers with
 * its spellings: first the usual one, then for operations its plural.
 */
#define SPELLINGS 5
typedef const char *const spellings[SPELLINGS];

static spellings caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = { "L1-dcache", "l1-d", "l1d", "L1-data" },
	[PERF_COUNT_HW_CACHE_L1I] = { "L1-icache", "l1-i", "l1i", "L1-instruction" },
	[PERF_COUNT_HW_CACHE_LL] = { "LLC", "L2" },
	[PERF_COUNT_HW_CACHE_DTLB] = { "dTLB", "d-tlb", "Data-TLB" },
	[PERF_COUNT_HW_CACHE_ITLB] = { "iTLB", "i-tlb", "Instruction-TLB" },
	[PERF_COUNT_HW_CACHE_BPU] = { "branch", "bpu", "btb", "bpc" },
	[PERF_COUNT_HW_CACHE_NODE] = { "node" },
};

static spellings operations[] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = { "load", "loads", "read" },
	[PERF_COUNT_HW_CACHE_OP_WRITE] = { "store", "stores", "write" },
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = { "prefetch", "prefetches", "speculative-read",
	                                      "speculative-load" },
};

static spellings results[] = {
	[PERF_COUNT_HW_CACHE_RESULT_ACCESS] = { "refs", "Reference", "ops", "access" },
	[PERF_COUNT_HW_CACHE_RESULT_MISS] = { "misses", "miss" },
};

/* Nothing stores into code, and only data and instruction caches are prefetched into. */
static bool cache_allows(int cache, int operation)
{
	if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
		return operation == PERF_COUNT_HW_CACHE_OP_READ;
	return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

/* Takes a word and the dash after it, and returns its row, or -1. */
static int take_word(const char **cursor, spellings *rows, size_t n_rows)
{
	for (size_t row = 0; row < n_rows; row++)
		for (size_t i = 0; i < SPELLINGS && rows[row][i]; i++) {
			size_t length = strlen(rows[row][i]);
			const char *end;

			if (strncasecmp(*cursor, rows[row][i], length) != 0)
				continue;
			end = *cursor + length;
			if (*end && (*end != '-' || !end[1]))
				continue;
			*cursor = *end ? end + 1 : end;
			return (int)row;
		}
	return -1;
}

static bool find_cache(const char *name, struct perf_event_attr *attr)
{
	int cache = take_word(&name, caches, ARRAY_SIZE(caches));
	int operation = take_word(&name, operations, ARRAY_SIZE(operations));
	int result = take_word(&name, results, ARRAY_SIZE(results));

	if (operation < 0)
		operation = take_word(&name, operations, ARRAY_SIZE(operations));
	if (operation < 0)
		operation = PERF_COUNT_HW_CACHE_OP_READ;
	if (result < 0)
		result = PERF_COUNT_HW_CACHE_RESULT_ACCESS;
	if (cache < 0 || *name || !cache_allows(cache, operation))
		return false;
	attr->type = PERF_TYPE_HW_CACHE;
	attr->config = (unsigned)(cache | operation << 8 | result << 16);
	return true;
}

bool generic_find(const char *name, struct perf_event_attr *attr)
{
	uint64_t raw;

	for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++)
		if (strcasecmp(name, generic_events[i].name) == 0 ||
		    (generic_events[i].alias && strcasecmp(name, generic_events[i].alias) == 0)) {
			attr->type = generic_events[i].type;
			attr->config = generic_events[i].config;
			return true;
		}
	if (name[0] != 'r' || number_parse(name + 1, 16, &raw) < 0)
		return find_cache(name, attr);
	attr->type = PERF_TYPE_RAW;
	attr->config = raw;
	return true;
}

void generic_aim(struct perf_event_attr *attr, const struct pmu *pmu)
{
	if (attr->type == PERF_TYPE_RAW)
		attr->type = pmu->type;
	else
		attr->config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
}

int generic_add(struct event_catalog *catalog, const struct perf_event_attr *attr,
                struct event_list *list, struct error *error)
{
	bool software = attr->type == PERF_TYPE_SOFTWARE;
	struct event_spec *event;
	int r = event_list_add(list, software ? EVENT_SOFTWARE : EVENT_CORE, &event, error);

	if (r < 0)
		return r;
	/* With no core PMU in sysfs, the kernel still has the last word, at the open. */
	if (software || catalog->pmus.n_core == 0)
		return event_spec_add_part(event, software ? "software" : "cpu", attr, NULL, error);
	for (size_t i = 0; r >= 0 && i < catalog->pmus.count; i++) {
		const struct pmu *pmu = &catalog->pmus.pmus[i];
		struct perf_event_attr aimed = *attr;

		if (!pmu->core)
			continue;
		if (event_catalog_is_hybrid(catalog))
			generic_aim(&aimed, pmu);
		r = event_spec_add_part(event, pmu->name, &aimed, pmu->cpus, error);
	}
	return r;
}

static int browse_cache(int cache, event_browse_fn callback, void *userdata)
{
	char name[64];
	const struct event_entry entry = { name, EVENT_CORE, "" };
	int r = 0;

	for (int i = 0; r >= 0 && i < (int)ARRAY_SIZE(operations); i++) {
		if (!cache_allows(cache, i))
			continue;
		snprintf(name, sizeof(name), "%s-%s", caches[cache][0], operations[i][1]);
		r = callback(userdata, &entry);
		snprintf(name, sizeof(name), "%s-%s-misses", caches[cache][0], operations[i][0]);
		if (r >= 0)
			r = callback(userdata, &entry);
	}
	return r;
}

int generic_browse(event_browse_fn callback, void *userdata)
{
	const struct event_entry wall_time = { "duration_time", EVENT_WALL_TIME, "elapsed time" };
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(generic_events); i++) {
		bool software = generic_events[i].type == PERF_TYPE_SOFTWARE;
		struct event_entry entry = { generic_events[i].name,
			                     software ? EVENT_SOFTWARE : EVENT_CORE,
			                     generic_events[i].description };
		char description[64];

		r = callback(userdata, &entry);
		if (r < 0 || !generic_events[i].alias)
			continue;
		snprintf(description, sizeof(description), "the same as %s", entry.name);
		entry.name = generic_events[i].alias;
		entry.description = description;
		r = callback(userdata, &entry);
	}
	if (r >= 0)
		r = callback(userdata, &wall_time);
	for (int i = 0; r >= 0 && i < (int)ARRAY_SIZE(caches); i++)
		r = browse_cache(i, callback, userdata);
	return r;
}
