/* The ticks of a set's ring that answer a request. */
#pragma once

#include "history/walk.h"

/*
 * Fixes the range at the time of the call: fills in the rest of the request's present. `seq` is the
 * set's last tick, and the ring may be NULL.
 */
void ring_walk_begin(struct history_request *request, const struct layout *layout, uint64_t seq,
                     const struct history *ring);

/*
 * Returns an enum walk_result, or -ERANGE if the ring has dropped the next tick. The caller moves
 * the position past a sample once it has used it.
 */
int ring_walk_next(const struct history_request *request, struct history_position *position,
                   struct history_reader *reader, const struct history *ring, struct sample *ret);
