/*
 * Reads the tiers of one run of a store forwards. It has copies of the blocks that it is in, so
 * the store may pack or drop them meanwhile.
 */
#pragma once

#include "history/store.h"

struct tier_reader;

/* The name must outlive it. */
int tier_reader_new(const char *set, struct tier_reader **ret);
void tier_reader_free(struct tier_reader *reader);

/* Blocks that end before since_usec are passed over. */
void tier_reader_start(struct tier_reader *reader, uint64_t run, uint64_t since_usec);
/* Frees its blocks. It may be started again. */
void tier_reader_stop(struct tier_reader *reader);

/*
 * The tier's first sample that has a tick from `seq` on, or NULL. It stays good until a later one
 * of that tier is asked for. `seq` must never fall.
 */
int tier_reader_peek(struct tier_reader *reader, struct history_store *store, enum tier tier,
                     uint64_t seq, const struct sample **ret, struct error *error);

/* Looks ahead: the samples of the block that has that tick, or none. */
int tier_reader_probe(struct tier_reader *reader, struct history_store *store, enum tier tier,
                      uint64_t seq, struct sample_range *ret, struct error *error);
