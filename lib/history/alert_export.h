/* The records that a saved file needs, to answer AlertHistory for a range as the daemon would. */
#pragma once

#include "history/alert_source.h"

struct alert_export;

/* As alert_query_new(). In the daemon, `memory` is from alert_memory_copy(). */
int alert_export_new(const struct alert_request *request, struct alert_batch *memory,
                     struct alert_export **ret);
void alert_export_free(struct alert_export *export);
DEFINE_AUTO(alert_export, alert_export_free)

/* It has read some records, and has none to give yet. */
#define ALERT_EXPORT_AGAIN 2

/*
 * Returns 1 with the next, in the order that history_file_add_alert() wants; the above; or 0 at the
 * end. A record is lent until the next call of this or of the store, which may be NULL.
 */
int alert_export_next(struct alert_export *export, struct history_store *store,
                      struct stored_alert *ret, struct error *error);
