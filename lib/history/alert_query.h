/*
 * One call of AlertHistory, as the JSON of its replies. It does a little at each call, and may move
 * from one thread to another.
 */
#pragma once

#include "history/alert_source.h"

struct alert_query;

/* The request is copied. It takes `memory`, even on failure: a list, oldest first, or NULL. */
int alert_query_new(const struct alert_request *request, struct alert_batch *memory,
                    struct alert_query **ret);
void alert_query_free(struct alert_query *query);
DEFINE_AUTO(alert_query, alert_query_free)

/*
 * Does one short piece of work, and may append the parameters of one reply. Returns 1 if more is to
 * come, or 0 with the last reply. Without a store it answers from memory.
 */
int alert_query_next(struct alert_query *query, struct history_store *store, struct buffer *out,
                     struct error *error);
