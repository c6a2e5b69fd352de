#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <sys/param.h>

HOT void buffer_clear(struct buffer *buffer)
{
	if (!buffer->borrowed)
		free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

char *buffer_grow(struct buffer *buffer, size_t extra)
{
	size_t capacity = MAX(buffer->size + extra + 64, buffer->capacity * 2);
	char *owned = buffer->borrowed ? NULL : buffer->data;
	char *data = extra < SIZE_MAX / 4 ? realloc(owned, capacity) : NULL;

	if (!data) {
		buffer->failed = true;
		return NULL;
	}
	if (TAKE(buffer->borrowed, false))
		memcpy(data, buffer->data, buffer->size);
	buffer->data = data;
	buffer->capacity = capacity;
	return data + buffer->size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = 32; buffer_reserve(buffer, room);) {
		size_t available = buffer->capacity - buffer->size;
		va_list arguments;
		int length;

		va_start(arguments, format);
		length = vsnprintf(buffer->data + buffer->size, available, format, arguments);
		va_end(arguments);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		room = (size_t)length;
		if (room < available) {
			buffer->size += room;
			return;
		}
	}
}

const char *buffer_string(struct buffer *buffer)
{
	char *end = buffer_reserve(buffer, 1);

	if (!end || buffer->failed)
		return NULL;
	*end = '\0';
	return buffer->data;
}

char *buffer_take_string(struct buffer *buffer)
{
	char *string = buffer_string(buffer) ? TAKE_PTR(buffer->data) : NULL;

	buffer_clear(buffer);
	return string;
}
