/* Runs the rotation of a plan whose events do not all fit in its `slots`. */
#pragma once

#include "engine/plan/plan.h"

struct rotation_timer;

/* Starts and stops the groups as the plan now says. */
typedef int (*rotation_timer_fn)(void *userdata);

/* No sched_group is active until rotation_timer_start(). */
int rotation_timer_new(struct poller *poller, struct plan *plan, rotation_timer_fn apply,
                       void *userdata, struct rotation_timer **ret);
void rotation_timer_free(struct rotation_timer *timer);

/* Call it once it is known which events can be counted: the others get no turn. */
int rotation_timer_start(struct rotation_timer *timer);

/* Begins the next turn now or, if the plan is disabled, stops the timer. */
void rotation_timer_advance(struct rotation_timer *timer);

/* False for NULL, before the start, and if what can be counted fits after all. */
bool rotation_timer_is_running(const struct rotation_timer *timer);
