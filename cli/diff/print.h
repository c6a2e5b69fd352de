/* A comparison for people, and for programs. */
#pragma once

#include "diff/difference.h"
#include "options.h"

struct diff_report {
	const struct catalog_set *set;
	const struct comparison *comparison;
	const struct difference *differences;
	size_t n_differences;
	/* The table too has every line. */
	bool all;
};

/* 0 or -ENOMEM. */
int diff_print(const struct diff_report *report, enum format format);
