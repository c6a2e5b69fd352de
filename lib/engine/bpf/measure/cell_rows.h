/* Which of a set's rows a cell's gain goes to, and under what name. */
#pragma once

#include "engine/bpf/binding_table.h"
#include "engine/bpf/measure/abi.h"
#include "engine/bpf/measure/ended_owners.h"

/*
 * Whether the set has judged the cell's owner. If not, the gain must wait: the account is either
 * too new, or has gone and was none of the set's.
 */
bool cell_owner_is_known(const struct binding_table *members, const struct ended_owners *ended,
                         const struct cell *cell);

void cell_add_to_rows(const struct binding_table *members, const struct ended_owners *ended,
                      size_t column, const struct cell *cell, uint64_t gain);
