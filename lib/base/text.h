/* Names from users and processes can hold any bytes. These keep them text wherever they go. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

/* The length of the valid UTF-8 character at the start of a string, or 0. code may be NULL. */
size_t text_decode(const char *string, uint32_t *code);

bool text_is_valid(const char *string);

/* Whether it is a glob, and not just a name. */
bool text_has_wildcard(const char *string);

/* Appends a glob that matches only the string. */
void text_add_as_glob(struct buffer *out, const char *string);

/* A copy with each byte of invalid UTF-8 written as \xNN, which the caller frees; or NULL. */
char *text_dup_valid(const char *string);

/* Frees *field and puts such a copy there, or NULL. Returns 1; 0 if it is the same; or -ENOMEM. */
int text_try_replace(char **field, const char *string);

/* Returns whether it did. */
static inline bool text_replace(char **field, const char *string)
{
	return text_try_replace(field, string) > 0;
}

/* Escapes control and direction-changing characters too: safe in a terminal or a log. */
void text_add_printable(struct buffer *out, const char *string);
