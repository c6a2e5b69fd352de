/*
 * One call of History, as the JSON of its replies. It reads a store and then the set's ring, a
 * little at each call. It keeps no pointer into either, so both may change between two calls, and
 * it may move from one thread to another.
 */
#pragma once

#include <jansson.h>

#include "history/walk.h"

struct history_query;

/*
 * `set` is as List has it, and is copied. It describes the samples of the present epoch and
 * generation; others get only its `kept`. The parameters of a reply take at most max_bytes.
 */
int history_query_new(const struct history_request *request, const json_t *set, size_t max_bytes,
                      struct history_query **ret);
void history_query_free(struct history_query *query);
DEFINE_AUTO(history_query, history_query_free)

/*
 * These do one short piece of work, and may append the parameters of one reply that is not the
 * last. They return 1 if the source has more, and 0 if not.
 */
int history_query_read_store(struct history_query *query, struct history_store *store,
                             struct buffer *out, struct error *error);
/* -ERANGE, with nothing done, if the ring has dropped the next tick. It may be NULL. */
int history_query_read_ring(struct history_query *query, const struct history *ring,
                            struct buffer *out);

/* Once no source has more. Appends one reply, and returns 1 if another follows, or else 0. */
int history_query_finish(struct history_query *query, struct buffer *out);

/* All of the above for a store alone: appends one reply, and returns as history_query_finish(). */
int history_query_next(struct history_query *query, struct history_store *store, struct buffer *out,
                       struct error *error);

/* Whoever reads both sources sets it at first, and its ring_seq after -ERANGE. */
struct history_position *history_query_position(struct history_query *query);

/* Just past the last sample that has been appended; { 0 } before the first. */
struct history_position history_query_appended(const struct history_query *query);
