/* What expressions ask of the buckets of one value, over its interval. */
#pragma once

#include "config/expr.h"
#include "engine/breakdown.h"

/* How many occurrences there were. breakdown may be NULL. */
uint64_t histogram_count(const struct breakdown *breakdown);

/*
 * The bound of the first bucket by which this share of the occurrences is reached, and at least
 * one. The share is of EXPR_WHOLE_SHARE. NAN if there were none.
 */
double histogram_percentile(const struct breakdown *breakdown, unsigned share);
