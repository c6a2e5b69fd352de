/* A histogram over time: a row of cells for each bucket, the darker the more often it was hit. */
#pragma once

#include "history/report.h"

/*
 * Draws a map from `y` down for each of the rows that has buckets, all on the same scales. Returns
 * the height taken. Sets *has_gaps if it has shaded any time as not measured.
 */
double heat_maps_draw(struct buffer *svg, const struct report *report, size_t track,
                      const struct trace *const *traces, size_t n_traces, double y, bool *has_gaps);
