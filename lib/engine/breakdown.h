/* How one value splits up: into parts by a key, and into the buckets of a histogram. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The part that takes the keys past `max-keys`. It does not count against that limit. */
#define PART_OTHER "other"

struct subtotal {
	union {
		/* Of a part. Valid UTF-8, but with any characters. */
		char *name;
		/* Of a bucket: the most that an occurrence in it has, in the event's raw unit. */
		uint64_t bound;
	};
	uint64_t delta;
	uint64_t total;
};

/*
 * Start from { 0 }. Parts are in the order of strcmp(), and add up to the value. Buckets are in the
 * order of their bounds, and count occurrences.
 */
struct breakdown {
	struct subtotal *parts;
	struct subtotal *buckets;
	size_t n_parts, n_buckets;
	size_t parts_capacity, buckets_capacity;
	/* The delta was shared among the parts by estimate. It implies `estimated`. */
	bool sampled;
	/* The parts' totals hold such a share. */
	bool estimated;
};

void breakdown_clear(struct breakdown *breakdown);

/* NULL if there is none. */
struct subtotal *breakdown_find_part(const struct breakdown *breakdown, const char *name);

/* These find one, or add it at 0; NULL when out of memory. It is good until the next is added. */
struct subtotal *breakdown_get_part(struct breakdown *breakdown, const char *name);
struct subtotal *breakdown_get_bucket(struct breakdown *breakdown, uint64_t bound);
