/* The made-up PMUs, from the file $COUNTERD_DOUBLE, which tests/harness/double.py writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RULE_LIMIT 64

/* A mask of counters has general ones from bit 0, fixed ones from 32, and top-down metrics here. */
#define FIRST_METRIC_COUNTER 48
#define NO_CPU (UINT64_MAX - 1)

enum double_kind {
	DOUBLE_X86,
	DOUBLE_ARM,
	DOUBLE_UNCORE,
	DOUBLE_MSR
};

struct double_pmu {
	uint64_t type, kind;
	/* The one CPU that has this kind of core, or UINT64_MAX if all do, or NO_CPU. */
	uint64_t cpu;
	uint64_t general_counters;
	/* The code of the event that the NMI watchdog has pinned, or 0. */
	uint64_t watchdog;
	/* An occurrence counts as 2 to this power. */
	uint64_t shift;

	/* The driver's table of generic events. A code of UINT64_MAX marks one as invalid. */
	struct double_generic {
		uint64_t type, config, code;
	} generics[RULE_LIMIT];
	size_t n_generics;

	/* The first whose range holds the masked code says which counters can take the event. */
	struct double_constraint {
		uint64_t mask, first, last, counters;
	} constraints[RULE_LIMIT];
	size_t n_constraints;
};

struct double_rules {
	/* The id of syscalls:sys_enter_write, and the fd that stands for a PMU of type 0. */
	uint64_t tracepoint, first_fd;
	/* Core PMUs come first. */
	struct double_pmu pmus[RULE_LIMIT];
	size_t n_pmus;
};

extern struct double_rules double_rules;
