/*
 * A growing run of bytes. A failed allocation is remembered in `failed`, so a writer appends freely
 * and checks once. The memory is kept across buffer_reset(): steady reuse allocates nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"

struct buffer {
	char *data;
	size_t size;
	size_t capacity;
	bool failed;
	/* The memory is someone else's, until the contents outgrow it and move to the heap. */
	bool borrowed;
};

/* Frees the memory and leaves the buffer empty. */
void buffer_clear(struct buffer *buffer);

char *buffer_grow(struct buffer *buffer, size_t extra);

/* Returns the end of the contents with `extra` bytes of room behind it, or NULL. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (extra < buffer->capacity - buffer->size)
		return buffer->data + buffer->size;
	return buffer_grow(buffer, extra);
}

static inline void buffer_reset(struct buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	char *end = buffer_reserve(buffer, size);

	if (end && size > 0) {
		memcpy(end, data, size);
		buffer->size += size;
	}
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
	buffer_add(buffer, string, strlen(string));
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
	buffer_add(buffer, &c, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2, 3);

/* The contents with a NUL behind them, or NULL after a failure. */
const char *buffer_string(struct buffer *buffer);

/* Likewise, but the caller owns the string and the buffer is left empty. */
char *buffer_take_string(struct buffer *buffer);
