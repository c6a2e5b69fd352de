/* What a store adds to an export: each run's ticks, then its minutes, then its hours. */
#pragma once

#include "history/export/output.h"
#include "history/walk.h"

/* How far an export has come, which the store's part and the ring's share. */
struct export_progress {
	struct history_request request;
	/* Of the ticks. */
	struct history_position position;
	/* The ticks that the ring had at the time of the call, and that neither source gave. */
	uint64_t skipped;
	struct export_output output;
};

/* Moves on to that tick, and counts those before it that were missed. */
void export_progress_skip_to(struct export_progress *progress, uint64_t seq);

struct stored_part;

/* `progress` must outlive it. */
int stored_part_new(struct export_progress *progress, struct stored_part **ret);
void stored_part_free(struct stored_part *part);

/*
 * Takes one block or sample, and may append a reply. Returns 0 at the end, or where the ring takes
 * over, and then holds no block. It may be called again after that, when the ring has moved on.
 */
int stored_part_next(struct stored_part *part, struct history_store *store, struct buffer *out,
                     struct error *error);
