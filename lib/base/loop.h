/* What libevent lacks to fit the conventions here. */
#pragma once

#include <event2/event.h>

/* Like our own destructors, and unlike event_free(), it takes NULL. */
static inline void loop_event_free(struct event *event)
{
	if (event)
		event_free(event);
}
