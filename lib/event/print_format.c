#include "event/print_format.h"

#include <errno.h>

#include "base/array.h"

#define SYMBOL_LIMIT 4096

/* Takes REC->FIELD with the parentheses and casts around it. */
static bool take_field(const char **cursor, const char *field)
{
	while (c_take_cast(cursor) || c_take(cursor, "("))
		;
	if (!c_take(cursor, "REC->") || c_word_length(*cursor) != strlen(field) ||
	    !c_take(cursor, field))
		return false;
	while (c_take(cursor, ")"))
		;
	return true;
}

static bool is_just_field(const char *argument, const char *field)
{
	const char *end = c_expression_end(argument);

	/* As %pI4 takes a 32-bit address. */
	c_take(&argument, "&");
	return take_field(&argument, field) && argument >= end;
}

static const char *next_argument(const char *argument)
{
	argument = c_expression_end(argument);
	return *argument == ',' ? argument + 1 : "";
}

const char *print_format_conversion(const char *print, const char *field)
{
	const char *end = c_expression_end(print), *argument = next_argument(print);

	for (const char *p = print; p < end && *argument; p++) {
		if (*p != '%' || *++p == '%')
			continue;
		for (; p < end && strchr("-+ #0123456789.*hlLztj", *p); p++)
			if (*p == '*')
				argument = next_argument(argument);
		if (is_just_field(argument, field))
			return p;
		argument = next_argument(argument);
	}
	return "";
}

/* Takes a string, if one is next, as the name of the value. */
static int take_name(struct print_symbols *table, const char **cursor, uint64_t value)
{
	AUTO_CLEAR(buffer) name = { 0 };

	if (!c_take_string(cursor, &name) || name.size == 0 || table->count == SYMBOL_LIMIT)
		return name.failed ? -ENOMEM : 0;
	if (!buffer_string(&name) ||
	    ARRAY_RESERVE(table->symbols, table->capacity, table->count + 1) < 0)
		return -ENOMEM;
	table->symbols[table->count++] = (struct print_symbol){ value, buffer_take_string(&name) };
	return 0;
}

/* `p` is at the first argument. */
static int read_call(struct print_symbols *table, const char *p, c_lookup_fn lookup, void *userdata)
{
	int r = 0;

	for (p = c_expression_end(p); r == 0 && c_take(&p, ","); p = c_expression_end(p)) {
		const char *entry = p;
		uint64_t value;

		if (c_take(&entry, "{") && c_take_constant(&entry, lookup, userdata, &value) &&
		    c_take(&entry, ","))
			r = take_name(table, &entry, value);
	}
	/* FIELD ? __print_flags(...) : "none" */
	if (r == 0 && table->flags && c_take(&p, ")") && c_take(&p, ":"))
		r = take_name(table, &p, 0);
	return r;
}

/* The first argument of the next call of that function which takes the field, or NULL. */
static const char *find_call(const char *p, const char *function, const char *field)
{
	while ((p = strstr(p, function))) {
		const char *rest;

		/* With any _u64 at its end. */
		p += c_word_length(p);
		if (!c_take(&p, "("))
			continue;
		/* A mask leaves the values as they are. After a shift they would be others. */
		rest = p;
		if (take_field(&rest, field) && (*rest == ',' || *rest == '&'))
			return p;
	}
	return NULL;
}

int print_symbols_read(struct print_symbols *table, const char *print, const char *field,
                       c_lookup_fn lookup, void *userdata)
{
	const char *call = find_call(print, "__print_symbolic", field);

	/* Then another field says which holds, as kvm_exit has one for Intel and one for AMD. */
	if (call && find_call(call, "__print_symbolic", field))
		return 0;
	if (!call) {
		call = find_call(print, "__print_flags", field);
		table->flags = call;
	}
	return call ? read_call(table, call, lookup, userdata) : 0;
}

void print_symbols_clear(struct print_symbols *table)
{
	for (size_t i = 0; i < table->count; i++)
		free(table->symbols[i].name);
	free(table->symbols);
	*table = (struct print_symbols){ 0 };
}
