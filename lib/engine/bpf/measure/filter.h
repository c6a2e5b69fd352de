/* Turns a filter into comparisons, each of which names the next. */
#pragma once

#include "engine/bpf/measure/operand.h"

/* Start from { 0 }. */
struct filter_program {
	struct comparison *comparisons;
	size_t count, capacity;
};

void filter_program_clear(struct filter_program *program);

/*
 * Returns the first comparison. `filter` may be NULL. -ENOENT if the record lacks one of its
 * fields, and -E2BIG if it is too large.
 */
int filter_program_build(struct filter_program *program, const struct filter_node *filter,
                         struct record_layout layout, uint64_t seed);
