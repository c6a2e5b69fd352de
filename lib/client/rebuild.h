/* Makes whole samples again from those that `changedOnly` has left idle rows out of. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Of one call. Start from { 0 }. It shares JSON values with the replies, and none of those is ever
 * changed. jansson counts references atomically, so replies may still go to other threads.
 */
struct client_rebuild {
	/* All rows of the last sample, and its `idle`; either may be NULL. */
	json_t *rows;
	json_t *idle;
	/* For each of the rows, whether it was sent. */
	bool *sent;
};

void client_rebuild_clear(struct client_rebuild *rebuild);

/*
 * Takes in the call's next sample, and makes it whole if it is not. -EBADMSG if it does not fit the
 * one before.
 */
int client_rebuild_sample(struct client_rebuild *rebuild, json_t *sample);
