#include "set/histogram.h"

uint64_t histogram_count(const struct breakdown *breakdown)
{
	uint64_t count = 0;

	for (size_t i = 0; breakdown && i < breakdown->n_buckets; i++)
		count += breakdown->buckets[i].delta;
	return count;
}

double histogram_percentile(const struct breakdown *breakdown, unsigned share)
{
	uint64_t count = histogram_count(breakdown), seen = 0;
	/* In integers, since 0.07 * 100 is a hair over 7 and would be rounded up to 8. */
	uint64_t rank =
	        count / EXPR_WHOLE_SHARE * share +
	        (count % EXPR_WHOLE_SHARE * share + EXPR_WHOLE_SHARE - 1) / EXPR_WHOLE_SHARE;

	for (size_t i = 0; count > 0 && i < breakdown->n_buckets; i++) {
		seen += breakdown->buckets[i].delta;
		if (seen > 0 && seen >= rank)
			return (double)breakdown->buckets[i].bound;
	}
	return NAN;
}
