/* What is known of particular tracepoints: whom they are for, and which have raw programs. */
#pragma once

#include "engine/bpf/measure/abi.h"
#include "event/event.h"

struct source {
	/* A glob. */
	const char *tracepoint;
	enum owner_rule owner;
	/* The field that has the owner's request, packet, socket or task; and raw_record's subject.
	 */
	const char *subject;
	enum record_source record;
	/* How many of the tracepoint's arguments the raw program reads. */
	unsigned n_arguments;
	/* The fields in struct raw_record. */
	const char *numbers[RAW_NUMBERS];
	const char *texts[RAW_TEXTS];
};

/* Never NULL. */
const struct source *source_find(const char *tracepoint);

static inline bool source_is_of_one_call(const struct source *source)
{
	return source->record == SOURCE_CALL_ENTRY || source->record == SOURCE_CALL_EXIT;
}

/* Where the field is in the raw program's record, or -1. */
int source_offset_of(const struct source *source, const struct tracepoint_field *field);

/* For syscalls:*: the number of the call, or -1 if it is not known. */
int source_call_number(const char *tracepoint);
