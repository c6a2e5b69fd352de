/* The letters after an event or a group, as in cycles:u and {cycles,instructions}:kW. */
#pragma once

#include "event/event.h"

/* Whether the text is one or more modifiers and nothing else. */
bool modifiers_valid(const char *text);

/* The same as an error. An empty text passes. */
int modifiers_check(const char *text, struct error *error);

/*
 * Applies checked modifiers. Levels add up, so :k inside a group with :u counts both. The kernel
 * takes :D and :e from a group's leader alone, and refuses them on the others.
 */
int modifiers_apply(const char *text, struct event_spec *event, bool leads, struct error *error);

/* Adds modifiers to an event's text, with a colon if they need one. */
int modifiers_append(char **text, const char *modifiers, struct error *error);
