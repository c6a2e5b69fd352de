/*
 * Gives a ledger more rows or more planes. Adding a map to a map of maps waits for an RCU grace
 * period, so the work is planned on the loop, done on any thread, and then handed to the ledger.
 * The programs use none of it before that. One growth of a ledger at a time.
 */
#pragma once

#include "engine/bpf/ledger.h"

struct growth;

/*
 * For one more block of n_rows, unless that is 0, and n_planes in every block. -ENOSPC at the end.
 */
int growth_new(const struct ledger *ledger, size_t n_rows, unsigned n_planes, struct growth **ret);
void growth_free(struct growth *growth);
DEFINE_AUTO(growth, growth_free)

/* Blocks. The ledger may be in use, or even freed, meanwhile. */
int growth_run(struct growth *growth);

/* After growth_run() has succeeded. On failure the ledger is as it was. */
int growth_apply(struct growth *growth, struct ledger *ledger);
