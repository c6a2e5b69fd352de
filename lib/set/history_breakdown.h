/*
 * The parts and buckets of one row in a history record: only those that have a delta.
 *
 *   breakdowns = { [parts] [buckets] }
 *   parts      = list [MARKS]
 *   buckets    = list
 *   list       = [RESET] { DELTA [GAP] [key EARLIER] } END
 *   key        = BOUND | NUMBER [NAME]
 *
 * Each event has the lists that its terms ask for. MARKS follows one that is not empty.
 *
 * A subtotal is known by its position among all those of its value. GAP is how many are passed
 * over, and DELTA is the delta times two, plus one if there is a GAP. The first time that a
 * position is told, its key follows, and its total before this delta. After that the delta is
 * enough. Names are numbered through the block, and a NAME follows only a number that is new.
 *
 * RESET makes all positions untold: at the start of a block, when a new subtotal has shifted them,
 * or when a total has moved by anything but its delta. So the writer needs a bit for each subtotal,
 * and no copy of the totals.
 */
#pragma once

#include "base/arena.h"
#include "set/name_table.h"
#include "set/sample.h"

enum {
	LIST_END,
	LIST_RESET,
};

enum {
	MARK_SAMPLED = 1,
	MARK_ESTIMATED = 2,
};

/* What the records so far have said of one value's parts, or its buckets. Start from { 0 }. */
struct list_state {
	/* For the writer, a bit for each position that is told; for a reader, what was told there.
	 */
	struct buffer told;
	/* The writer's: of the keys and the totals of the last sample's subtotals. */
	uint64_t fingerprint;
};

/* A row has this many. */
static inline size_t list_state_count(const struct layout *layout)
{
	size_t count = 0;

	for (size_t i = 0; i < layout->n_events; i++)
		count += (size_t)layout->events[i].keyed + layout->events[i].histogram;
	return count;
}

/* Must see each row of each sample, before it is written. Returns whether any has a delta. */
bool breakdowns_observe(struct list_state *states, const struct layout *layout,
                        const struct value *values);

/* `names` are those of the block. */
int breakdowns_write(struct list_state *states, const struct layout *layout,
                     const struct value *values, struct name_table *names, struct buffer *out);

/* Start from { 0 }. */
struct breakdown_reader {
	/* Of the block. */
	char **names;
	size_t n_names, names_capacity;
	struct arena arena;

	/* Of the record. */
	struct subtotal *subtotals;
	size_t n_subtotals, subtotals_capacity;
	struct changed_value *changed;
	size_t n_changed, changed_capacity;
};

void breakdown_reader_clear(struct breakdown_reader *reader);
void breakdown_reader_begin_record(struct breakdown_reader *reader, bool whole);

/* The values must stay where they are until the next record. -EBADMSG if it is damaged. */
int breakdowns_read(struct breakdown_reader *reader, struct list_state *states,
                    const struct layout *layout, struct value *values, struct snapshot *in);

/* Sets `breakdown` in the values for which the record had one. */
void breakdown_reader_lend(struct breakdown_reader *reader);
