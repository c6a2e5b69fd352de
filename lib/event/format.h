/* The text of a tracepoint's format file, parsed: its fields, and how the kernel prints them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "event/field.h"

struct format_field {
	struct tracepoint_field field;
	/* The C type as declared, such as "dev_t" or "const void *"; of an array, its element's. */
	char type[64];
};

/* Start from { 0 }. */
struct tracepoint_format {
	/* "SUBSYSTEM:NAME". */
	char *name;
	/* The first `n_listed` are the file's. The rest the kernel gives to every tracepoint. */
	struct format_field *fields;
	size_t n_fields, n_listed, capacity;
	/* What follows "print fmt:", which is the arguments of a printf() in C; or empty. */
	char *print;
};

/* Takes any text, and fails only for want of memory. */
int tracepoint_format_parse(struct tracepoint_format *format, const char *name, const char *text);
void tracepoint_format_clear(struct tracepoint_format *format);

/* NULL if there is none, with an error that lists the fields that there are. */
const struct format_field *tracepoint_format_find(const struct tracepoint_format *format,
                                                  const char *name, struct error *error);

/* Appends a list like "dev, sector" to the error's message, of the fields that `suits` takes. */
void tracepoint_format_list(const struct tracepoint_format *format, const char *lead,
                            bool (*suits)(const struct tracepoint_field *field),
                            struct error *error);
