#include "base/snapshot.h"

HOT void snapshot_put_string(struct buffer *out, const char *string)
{
	size_t size = string ? strlen(string) + 1 : 0;

	snapshot_put(out, size);
	buffer_add(out, string, size);
}

HOT size_t snapshot_begin_section(struct buffer *out)
{
	snapshot_put(out, 0);
	return out->size;
}

HOT void snapshot_end_section(struct buffer *out, size_t section)
{
	uint64_t size = out->size - section;

	if (!out->failed)
		memcpy(out->data + section - sizeof(size), &size, sizeof(size));
}

static const char *take(struct snapshot *in, uint64_t size)
{
	const char *data = in->data;

	if (in->failed || size > in->size) {
		in->failed = true;
		return NULL;
	}
	in->data += size;
	in->size -= size;
	return data;
}

void snapshot_get_bytes(struct snapshot *in, void *ret, size_t size)
{
	const char *data = take(in, size);

	if (data)
		memcpy(ret, data, size);
	else
		memset(ret, 0, size);
}

uint64_t snapshot_get(struct snapshot *in)
{
	uint64_t value;

	snapshot_get_bytes(in, &value, sizeof(value));
	return value;
}

double snapshot_get_double(struct snapshot *in)
{
	double value;

	snapshot_get_bytes(in, &value, sizeof(value));
	return value;
}

uint64_t snapshot_get_varint(struct snapshot *in)
{
	const char *bytes = in->data;
	size_t size = in->failed ? 0 : in->size;
	uint64_t value = 0;

	for (size_t i = 0; i < size && i < SNAPSHOT_VARINT_MAX; i++) {
		value |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
		if (bytes[i] & 0x80)
			continue;
		in->data = bytes + i + 1;
		in->size = size - i - 1;
		return value;
	}
	in->failed = true;
	return 0;
}

uint64_t snapshot_get_below(struct snapshot *in, uint64_t limit)
{
	uint64_t value = snapshot_get(in);

	if (value < limit)
		return value;
	in->failed = true;
	return 0;
}

size_t snapshot_get_count(struct snapshot *in)
{
	return snapshot_get_below(in, in->size / sizeof(uint64_t));
}

const char *snapshot_get_string(struct snapshot *in)
{
	uint64_t size = snapshot_get(in);
	const char *string = size > 0 ? take(in, size) : NULL;

	if (string && string[size - 1] != '\0') {
		in->failed = true;
		return NULL;
	}
	return string;
}

const char *snapshot_get_bare_string(struct snapshot *in)
{
	return take(in, in->size > 0 ? strnlen(in->data, in->size) + 1 : 1) ?: "";
}

struct snapshot snapshot_get_section(struct snapshot *in)
{
	uint64_t size = snapshot_get(in);
	const char *data = take(in, size);

	return (struct snapshot){ .data = data, .size = data ? size : 0, .failed = in->failed };
}

void snapshot_put_buffer(struct buffer *out, const struct buffer *buffer)
{
	size_t section = snapshot_begin_section(out);

	buffer_add(out, buffer->data, buffer->size);
	snapshot_end_section(out, section);
}

void snapshot_get_buffer(struct snapshot *in, struct buffer *buffer)
{
	struct snapshot section = snapshot_get_section(in);

	buffer_add(buffer, section.data, section.size);
}
