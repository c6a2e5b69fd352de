/*
 * A reading of a counter, or the difference of two. The three numbers only mean something together.
 */
#pragma once

#include <stdint.h>

struct counts {
	uint64_t value;
	/* Nanoseconds that the event wanted to count, and that it did. */
	uint64_t enabled;
	uint64_t running;
};

static inline uint64_t counts_gain(uint64_t now, uint64_t before)
{
	return now > before ? now - before : 0;
}

/*
 * Never negative: a member's own times can lag those that a group read gave it. The value may wrap,
 * as that of an energy meter does within months.
 */
static inline struct counts counts_since(struct counts now, struct counts before)
{
	uint64_t value = now.value - before.value;

	return (struct counts){ .value = value > INT64_MAX ? 0 : value,
		                .enabled = counts_gain(now.enabled, before.enabled),
		                .running = counts_gain(now.running, before.running) };
}

static inline void counts_add(struct counts *sum, struct counts part)
{
	sum->value += part.value;
	sum->enabled += part.enabled;
	sum->running += part.running;
}

/*
 * value * wanted / measured, rounded, and at most INT64_MAX. The product needs 128 bits within
 * seconds. Scale differences only: a scaled lifetime total falls whenever the ratio does.
 */
static inline uint64_t counts_scale(uint64_t value, uint64_t wanted, uint64_t measured)
{
	unsigned __int128 scaled;

	if (wanted == measured || measured == 0)
		return value;
	scaled = ((unsigned __int128)value * wanted + measured / 2) / measured;
	return scaled > INT64_MAX ? INT64_MAX : (uint64_t)scaled;
}
