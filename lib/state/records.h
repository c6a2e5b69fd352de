/*
 * Within this folder: reads the records that are the same in versions 1 and 2. Damage and lack of
 * memory both fail the snapshot; decode_result() tells which it was.
 */
#pragma once

#include "state/set_state.h"

/* NULL, and the snapshot failed, unless `count` entries of `encoded_size` bytes can follow. */
void *decode_array(struct snapshot *in, struct arena *arena, size_t count, size_t size,
                   size_t encoded_size);
#define DECODE_ARRAY(in, arena, array, count, encoded_size)                                        \
	((array) = decode_array((in), (arena), (count), sizeof(*(array)), (encoded_size)))

uint64_t *decode_words(struct snapshot *in, struct arena *arena, size_t count);
int decode_result(const struct snapshot *in, const struct arena *arena);

void decode_set_head(struct snapshot *in, struct set_state *state);
void decode_columns(struct snapshot *in, struct arena *arena, struct counters_state *state);
void decode_online_cpus(struct snapshot *in, struct arena *arena, struct counters_state *state);
void decode_rows(struct snapshot *in, struct arena *arena, bool with_labels,
                 struct engine_state *state);
void decode_cpu_rows(struct snapshot *in, struct arena *arena, struct engine_state *state);

/* The target and its evlists. NULL on failure. */
struct target_state *decode_target(struct snapshot *in, struct arena *arena, size_t n_columns);
