/*
 * A layout in a block, in the numbers and strings of format.h.
 *
 *   layout = SET EPOCH N_EVENTS N_METRICS GENERATION BY INTERVAL { event } { NAME TEXT }
 *   event  = FLAGS NAME [UNIT] SCALE
 *
 * FLAGS has bit 0 for a unit, 1 for a keyed event and 2 for a histogram. SCALE is the bits of a
 * double. Readers pass over any bytes that follow.
 */
#pragma once

#include "set/layout.h"

void block_layout_write(const struct layout *layout, struct buffer *out);

/* -EBADMSG if it is damaged. */
int block_layout_read(struct snapshot *in, struct layout **ret);

/* Points into the snapshot. Fails it on a string that is not UTF-8. */
const char *block_get_text(struct snapshot *in);

/* Fails the snapshot, and returns 0, for a number above `most`. */
uint64_t block_get_at_most(struct snapshot *in, uint64_t most);

static inline void block_put_text(struct buffer *out, const char *text)
{
	buffer_add(out, text, strlen(text) + 1);
}
