/* The alerts that fired during one sample of the past, from a call that is never waited for. */
#pragma once

#include "remote/firing.h"
#include "top/position.h"

/* Start from { 0 }. */
struct past_alerts {
	struct stream stream;
	const char *set;
	struct position position;

	/* Of all sets. Its stream is not in use. */
	struct firing firing;
	/* History does not have all that the set's alerts did then. */
	bool unknown;
};

void past_alerts_clear(struct past_alerts *alerts);

/* `set` is the sample's, and is not copied. */
void past_alerts_start(struct past_alerts *alerts, const char *socket, const char *set,
                       const struct position *position);

/* As seek_update(). */
int past_alerts_update(struct past_alerts *alerts, struct error *error);
