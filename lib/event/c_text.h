/* Just enough of C's syntax to read the "print fmt" of a format file. Any text is safe to give. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

/* Skips white space, and then the token if it is next. */
bool c_take(const char **cursor, const char *token);

/* Takes a cast such as "(unsigned long)", if one is next. */
bool c_take_cast(const char **cursor);

/* Takes one or more string literals in a row, and appends what is between their quotes. */
bool c_take_string(const char **cursor, struct buffer *out);

/* The length of the identifier or number at the start. */
size_t c_word_length(const char *text);

/* The comma or the closing bracket that ends the expression at the start, or the end of the text.
 */
const char *c_expression_end(const char *text);

/* Gives the value of an identifier, which has no NUL; false if it is unknown. */
typedef bool (*c_lookup_fn)(void *userdata, const char *name, size_t length, uint64_t *ret);

/* Takes an expression of integer constants, in 64 bits. Casts change nothing. */
bool c_take_constant(const char **cursor, c_lookup_fn lookup, void *userdata, uint64_t *ret);
