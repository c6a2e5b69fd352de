#include "engine/bpf/measure/operand.h"

#include <sys/param.h>

#include "event/spec.h"

static enum operand_kind kind_of(const struct tracepoint_field *field, bool is_syscall)
{
	static const enum operand_kind implicit[] = {
		[FIELD_CURRENT_PID] = OPERAND_PID,
		[FIELD_CURRENT_CPU] = OPERAND_CPU,
		[FIELD_CURRENT_COMM] = OPERAND_COMM,
	};

	if (field->source != FIELD_IN_RECORD)
		return implicit[field->source];
	if (field->storage == FIELD_POINTER)
		return is_syscall ? OPERAND_USER_POINTER : OPERAND_KERNEL_POINTER;
	if (field->storage == FIELD_ARRAY)
		return field->type == FIELD_STRING ? OPERAND_STRING : OPERAND_BYTES;
	if (field->storage == FIELD_SCALAR && field->size > sizeof(uint64_t))
		return OPERAND_BYTES;
	if (field->storage == FIELD_SCALAR)
		return field->type == FIELD_SIGNED ? OPERAND_SIGNED : OPERAND_UNSIGNED;
	/* A program gets only the arguments of a system call, and not what the kernel adds. */
	if (is_syscall || field->type != FIELD_STRING)
		return OPERAND_NONE;
	return field->storage == FIELD_DATA_LOC ? OPERAND_DATA_LOC : OPERAND_REL_LOC;
}

int operand_of_field(struct record_layout layout, const struct tracepoint_field *field,
                     struct operand *ret)
{
	struct operand operand = {
		.kind = kind_of(field, event_spec_syscall_edge(layout.event)),
		.offset = field->offset,
		.size = MIN(field->size, TEXT_SIZE - 1),
	};

	if (layout.raw && field->source == FIELD_IN_RECORD) {
		int offset = source_offset_of(layout.raw, field);

		if (offset < 0)
			return -ENOENT;
		/* The low bytes of a number come first, and are what the kernel would have kept. */
		operand.offset = offset;
		if (field->type == FIELD_STRING && !source_is_of_one_call(layout.raw))
			operand = (struct operand){ OPERAND_STRING, offset,
				                    sizeof((struct raw_record){ 0 }.texts[0]) - 1 };
	}
	if (operand.kind == OPERAND_NONE)
		return -ENOENT;
	*ret = operand;
	return 0;
}
