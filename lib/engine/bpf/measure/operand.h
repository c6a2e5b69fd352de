/* Where a program finds a field of a tracepoint. */
#pragma once

#include "engine/bpf/measure/sources.h"

/* The record that one tracepoint's program has. */
struct record_layout {
	const struct event_spec *event;
	/* NULL for the kernel's own record. */
	const struct source *raw;
};

/* -ENOENT if the record lacks the field. */
int operand_of_field(struct record_layout layout, const struct tracepoint_field *field,
                     struct operand *ret);
