/* Sparklines: a character for each bin, as high as the highest sample in it. */
#pragma once

#include "view/timeline.h"

#define SPARK_WIDTH_MAX 160

/* Appends n characters. Only `low` itself gets the lowest one, and a gap is a space. */
void spark_add(struct buffer *out, const struct bin *bins, size_t n, double low, double high);
