/* The ways into the past, through it, and back to the live screen. What cannot be done gets a
 * notice. */
#pragma once

#include "top/top.h"

/* Whether the level on the screen can show its past. */
bool travel_is_possible(const struct top *top);

/* As replay_step() and replay_resize(). */
void travel_step(struct top *top, int direction);
void travel_resize(struct top *top, int direction);

/* Opens the prompt for a time; goes to the time in it, or leaves it open. */
void travel_ask(struct top *top);
void travel_jump(struct top *top);

void travel_to_live(struct top *top);
