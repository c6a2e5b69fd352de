/*
 * Functions return a negative errno. Those whose failure a person must read also fill a struct
 * error with one sentence: the mistake, and the way out.
 */
#pragma once

#include <errno.h>

#include "base/cleanup.h"

struct error {
	char message[512];
};

/* error may be NULL, and an argument may be its own message. */
void error_format(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Formats the message and yields code, which is read first: `return error_set(e, -errno, ...)`. */
#define error_set(error, code, ...)                                                                \
	({                                                                                         \
		int code_ = (code);                                                                \
		error_format((error), __VA_ARGS__);                                                \
		code_;                                                                             \
	})

#define error_no_memory(error) error_set((error), -ENOMEM, "out of memory")
