/* What Linux 6.12 and its drivers check before they open a hardware event. */
#pragma once

#include <linux/perf_event.h>

#include "rules.h"

#define GROUP_LIMIT 64

struct double_event {
	const struct double_pmu *pmu;
	/* What the driver would program, and on which counters it could. */
	uint64_t code, counters;
	bool leads, disabled;
};

/* The hardware events of a group. */
struct double_group {
	struct double_event events[GROUP_LIMIT];
	size_t count;
};

/* NULL for an event that is left to the real kernel. */
const struct double_pmu *admission_find_pmu(const struct perf_event_attr *attr);

/*
 * Adds an event of that PMU to the group, or returns the kernel's negative errno. `machine_wide`
 * means that it is for neither a task nor a cgroup.
 */
int admission_add(struct double_group *group, const struct perf_event_attr *attr, bool leads,
                  bool machine_wide, int cpu);

/* A group can be admitted and yet never get its counters. */
bool admission_can_run(const struct double_group *group);
