/* Which of a set's rows a cell's gain goes to, and under what name. */
#pragma once

#include "engine/bpf/binding_table.h"
#include "engine/bpf/measure/abi.h"

/* Whether the set has judged the cell's owner. If not, the gain must wait. */
bool cell_owner_is_known(const struct binding_table *members, const struct cell *cell);

void cell_add_to_rows(const struct binding_table *members, size_t column, const struct cell *cell,
                      uint64_t gain);
