/* What the buckets of a histogram say: how many occurrences there were, and how large. */
#pragma once

#include "view/reading.h"
#include "view/subtotals.h"

enum quantile {
	QUANTILE_P50,
	QUANTILE_P99,
	QUANTILE_MAX,
	QUANTILE_COUNT,
};

struct distribution {
	uint64_t count;
	/* As in an expression: the upper bound of the bucket that has it. Raw, and 0 if none has.
	 */
	uint64_t bounds[QUANTILE_COUNT];
};

struct distribution distribution_of(const struct breakdown *breakdown, enum subtotal_count count);

/* "p50", "p99" or "max". */
const char *quantile_name(enum quantile quantile);

/* Appends "count 101, p50 10.5ms, p99 12.6ms, max 201ms", or nothing if the count is 0. */
void distribution_add_sentence(struct buffer *out, const struct distribution *distribution,
                               const struct unit *unit, bool estimated);

/* Buckets are numbered from 0 by their bounds: 0 to 8, and then four to each power of two. */
unsigned bucket_number(uint64_t bound);
uint64_t bucket_bound(unsigned number);
