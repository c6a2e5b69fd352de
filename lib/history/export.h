/*
 * One call of Export, as the JSON of its replies: the blocks and alerts that a saved file needs to
 * answer for a range as the daemon would. It is driven like a history_query, and like that keeps no
 * pointer into the store or the ring.
 */
#pragma once

#include "history/alert_export.h"
#include "history/walk.h"

struct history_export;

/* Both requests are copied. It takes `memory`, as alert_export_new() does. */
int history_export_new(const struct history_request *request, const struct alert_request *alerts,
                       struct alert_batch *memory, struct history_export **ret);
void history_export_free(struct history_export *export);
DEFINE_AUTO(history_export, history_export_free)

/*
 * These do one short piece of work, and may append the parameters of one reply. They return 1 if
 * there is more, and 0 if not. Use them in this order; a source that is not there is left out.
 */
int history_export_read_store(struct history_export *export, struct history_store *store,
                              struct buffer *out, struct error *error);
/* -ERANGE, with nothing done, if the ring has dropped the next tick. It may be NULL. */
int history_export_read_ring(struct history_export *export, const struct history *ring,
                             struct buffer *out, struct error *error);
/* With 0 it has appended the last reply. */
int history_export_finish(struct history_export *export, struct buffer *out, struct error *error);

/* After -ERANGE: the ring now begins with this tick. The store may be read again. */
void history_export_fall_behind(struct history_export *export, uint64_t oldest_seq);
