/* Within this folder: reads SECTION_BREAKDOWNS. */
#pragma once

#include "state/set_state.h"

/* Gives the tallies of the rows that have been decoded their breakdowns. */
void decode_breakdowns(struct snapshot *in, struct arena *arena, struct engine_state *state);
