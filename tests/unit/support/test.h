/* cmocka, with the headers that must come before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_ok(call) assert_int_equal((call), 0)

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		const char *text_ = (text);                                                        \
		if (!text_ || !strstr(text_, (part)))                                              \
			fail_msg("\"%s\" lacks \"%s\"", text_ ?: "(null)", (part));                \
	} while (0)

/* Like skip(), with the reason shown. */
#define skip_because(reason)                                                                       \
	do {                                                                                       \
		print_message("skipped: %s\n", (reason));                                          \
		skip();                                                                            \
	} while (0)

/* The next of a seeded sequence, for property tests. */
static inline uint64_t test_random(uint64_t *seed)
{
	uint64_t mixed = *seed = *seed * UINT64_C(6364136223846793005) + 1;

	mixed = (mixed ^ mixed >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	return mixed ^ mixed >> 29;
}

static inline uint64_t test_below(uint64_t *seed, uint64_t limit)
{
	return test_random(seed) % limit;
}

/* Adds a number to a digest. Digests are compared within one test, and never stored. */
static inline uint64_t test_digest(uint64_t digest, uint64_t number)
{
	digest = ((digest ^ number) + 1) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 29;
}
