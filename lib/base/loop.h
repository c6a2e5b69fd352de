/* What libevent lacks to fit the conventions here. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

/* Like our own destructors, and unlike event_free(), it takes NULL. */
static inline void loop_event_free(struct event *event)
{
	if (event)
		event_free(event);
}

/*
 * Starts a timer, or moves it. A delay of 0 lets the loop poll first, which event_active() from a
 * callback would not. Adding a timer can take memory; with none, it fires early instead of never.
 * EV_PERSIST has no such way out, so a timer that repeats calls this from its callback.
 */
static inline void loop_schedule(struct event *timer, uint64_t delay_usec)
{
	struct timeval delay = timeval_from_usec(delay_usec);

	if (evtimer_add(timer, &delay) < 0)
		event_active(timer, EV_TIMEOUT, 0);
}
