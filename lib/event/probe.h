/* Events that watch an address: mem: breakpoints, and uprobes. Both cut up the text given. */
#pragma once

#include "event/event.h"

/* ADDRESS[/LENGTH][:ACCESS][:MODIFIERS], after "mem:". The modifiers are left to the caller. */
int probe_resolve_breakpoint(char *text, struct event_list *list, const char **ret_modifiers,
                             struct error *error);

/* FILE:SYMBOL[:MODIFIERS], after "uprobe:" or "uretprobe:". */
int probe_resolve_uprobe(struct event_catalog *catalog, char *text, bool on_return,
                         struct event_list *list, const char **ret_modifiers, struct error *error);
