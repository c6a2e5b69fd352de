/*
 * A made-up past, as raw ticks and as the blocks of a store. It stands in for the store's two
 * functions that a query calls, since a real store cannot be made to lack any blocks at will.
 */
#pragma once

#include "history/clock_steps.h"
#include "support/samples.h"

#define MODEL_ROWS 2
#define MODEL_MAX_RUNS 8
/* So that a minute has a first, a middle and a last tick. */
#define MODEL_INTERVAL_USEC (20 * USEC_PER_SEC)

/* Fails with the `number` of the scene, by which it can be found among the random ones. */
#define check(scene, condition)                                                                    \
	do {                                                                                       \
		if (!(condition))                                                                  \
			fail_msg("scene %u: %s", (scene)->number, #condition);                     \
	} while (0)

struct model_tick {
	size_t run;
	char epoch[EPOCH_SIZE];
	uint64_t seq;
	uint64_t time_usec, duration_usec;
	/* What the clock has been stepped by since, as the maker of the past knows it. */
	int64_t step_usec;
	uint64_t deltas[MODEL_ROWS];
	/* The index of the block that has it, in each tier. */
	size_t blocks[TIER_COUNT];
};

struct model_block {
	size_t run;
	enum tier tier;
	struct sample_range range;
	struct buffer bytes;
	bool lost;
};

struct history_store {
	struct model_tick *ticks;
	size_t n_ticks, ticks_capacity;
	struct model_block *blocks;
	size_t n_blocks, blocks_capacity;
	struct history_run runs[MODEL_MAX_RUNS];
	struct stored_set set;
	/* How many blocks have been read from each tier. */
	size_t n_reads[TIER_COUNT];

	/* The last epoch's ticks, of which only the newest `ring_usec` are kept. */
	struct history *ring;
	struct layout *layout;
};

/* Some hours with reloads, restarts, reboots, suspends and clock steps, up to the present boot. */
void model_store_make(struct history_store *store, uint64_t *seed, uint64_t ring_usec);
void model_store_clear(struct history_store *store);

/* After a change to which blocks are lost. */
void model_store_update(struct history_store *store);

bool model_store_has(const struct history_store *store, enum tier tier,
                     const struct model_tick *tick);
