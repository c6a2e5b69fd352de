#include "view/distribution.h"

#include <sys/param.h>

/* The bucket of 2^63. */
#define LAST_BUCKET 248

static const struct {
	const char *name;
	unsigned percent;
} quantiles[QUANTILE_COUNT] = { { "p50", 50 }, { "p99", 99 }, { "max", 100 } };

struct distribution distribution_of(const struct breakdown *breakdown, enum subtotal_count count)
{
	struct distribution result = { 0 };
	unsigned __int128 passed = 0;
	size_t next = 0;

	for (size_t i = 0; i < breakdown->n_buckets; i++)
		result.count += subtotal_get(&breakdown->buckets[i], count);
	for (size_t i = 0; result.count > 0 && i < breakdown->n_buckets; i++) {
		passed += subtotal_get(&breakdown->buckets[i], count);
		while (next < QUANTILE_COUNT &&
		       passed * 100 >= (unsigned __int128)result.count * quantiles[next].percent)
			result.bounds[next++] = breakdown->buckets[i].bound;
	}
	return result;
}

const char *quantile_name(enum quantile quantile)
{
	return quantiles[quantile].name;
}

void distribution_add_sentence(struct buffer *out, const struct distribution *distribution,
                               const struct unit *unit, bool estimated)
{
	if (distribution->count == 0)
		return;
	buffer_printf(out, "count %s%s", estimated ? "~" : "",
	              human_count(distribution->count).text);
	for (size_t i = 0; i < QUANTILE_COUNT; i++)
		buffer_printf(out, ", %s %s", quantiles[i].name,
		              reading_amount(distribution->bounds[i], estimated, unit).text);
}

unsigned bucket_number(uint64_t bound)
{
	unsigned power;

	if (bound <= 8)
		return (unsigned)bound;
	power = 63 - (unsigned)__builtin_clzll(bound - 1);
	return MIN(9 + 4 * (power - 3) + (unsigned)((bound - 1) >> (power - 2) & 3), LAST_BUCKET);
}

uint64_t bucket_bound(unsigned number)
{
	if (number <= 8)
		return number;
	number = MIN(number, LAST_BUCKET) - 9;
	return (uint64_t)(5 + number % 4) << (1 + number / 4);
}
