/* One event or metric of one row, or a line below an event, in the terms of perf stat. */
#pragma once

#include "stat/result.h"

enum stat_line_kind {
	/* An event or a metric. All others have a parent. */
	LINE_VALUE,
	LINE_PART,
	LINE_BUCKET,
	LINE_COUNT,
	LINE_QUANTILE,
};

struct stat_line {
	const struct stat_row *row;
	const struct stat_cell *cell;
	const char *name;
	/* NULL for a metric, and with a parent. */
	const struct event_spec *event;

	enum stat_line_kind kind;
	/* The line of the event that it belongs to, whose cell it has. */
	const struct stat_line *parent;
	/* Of a part: "65%". */
	const char *share;
	/* Of a bucket. */
	uint64_t bound;

	/* "<not supported>" or "<not counted>"; NULL if there is a value. */
	const char *missing;
	/* The value is `amount` of `unit` if `scaled`, and otherwise exactly `count`. */
	bool scaled;
	uint64_t count;
	double amount;
	const char *unit;
	/* Not 0 if it is how long one occurrence took, which a table shows in a unit that fits. */
	double seconds_per_amount;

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

typedef int stat_line_fn(void *userdata, const struct stat_line *line);

/* `index` is that of a cell. */
struct stat_line stat_line_get(const struct stat_row *row, size_t index);

/* What an event's raw count is multiplied by to be in the unit of its line. */
double stat_line_scale(const struct stat_line *line);

bool stat_event_is_time(const struct event_spec *event);

/* The cgroup that a row stands for or lies in; "" for the machine. */
const char *stat_row_cgroup(const struct stat_row *row);
