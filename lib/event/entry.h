/* One name that a walk over the known events finds. */
#pragma once

#include "event/event.h"

/* The strings are good during the call. */
struct event_entry {
	/* As it is written in an event list. */
	const char *name;
	enum event_kind kind;
	/* Other spellings, an encoding or the vendor's words; may be empty. */
	const char *description;
};

/* A negative result ends the walk, and is passed on. */
typedef int (*event_browse_fn)(void *userdata, const struct event_entry *entry);
