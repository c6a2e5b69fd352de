/* Runs the rotation of a set whose events do not all fit in its `slots`. */
#pragma once

#include "engine/engine.h"

/* No unit is active until turns_start(). */
int turns_new(struct engine *engine, struct turns **ret);
void turns_free(struct turns *turns);

/* Call it once it is known which events can be counted: the others get no turn. */
int turns_start(struct turns *turns);

/* Begins the next turn now or, if the set is disabled, stops taking them. */
void turns_advance(struct turns *turns);

/* False for NULL, before turns_start(), and if what can be counted fits after all. */
bool turns_are_taken(const struct turns *turns);
