/*
 * The rings that the last process left with ticks that it had not stored. They are opened before
 * any set is made, since this config may lack the set, shrink its ring, or be unable to go on from
 * it.
 */
#pragma once

#include "service/store.h"
#include "set/alert_ring.h"
#include "set/history.h"

struct inherited_history {
	char *set;
	struct history *history;
	/* Or NULL. */
	struct alert_ring *alerts;
	struct inherited_history *next;
};

/* Adds to the list. It takes nothing away from `saved`. */
int inherited_history_find(struct store *saved, struct inherited_history **list);
void inherited_history_free(struct inherited_history *list);
