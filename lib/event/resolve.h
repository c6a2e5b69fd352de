/* One entry of an event list, turned into events: one, or several for a tracepoint glob. */
#pragma once

#include "event/event.h"

/*
 * Appends events with their text and name. Their modifiers are applied as if each led a group.
 * error is never NULL here or in the resolvers. After a failure the caller drops what was appended.
 */
int event_resolve(struct event_catalog *catalog, const char *text, bool optional,
                  struct event_list *list, struct error *error);

/* The length of the entry at the start of a list, up to a comma or a brace that is not its own. */
size_t event_entry_length(const char *text);

/*
 * Fills in an unavailable event from an entry that does not resolve: its text, its name, and what
 * its terms say of its value.
 */
int event_entry_describe(const char *text, struct event_spec *event, struct error *error);
