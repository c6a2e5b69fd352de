/* Data goes to standard output, and messages to standard error. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/cleanup.h"

/* Takes the character set from the locale, and makes a closed pipe a write error, not a signal. */
void output_init(void);

/* Prints "counterctl: MESSAGE" as one printable line on standard error, and returns status. */
int complain(int status, const char *format, ...) PRINTF(2, 3);
int complain_no_memory(void);

/* False once standard output is broken. Just stop then: output_finish() says why. */
bool output_flush(void);

/* The exit status, given the verb's. A write error is a failure; a reader that has left is not. */
int output_finish(int status);

/* Prints one line of JSON and drops the reference. NULL, as from json_pack(), gives -ENOMEM. */
int output_json(json_t *value);

/* A JSON string from any bytes, for json_pack()'s "o" and "o*". NULL gives NULL. */
json_t *output_json_text(const char *text);
