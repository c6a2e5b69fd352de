/* Parses JSON safely when memory runs out, which jansson by itself does not. */
#pragma once

#include <jansson.h>

/*
 * As json_loadb(), with -ENOMEM or -EBADMSG on failure. `problem` may be NULL; its column and
 * position mean nothing. It takes 2047 levels of nesting, one less than jansson.
 */
int json_parse(const char *data, size_t size, size_t flags, json_error_t *problem, json_t **ret);
