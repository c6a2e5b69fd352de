/*
 * The encoding of saved state: a flat run of native 64-bit words and strings, cheap enough to write
 * on every tick. Each object has a save function, and reads the same fields back in the same order.
 * A reader that runs off the end or meets nonsense is `failed`, and yields zeros from then on.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct snapshot {
	const char *data;
	size_t size;
	bool failed;
};

static inline void snapshot_put(struct buffer *out, uint64_t value)
{
	buffer_add(out, &value, sizeof(value));
}

/* Several words, for the price of one. */
#define SNAPSHOT_PUT(out, ...)                                                                     \
	buffer_add((out), (const uint64_t[]){ __VA_ARGS__ },                                       \
	           sizeof((const uint64_t[]){ __VA_ARGS__ }))

static inline void snapshot_put_double(struct buffer *out, double value)
{
	buffer_add(out, &value, sizeof(value));
}

/* The most bytes that a varint takes. It has seven bits in each, the lowest first. */
#define SNAPSHOT_VARINT_MAX ((size_t)10)

/* For long runs of small numbers. Writes into reserved room, and returns the end. */
static inline char *snapshot_write_varint(char *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (char)(value | 0x80);
	*out++ = (char)value;
	return out;
}

static inline void snapshot_put_varint(struct buffer *out, uint64_t value)
{
	char *end = buffer_reserve(out, SNAPSHOT_VARINT_MAX);

	if (end)
		out->size = (size_t)(snapshot_write_varint(end, value) - out->data);
}

/* string may be NULL. */
void snapshot_put_string(struct buffer *out, const char *string);

/* A section has its length in front, so a reader can pass over it. End it with begin's result. */
size_t snapshot_begin_section(struct buffer *out);
void snapshot_end_section(struct buffer *out, size_t section);

/* A buffer's contents, as a section. */
void snapshot_put_buffer(struct buffer *out, const struct buffer *buffer);

uint64_t snapshot_get(struct snapshot *in);
double snapshot_get_double(struct snapshot *in);
uint64_t snapshot_get_varint(struct snapshot *in);

/* For what was saved with buffer_add(). */
void snapshot_get_bytes(struct snapshot *in, void *ret, size_t size);

/* Fails the reader on a value that is not below `limit`. */
uint64_t snapshot_get_below(struct snapshot *in, uint64_t limit);

/* A number of entries of at least one word each. Fails the reader if they cannot all follow. */
size_t snapshot_get_count(struct snapshot *in);

/* Points into the snapshot. NULL if NULL was saved, or on failure. */
const char *snapshot_get_string(struct snapshot *in);

/* The same for a string that has its NUL and no length in front. "" on failure. */
const char *snapshot_get_bare_string(struct snapshot *in);

struct snapshot snapshot_get_section(struct snapshot *in);

/* Appends a section's bytes to the buffer. */
void snapshot_get_buffer(struct snapshot *in, struct buffer *buffer);
