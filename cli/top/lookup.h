/* One call of History that is never waited for. After an outage it begins again. */
#pragma once

#include "remote/past.h"
#include "remote/stream.h"

/* Start from { .query.socket, .query.set }. */
struct lookup {
	struct stream stream;
	struct past_query query;
	/* Holds the set as the latest reply has it. */
	struct catalog described;
	bool ended;
};

void lookup_clear(struct lookup *lookup);

/* Drops the call in progress. It asks for summaries of step_usec, or with 0 for the finest. */
void lookup_start(struct lookup *lookup, struct past_range range, uint64_t step_usec);

/* Like stream_next(), but every reply has a sample, and after the last comes this. */
#define LOOKUP_END (STREAM_LOST + 1)
int lookup_next(struct lookup *lookup, struct counterd_reply **ret, struct error *error);

/* Describes the latest sample, and what is kept now. */
static inline const struct catalog_set *lookup_set(const struct lookup *lookup)
{
	return lookup->described.sets ?: lookup->query.set;
}
