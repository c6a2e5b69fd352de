/* Reads the kernel's own counters for a cgroup: cpu.stat, io.stat and the pressure files. */
#pragma once

#include "event/event.h"
#include "state/set_state.h"

#define STAT_BIT(stat) (1U << (stat))
#define IO_STATS (STAT_BIT(CGROUP_READ_BYTES) | STAT_BIT(CGROUP_WRITE_BYTES))

/* Start from { 0 }. A counter that is not in it is at 0. */
struct counter_list {
	struct cgroup_counter *counters;
	size_t count, capacity;
};

void counter_list_clear(struct counter_list *list);
int counter_list_add(struct counter_list *list, struct cgroup_counter counter);

/* Start from { 0 }. */
struct stat_files {
	/* Of cgroup2. NULL if there is none. */
	char *mount;
	/* The mount shows the machine's root cgroup, which in a container it may not. */
	bool has_root;
	/* For the file that is being read. */
	struct buffer text;
};

/* Start from { 0 }. Its memory is reused. */
struct stat_reading {
	struct counter_list list;
	/*
	 * For each stat that was asked for: 0, -ENOENT if the cgroup does not have it, -ENODEV if
	 * the cgroup has gone, or another error.
	 */
	int results[CGROUP_STAT_COUNT];
};

int stat_files_init(struct stat_files *files);
void stat_files_clear(struct stat_files *files);

/* *ret_why is NULL if some cgroup, or else the whole machine, can have the stat. */
int stat_files_check(struct stat_files *files, enum cgroup_stat stat, bool whole_machine,
                     const char **ret_why);

/* Why one cgroup's result is that error, and the way out; or NULL if it may pass by itself. */
const char *stat_files_explain(enum cgroup_stat stat, int error);

/* `stats` has a STAT_BIT() for each. A NULL path stands for the whole machine. */
void stat_files_read(struct stat_files *files, const char *path, uint64_t id, unsigned stats,
                     struct stat_reading *reading);
