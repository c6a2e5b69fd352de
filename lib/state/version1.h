/* Within this folder: the decoder of version 1, which counterd 0.1 wrote. */
#pragma once

#include "state/set_state.h"

int version1_decode_set(struct snapshot in, struct set_state *state);
