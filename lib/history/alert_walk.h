/*
 * Finds the firings of one source that touch a range, oldest first, reading a record or two at each
 * step. Those that began in it are met at their first records. The others, and any whose first
 * record is missing, are *carried*: they are gathered from the checkpoints on either side.
 */
#pragma once

#include "history/alert_source.h"

/* Start with alert_walk_init(). */
struct alert_walk {
	const struct alert_source *source;
	const struct alert_request *request;
	/* The present times that hold all of the request's range. */
	uint64_t since_usec, until_usec;
	/* How many records were dropped there, as far as it has come. */
	uint64_t lost;

	/* After ALERT_WALK_RECORD, the next record between those times. */
	struct alert_item item;
	/*
	 * After ALERT_WALK_FIRING, the last record of the next firing. Its event is one of an end:
	 * resolved, current or unknown. A number beyond the source's is of a record made up for it.
	 */
	struct alert_item firing;

	/* The rest is its own. */
	enum {
		WALK_START,
		WALK_GATHER,
		WALK_CARRY,
		WALK_READ,
		WALK_END
	} stage;
	uint64_t next;
	/* Firings from `lowest` to before `next` are gathered, up to a checkpoint from `needed`. */
	uint64_t scan, lowest, needed;
	uint64_t *carried;
	size_t n_carried, capacity, n_taken;
};

void alert_walk_init(struct alert_walk *walk, const struct alert_source *source,
                     const struct alert_request *request);
void alert_walk_clear(struct alert_walk *walk);

enum {
	ALERT_WALK_RECORD = 1,
	ALERT_WALK_FIRING = 2,
};

static inline bool alert_walk_is_done(const struct alert_walk *walk)
{
	return walk->stage == WALK_END;
}

/* Returns what it has found, which may be nothing yet. */
int alert_walk_step(struct alert_walk *walk, struct history_store *store, struct error *error);

/* Whether the request wants that firing. After a step of the clock, its range may be in pieces. */
bool alert_walk_wants_firing(const struct alert_walk *walk);
