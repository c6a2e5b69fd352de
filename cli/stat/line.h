/* One event or metric of one row, in the terms of perf stat. */
#pragma once

#include "stat/result.h"

struct stat_line {
	const struct stat_row *row;
	const struct stat_cell *cell;
	const char *name;
	/* NULL for a metric. */
	const struct event_spec *event;

	/* "<not supported>" or "<not counted>"; NULL if there is a value. */
	const char *missing;
	/* The value is `amount` of `unit` if `scaled`, and otherwise exactly `count`. */
	bool scaled;
	uint64_t count;
	double amount;
	const char *unit;

	/* For how long it was measured, and which share of the time that is. */
	uint64_t run_nsec;
	double coverage;
	/* The same as perf's formats have it: below 100 unless the value is exact. */
	double percent;

	/* A figure that follows from it, such as "insn per cycle". With none, the unit is NULL. */
	double derived;
	const char *derived_unit;
	/* That figure is a rate for each second that the target was on a CPU, as perf has it. */
	bool by_cpu_time;
};

/* `index` is that of a cell. */
struct stat_line stat_line_get(const struct stat_row *row, size_t index);

/* The cgroup that a row stands for or lies in; "" for the machine. */
const char *stat_row_cgroup(const struct stat_row *row);
