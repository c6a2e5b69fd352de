/*
 * What an event measures, where that is more than a perf counter can: the terms sum=, until=,
 * match=, key=, hist and owner on a tracepoint, and cpu-wait. Only the BPF engine serves these.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "event/field.h"

#define MATCH_LIMIT 4

/* The most that the filter of such an event has. An element is a character, ?, * or a [class]. */
#define MEASURE_COMPARISON_LIMIT 32
#define MEASURE_GLOB_LIMIT 63

/* What one occurrence adds to the value. */
enum measure_amount {
	AMOUNT_ONE,
	AMOUNT_FIELD,
	/* Nanoseconds until the second tracepoint. */
	AMOUNT_DURATION,
	AMOUNT_CPU_WAIT,
};

struct measure {
	enum measure_amount amount;
	/* For AMOUNT_FIELD: an integer. */
	struct tracepoint_field sum;

	/* For AMOUNT_DURATION: one plain tracepoint. */
	struct event_spec *until;
	/* Integers or strings, of the first tracepoint and the second. With none, the thread. */
	struct tracepoint_field match[2][MATCH_LIMIT];
	size_t n_match;

	/* It has parts: by `key`, a field of the first tracepoint, or for cpu-wait by cause. */
	bool keyed;
	struct tracepoint_field key;
	/* For key_names.h. NULL for cpu-wait. */
	struct key_names *key_names;
	bool hist;

	/* All that the first tracepoint's format file lists. */
	struct tracepoint_field *fields;
	size_t n_fields;
};
