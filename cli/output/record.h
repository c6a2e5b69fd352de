/*
 * Flat objects for programs: JSON lines, or CSV with the same values under the same names. `fields`
 * is the CSV's header, such as "name,state"; a member that is absent is empty there.
 */
#pragma once

#include <jansson.h>

#include "options.h"

/* Prints what comes before the first record. */
void record_begin(enum format format, const char *fields);

/* Drops the reference. NULL, as from json_pack(), gives -ENOMEM. */
int record_print(enum format format, const char *fields, json_t *object);
