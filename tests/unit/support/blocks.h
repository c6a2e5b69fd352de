/* For tests of blocks: samples with all that a block keeps, and a digest that sees all of it. */
#pragma once

#include "history/block.h"
#include "support/samples.h"

/*
 * test_samples_random(), with a remainder and the marks that it leaves alone. Above the tier of
 * ticks it has summaries, in which anything may happen too. It is good until the next call.
 */
const struct sample *test_block_sample(struct test_samples *samples, uint64_t *seed,
                                       size_t max_rows, enum tier tier);

uint64_t test_block_digest(const struct sample *sample);
