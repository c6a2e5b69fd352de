/*
 * Copies of a set's last few ticks, for the feeds that have not taken them yet. They are known
 * by their positions in the channel.
 */
#pragma once

#include "set/merge.h"

#define BACKLOG_TICKS 8

struct kept_tick {
	/* The sum of one tick is a copy of it. */
	struct merge *merge;
	struct sample sample;
	bool is_kept;
	struct sample_changes changes;
	struct buffer memory;
};

/* Start from { 0 }. */
struct tick_backlog {
	/* It was given the ticks from `first` up to `end`, and has the last BACKLOG_TICKS of them.
	 */
	uint64_t first, end;
	struct kept_tick ticks[BACKLOG_TICKS];
};

void tick_backlog_clear(struct tick_backlog *backlog);

/* If the tick does not follow the last one, those before it are dropped. */
void tick_backlog_add(struct tick_backlog *backlog, uint64_t position, const struct sample *tick);

/* NULL if it was dropped, or there was no memory for it. Good until the next add. */
const struct sample *tick_backlog_get(const struct tick_backlog *backlog, uint64_t position);
