/*
 * From bytes to the structs of set_state.h, which start from { 0 } and are to be cleared even on
 * failure. Damaged state is -EBADMSG.
 */
#pragma once

#include "state/set_state.h"

int set_state_decode(struct snapshot in, unsigned version, struct set_state *state);
int core_state_decode(struct snapshot in, unsigned version, struct core_state *state);
