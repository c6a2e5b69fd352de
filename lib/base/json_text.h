/* jansson's parser, with this project's error codes. */
#pragma once

#include <errno.h>
#include <jansson.h>

/* As json_loadb(), with -ENOMEM or -EBADMSG on failure. `problem` may be NULL. */
static inline int json_parse(const char *data, size_t size, size_t flags, json_error_t *problem,
                             json_t **ret)
{
	errno = 0;
	*ret = json_loadb(data, size, flags, problem);
	return *ret ? 0 : errno == ENOMEM ? -ENOMEM : -EBADMSG;
}
