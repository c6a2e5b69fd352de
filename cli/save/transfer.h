/* Writes what Export gives of one set to a saved file. */
#pragma once

#include "history/file.h"
#include "remote/past.h"

struct transfer {
	const char *socket;
	struct past_range range;
	struct history_file *file;
	/* What the file is called in messages. */
	const char *name;
	/* Runs are numbered anew in each call, and once in the file. Start from 0. */
	uint64_t n_runs;
};

/* ret_skipped is how many ticks left the daemon's memory before they could be read. */
int transfer_set(struct transfer *transfer, const struct catalog_set *set, uint64_t *ret_skipped,
                 struct error *error);

/* Passes on a result of history/file.h, whose own message would name the temporary file. */
int transfer_check_write(const struct transfer *transfer, int result, struct error *error);
