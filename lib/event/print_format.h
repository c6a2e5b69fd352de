/* How the kernel prints one field, from the "print fmt" of its format file. */
#pragma once

#include "event/c_text.h"

/*
 * The conversion that prints the field as it is, from its letter on: "pI6c saddr=..." for %pI6c,
 * and "u" for %08lu. It points into `print`, or is empty.
 */
const char *print_format_conversion(const char *print, const char *field);

struct print_symbol {
	uint64_t value;
	char *name;
};

/* A table of __print_symbolic() or __print_flags(), in its order. Start from { 0 }. */
struct print_symbols {
	struct print_symbol *symbols;
	size_t count, capacity;
	/* Each value is a mask, and any number of them may be set. */
	bool flags;
};

/*
 * Reads the table that names the field's values, if there is just one. An entry whose value is
 * unknown to `lookup` or too odd is left out. Fails only for want of memory.
 */
int print_symbols_read(struct print_symbols *table, const char *print, const char *field,
                       c_lookup_fn lookup, void *userdata);
void print_symbols_clear(struct print_symbols *table);
