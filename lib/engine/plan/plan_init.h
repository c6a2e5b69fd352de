/* Makes a plan from a set's config. It starts disabled. Clear it even on failure. */
#pragma once

#include "engine/plan/plan.h"

int plan_init(struct plan *plan, struct set_config *config);

/*
 * A plan for some of another's columns, in this order, with nothing known of them yet. They keep
 * their sched_groups.
 */
int plan_init_subset(struct plan *plan, const struct plan *whole, const size_t *columns,
                     size_t n_columns);
