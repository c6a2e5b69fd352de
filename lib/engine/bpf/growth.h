/*
 * Gives the tables more slots or more planes. Adding a map to a map of maps waits for an RCU grace
 * period, so the work is planned on the loop, done on any thread, and then handed to the table. One
 * growth at a time.
 */
#pragma once

#include "engine/bpf/bpf_table.h"

struct growth;

/*
 * For one more block of n_slots[t] in each table where that is not 0, and n_planes in every block.
 * -ENOSPC when a table has all of its blocks.
 */
int growth_new(const struct bpf_table *table, const size_t n_slots[TABLE_COUNT], unsigned n_planes,
               struct growth **ret);
void growth_free(struct growth *growth);
DEFINE_AUTO(growth, growth_free)

/* Blocks. The table may be in use, or even freed, meanwhile. */
int growth_run(struct growth *growth);

/*
 * After growth_run() has succeeded. On failure the table is as it was. The programs use a new block
 * only once control->n_blocks says so, which is for the caller to do.
 */
int growth_apply(struct growth *growth, struct bpf_table *table);
