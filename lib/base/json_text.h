/*
 * Parses JSON, and tells a lack of memory from a mistake in the text.
 *
 * When jansson cannot grow its buffer for a token, it drops one byte and goes on. So it may succeed
 * with a wrong name or number. Only errno shows that, and jansson clears errno at each number. So
 * it gets the text a byte at a time, and errno is looked at in between.
 */
#pragma once

#include <errno.h>
#include <jansson.h>
#include <stdbool.h>

struct json_text {
	const char *next, *end;
	bool no_memory;
};

static inline size_t json_text_read(void *buffer, size_t size, void *userdata)
{
	struct json_text *text = userdata;

	text->no_memory |= errno == ENOMEM;
	if (text->no_memory || text->next == text->end || size == 0)
		return 0;
	*(char *)buffer = *text->next++;
	return 1;
}

/* As json_loadb(), with -ENOMEM or -EBADMSG on failure. `problem` may be NULL. */
static inline int json_parse(const char *data, size_t size, size_t flags, json_error_t *problem,
                             json_t **ret)
{
	struct json_text text = { data, size > 0 ? data + size : data };
	json_t *json;

	errno = 0;
	json = json_load_callback(json_text_read, &text, flags, problem);
	if (text.no_memory || errno == ENOMEM) {
		json_decref(json);
		return -ENOMEM;
	}
	if (!json)
		return -EBADMSG;
	*ret = json;
	return 0;
}
