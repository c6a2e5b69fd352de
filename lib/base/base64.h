/* Base64 with padding, as in RFC 4648. Both append, and fail the buffer if memory runs out. */
#pragma once

#include "base/buffer.h"

void base64_encode(const void *data, size_t size, struct buffer *out);

/* False if the text is not base64. */
bool base64_decode(const char *text, struct buffer *out);
