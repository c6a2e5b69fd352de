/* One event of one row, in the terms of perf stat. */
#pragma once

#include "config/set_config.h"
#include "output/human.h"
#include "set/sample.h"

struct stat_line {
	const struct event_spec *event;
	const struct sample_row *row;
	const struct value *value;

	/* "<not supported>" or "<not counted>"; NULL if there is a count. */
	const char *missing;
	/* The count is `amount` of `unit` if `scaled`, and otherwise the value's delta. */
	bool scaled;
	double amount;
	const char *unit;

	/* For how long it was measured, and which share of the time that is. */
	uint64_t run_nsec;
	double percent;

	/*
	 * A figure that follows from it, such as "insn per cycle". Its unit is NULL if none does.
	 */
	double derived;
	const char *derived_unit;
};

struct stat_line stat_line_get(const struct set_config *config, const struct sample *sample,
                               const struct sample_row *row, size_t event);
