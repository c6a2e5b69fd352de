/* Which accounts the programs have changed, from the bytes that they set for it. See abi.h. */
#pragma once

#include "engine/bpf/bpf_table.h"

/*
 * Clears the bytes, and gives the id in each mapped slot that one of them stands for.
 *
 * Except on x86, a program can find its byte still set while its additions are on their way. So
 * whoever reads an account because of this must read it again in the tick after.
 */
void touched_slots_take(const struct bpf_table *table, void (*visit)(void *userdata, uint64_t id),
                        void *userdata);
