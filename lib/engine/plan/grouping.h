/* Decides which columns count together, and in which kernel groups. */
#pragma once

#include "engine/plan/plan.h"

/* Both are for a plan that has its columns, and room for its sched_groups and parts. */
void grouping_choose(struct plan *plan);

/* columns[i] is where the plan's column i is in `whole`. */
void grouping_copy(struct plan *plan, const struct plan *whole, const size_t *columns);
