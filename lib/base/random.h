/* For names that must not repeat, and for seeds. Not for secrets. */
#pragma once

#include <linux/random.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

/* GRND_INSECURE never waits for entropy, and a request this small is never cut short. */
static inline uint64_t random_u64(void)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_INSECURE) != sizeof(value))
		abort();
	return value;
}
