#include "view/spark.h"

#include <math.h>

#include "output/display.h"

#define LEVELS 8

void spark_add(struct buffer *out, const struct bin *bins, size_t n, double low, double high)
{
	static const char *const blocks[LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const ascii[LEVELS] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	const char *const *levels = display_is_unicode() ? blocks : ascii;

	for (size_t i = 0; i < n; i++) {
		double share = high > low ? (bins[i].max - low) / (high - low) : 0;
		size_t level = (size_t)ceil(fmin(fmax(share, 0), 1) * (LEVELS - 1));

		buffer_add_string(out, bins[i].measured ? levels[level] : " ");
	}
}
