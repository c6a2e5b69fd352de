/* Which lines a report has, and in which order. */
#pragma once

#include "stat/line.h"

/* Returns an exit status, and has complained if --sort names nothing that the sets have. */
int stat_order_check(const struct stat_request *request, const struct stat_sets *sets);

/* Stops at the first error. */
int stat_order_visit(const struct stat_request *request, const struct stat_sets *sets,
                     const struct stat_result *result, stat_line_fn visit, void *userdata);
