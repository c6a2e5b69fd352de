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

bool firing_in_row(const struct firing *firing, const char *set, const char *key);
