/* One call as it came off the wire, checked as the Varlink specification (UAPI.20) asks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define VARLINK_MAX_REQUEST_BYTES ((size_t)16 * 1024)
#define VARLINK_MAX_REQUEST_DEPTH 32

/* A table of a method's parameters ends with an entry that has no name. */
struct varlink_field {
	const char *name;
	json_type type;
	bool required;
	/* For JSON_INTEGER. */
	int64_t minimum;
};

struct varlink_request {
	json_t *message;
	/* Both point into the message. parameters is NULL if there are none. */
	const char *method;
	json_t *parameters;
	bool more;
	bool oneway;
	bool upgrade;
};

/* text is without its NUL. -ELOOP if it is nested too deeply, -EBADMSG if it is not a call. */
int varlink_request_parse(const char *text, size_t size, struct varlink_request *ret,
                          struct error *error);
void varlink_request_clear(struct varlink_request *request);

/* The name of a parameter that is unknown, missing or wrong, or NULL. fields may be NULL. */
const char *varlink_request_check(const struct varlink_request *request,
                                  const struct varlink_field *fields);
