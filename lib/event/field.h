/* A field of a tracepoint, as its format file describes it. */
#pragma once

#include <stdbool.h>

/* Where the kernel's filter finds a field's value. */
enum field_source {
	/* In the tracepoint's record, at `offset`. */
	FIELD_IN_RECORD,
	/* In the common_* header of the record, which the kernel fills after BPF programs ran. */
	FIELD_IN_HEADER,
	/* common_pid, the one field of that header that is known by other means. */
	FIELD_CURRENT_PID,
	FIELD_CURRENT_CPU,
	FIELD_CURRENT_COMM,
};

enum field_type {
	/* The format file cannot be read, so only the syntax is checked. */
	FIELD_ANY,
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_STRING,
};

/* What is at `offset`. */
enum field_storage {
	FIELD_SCALAR,
	/* An array, of characters or not. */
	FIELD_ARRAY,
	/* __data_loc: 16 bits of the value's offset in the record, and above them its length. */
	FIELD_DATA_LOC,
	/* __rel_loc: the same, with the offset counted from the end of this field. */
	FIELD_REL_LOC,
	/* The address of a string. For a `syscalls:` event it is in user memory. */
	FIELD_POINTER,
};

struct tracepoint_field {
	char name[64];
	enum field_source source;
	enum field_type type;
	enum field_storage storage;
	/* In bytes. The size of an array is that of all its elements. */
	unsigned offset, size;
};

static inline bool field_has_integer_size(const struct tracepoint_field *field)
{
	return field->size == 1 || field->size == 2 || field->size == 4 || field->size == 8;
}
