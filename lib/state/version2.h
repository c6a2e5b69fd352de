/* Within this folder: the decoder of version 2. */
#pragma once

#include "state/set_state.h"

int version2_decode_set(struct snapshot in, struct set_state *state);
int version2_decode_core(struct snapshot in, struct core_state *state);
