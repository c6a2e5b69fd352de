/*
 * Goes on looking at the births of a source whose attach could wait no longer for a verdict. If one
 * turns out doubtful, the source is opened again, which marks its totals.
 */
#pragma once

#include "engine/births.h"
#include "engine/source.h"

/* Takes the births, even on failure. */
int vigil_start(struct source *source, struct births *births);

/* Looks now, for a source that will not see the next look. */
bool vigil_has_doubts(const struct source *source);

/* Ends all of a source's. */
void vigil_cancel_all(struct source *source);
