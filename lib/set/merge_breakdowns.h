/*
 * The parts and buckets of a merge. Only those with a delta are taken in, since a sample from
 * history has no others, and must merge to the same as a live one.
 */
#pragma once

#include "engine/breakdown.h"
#include "set/name_table.h"

/* Start from { 0 }. */
struct merge_breakdowns {
	/* By the index of their value. Until they are lent, a part's `bound` is its name's number.
	 */
	struct breakdown *sums;
	size_t capacity;
	struct name_table names;
	/* The least that they take as JSON. */
	size_t json_bytes;
	/* How many subtotals the sums have room for, used or not. */
	size_t room;
};

void merge_breakdowns_clear(struct merge_breakdowns *merged);

/* Empties them for the next span. */
void merge_breakdowns_reset(struct merge_breakdowns *merged);

/* Whether they have outgrown any message, so that further rows are of no use. */
bool merge_breakdowns_are_full(const struct merge_breakdowns *merged);

int merge_breakdowns_add(struct merge_breakdowns *merged, size_t index,
                         const struct breakdown *breakdown);

/* Once for each index, after the span's last add. NULL if nothing was added. */
const struct breakdown *merge_breakdowns_lend(struct merge_breakdowns *merged, size_t index);
