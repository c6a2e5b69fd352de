/* The terms sum=, until=, match=, key=, hist and owner, read into an event's measure. */
#pragma once

#include "event/terms.h"

/* The first of the list that is one of those, or NULL. */
const char *measure_terms_find(const struct term_list *terms);

/*
 * Gives a tracepoint or cpu-wait the measure that the terms describe, if any. -ENOENT for a field
 * or a second tracepoint that this kernel lacks, which makes an optional event unavailable instead.
 * Of an event that is unavailable, only the syntax is checked.
 */
int measure_terms_apply(const struct term_list *terms, struct event_catalog *catalog,
                        struct event_spec *event, struct error *error);
