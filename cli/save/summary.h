/* What `save` says that it wrote. It is read back from the file. */
#pragma once

#include "history/store.h"
#include "options.h"

struct save_summary {
	const char *set;
	/* Both are 0 if it has no samples. */
	uint64_t since_usec, until_usec;
	/* Before this it has only summaries; 0 if it has no ticks. */
	uint64_t ticks_since_usec;
	uint64_t n_ticks, n_alerts;
	uint64_t n_skipped;
};

/* Fills in all but `set` and n_skipped. */
int save_summary_read(struct save_summary *summary, struct history_store *store,
                      struct error *error);

static inline bool save_summary_is_empty(const struct save_summary *summary)
{
	return summary->until_usec == 0 && summary->n_alerts == 0;
}

/* It leaves out those that are empty. 0 or -ENOMEM. */
int save_summary_print(enum format format, const struct save_summary *summaries, size_t count,
                       const char *file, uint64_t bytes);
