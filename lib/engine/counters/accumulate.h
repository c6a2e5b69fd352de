/* From an evlist's readings to the tallies of rows. This is the inner loop of a tick. */
#pragma once

#include "engine/plan/plan.h"
#include "engine/rows/cpu_rows.h"

/*
 * Reads the counters, and adds what they have gained to `row` or, if that is NULL, to the row of
 * each CPU. Without `commit` the same gain is added again by the next call.
 */
void accumulate_evlist(struct plan *plan, struct evlist *evlist, struct row *row,
                       const struct cpu_rows *cpu_rows, bool commit);
