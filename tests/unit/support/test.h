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
uint64_t test_random(uint64_t *seed);
