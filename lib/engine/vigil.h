/*
 * Goes on looking at the births of a source whose attach could wait no longer for a verdict. If one
 * turns out doubtful, the source is opened again, which marks its totals.
 */
#pragma once

#include "engine/births.h"
#include "engine/source.h"

/* On success it takes the births, and the roster that they use. */
int vigil_start(struct source *source, struct births **births, struct roster **roster);

/* Ends all of a source's. */
void vigil_cancel_all(struct source *source);
