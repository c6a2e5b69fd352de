/* What goes to the store, copied out of the sets, and the job that takes it there. */
#pragma once

#include "history/disk.h"
#include "set/alert_record.h"
#include "set/history.h"

/*
 * Some of what one set has to store. It never changes once a commit has it, so one commit can try
 * it again while another still hangs on it. Counted by reference, on the loop.
 */
struct batch {
	unsigned references;
	char *set;
	char epoch[EPOCH_SIZE];
	uint64_t keep_usec;
	/* There may be none, to tell the store of `keep`. */
	struct history_excerpt ticks;
	/* Or NULL. */
	struct alert_batch *alerts;
	struct batch *prev, *next;
};

/* With no ticks. NULL when out of memory. */
struct batch *batch_new(const char *set, const char *epoch, uint64_t keep_usec);
void batch_unref(struct batch *batch);
DEFINE_AUTO(batch, batch_unref)

uint64_t batch_n_ticks(const struct batch *batch);

/* For the next process. Loading fails with -EBADMSG or -ENOMEM. */
void batch_save(const struct batch *batch, struct buffer *out);
int batch_load(struct snapshot *in, struct batch **ret);

struct commit {
	struct disk_job job;
	void *userdata;
	/* It stores the first n_batches, and takes only the `keep` of the other entries. */
	size_t n_batches, n_entries;
	struct commit_entry {
		struct batch *batch;
		/* After a success: its ticks that the ring had damaged, or no store could take. */
		uint64_t n_lost;
	} entries[];
};

/* For the first `count` of a list. Set its job's `finish`, submit it, and disk_drop() it. */
struct commit *commit_new(struct batch *list, size_t count);
