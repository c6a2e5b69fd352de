/* The alerts that are firing, kept current from the Alerts stream. */
#pragma once

#include "remote/stream.h"

/* Start from { .stream.socket }. */
struct firing {
	struct stream stream;
	/* An object whose values are Alerts, oldest first. NULL until the first reply. */
	json_t *alerts;
};

void firing_clear(struct firing *firing);

/*
 * Like stream_next(), with an array of the Alerts that changed. After an outage these are the
 * differences from before it; one that resolved meanwhile has the present time and no value.
 */
int firing_next(struct firing *firing, json_t **ret_changes, struct error *error);

/* Calls AlertHistory, and does not wait. set may be NULL, and a time 0 for no bound. */
int firing_call_history(struct counterd *connection, const char *set, uint64_t since_usec,
                        uint64_t until_usec, bool as_recorded);

/* The array of Firings in one of its replies, as a new reference. */
int firing_parse_history(const struct counterd_reply *reply, const char *socket, json_t **ret,
                         struct error *error);

/*
 * Adds those of one reply to `alerts`, as Alerts that fire. Ask for one instant, and start from a
 * cleared `firing` whose stream is not in use, to have what fired then.
 */
int firing_add_history(struct firing *firing, const struct counterd_reply *reply,
                       const char *socket, struct error *error);

bool firing_in_row(const struct firing *firing, const char *set, const char *key);
