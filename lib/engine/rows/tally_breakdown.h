/*
 * What a tally does with its breakdown. There a total includes the delta, as it does in a value,
 * so that a readout can lend the breakdown as it is.
 */
#pragma once

#include "engine/breakdown.h"
#include "state/set_state.h"

/* A breakdown on the heap. */
void tally_breakdown_free(struct breakdown *breakdown);

/* NULL when out of memory. */
struct breakdown *tally_breakdown_copy(const struct breakdown *breakdown);

/* The part of that name or, past max_keys, PART_OTHER. NULL when out of memory. */
struct subtotal *tally_breakdown_get_part(struct breakdown *breakdown, const char *name,
                                          size_t max_keys);

/* The first leaves the totals as they are. The second takes the deltas out of them. */
void tally_breakdown_zero_deltas(struct breakdown *breakdown);
void tally_breakdown_undo_deltas(struct breakdown *breakdown);

/* The value's total has wrapped, to less than its delta. Shares that out among the parts. */
void tally_breakdown_wrap(struct breakdown *breakdown, uint64_t total);

/* One entry of SECTION_BREAKDOWNS. */
void tally_breakdown_save(const struct breakdown *breakdown, uint64_t serial, size_t column,
                          bool with_deltas, struct buffer *out);

/* The smallest parts past max_keys go into PART_OTHER. NULL when out of memory. */
struct breakdown *tally_breakdown_restore(const struct breakdown_state *saved, size_t max_keys);
