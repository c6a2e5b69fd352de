#include "base/base64.h"

#include <resolv.h>

void base64_encode(const void *data, size_t size, struct buffer *out)
{
	size_t length = (size + 2) / 3 * 4;
	char *end = buffer_reserve(out, length + 1);

	if (end && b64_ntop(data, size, end, length + 1) >= 0)
		out->size += length;
	else
		out->failed = true;
}

bool base64_decode(const char *text, struct buffer *out)
{
	size_t room = strlen(text) / 4 * 3 + 3;
	char *end = buffer_reserve(out, room);
	int size = end ? b64_pton(text, (unsigned char *)end, room) : 0;

	if (size > 0)
		out->size += (size_t)size;
	return size >= 0;
}
