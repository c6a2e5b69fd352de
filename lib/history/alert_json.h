/* The record of an alert as a store has it: the JSON of a struct stored_alert. */
#pragma once

#include <jansson.h>

#include "history/stored.h"
#include "set/alert_record.h"

/* The JSON is in `text`, and the set and the epoch are borrowed. */
int alert_json_encode(const char *set, const char *epoch, const struct alert_record *record,
                      struct buffer *text, struct stored_alert *ret);

/* The record's strings point into *ret_json, a new reference. -EBADMSG if it is no record. */
int alert_json_decode(const struct stored_alert *alert, struct alert_record *ret,
                      json_t **ret_json);

/*
 * Appends a Firing, from the last record of it. The steps are those of its clocks: when it began,
 * and at that record.
 */
int alert_json_add_firing(const char *set, const char *epoch, const struct alert_record *last,
                          int64_t since_step_usec, int64_t step_usec, struct buffer *out);

/* Appends the value, and takes it. NULL fails the buffer. */
int alert_json_add(struct buffer *out, json_t *value);
