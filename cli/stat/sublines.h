/* The lines that follow an event's own: its parts, and its distribution. */
#pragma once

#include "stat/line.h"

/*
 * Visits those that the format shows. --csv has every bucket, and the others a count and
 * percentiles. Only the table has a line for the parts that it leaves out.
 */
int stat_sublines_visit(const struct stat_request *request, const struct stat_line *line,
                        stat_line_fn visit, void *userdata);

/* Appends what perf's formats call it: "calls[read]", "p99(fsync)". */
void stat_subline_add_name(struct buffer *out, const struct stat_line *line);
