/* What libFuzzer, or replay.c in its place, calls; and what the fuzzers share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), it is in every build. */
#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);    \
			abort();                                                                   \
		}                                                                                  \
	} while (0)

/* Between the pieces of an input that has several. */
#define SEPARATOR "|--|"

/* Takes the next piece off the input. After the last, they are empty. */
struct snapshot fuzz_take(struct snapshot *input);
/* The same as a string, which the caller frees. */
char *fuzz_take_text(struct snapshot *input);

/* Empties a temporary folder, which is removed at the exit, and returns its path. */
const char *fuzz_empty_folder(void);
/* Of a file in that folder. It is good until the next call. */
const char *fuzz_path(const char *name);
/* Returns fuzz_path(). */
const char *fuzz_write(const char *name, struct snapshot contents);

/* Aborts unless the buffer holds one JSON object. */
void fuzz_require_json(const struct buffer *text);
