/*
 * Adds consecutive samples up into one. Once it has seen the rows and their parts, it allocates
 * nothing. Of a tick that is not the first of a sum, it reads only the rows that `changed` lists.
 */
#pragma once

#include "set/sample.h"

struct merge;

int merge_new(struct merge **ret);
/* One whose sums are summaries. It takes ticks and summaries, while sample_follows() holds. */
int merge_new_summary(struct merge **ret);
void merge_free(struct merge *merge);
DEFINE_AUTO(merge, merge_free)

/* How many samples were added since the last merge_take(). */
uint64_t merge_count(const struct merge *merge);

/*
 * Whether the sample may join those: it follows them directly, in the same epoch and generation.
 * One whose rows are all omitted joins only its like, or the rows' sums would be short unmarked.
 */
bool merge_accepts(const struct merge *merge, const struct sample *sample);

/* After a failure the merge is empty. */
int merge_add(struct merge *merge, const struct sample *sample);

/*
 * The sum, with its metrics computed again; NULL if there is none. It has only the parts and
 * buckets that changed. The next add starts afresh.
 */
const struct sample *merge_take(struct merge *merge);
