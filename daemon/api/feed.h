/*
 * The streams that want the same spans of one set's ticks. A feed merges once, and encodes once for
 * those that get the sample whole and once for those that get its changes. Nothing is encoded
 * unless a stream has room for it; one that has none misses the sample, and is told so with its
 * next.
 */
#pragma once

#include "api/stream.h"
#include "set/merge.h"

/* What the feeds of a set use in turn. */
struct feed_scratch {
	struct sample_encoder *encoder;
	struct buffer *reply;
};

struct feed {
	/* How many ticks make a sample; fewer by the extra intervals of those in the merge. */
	uint64_t ticks, extra_intervals;
	/* The position in its channel of the tick that it takes next. */
	uint64_t position;
	/* The position at which it gives its streams up; UINT64_MAX while that is not known. */
	uint64_t end;
	struct stream *streams;

	struct feed_scratch scratch;
	struct merge *merge;
	struct sample_differ differ;
	struct varlink_broadcast whole, changes;
	/*
	 * The work that it has done, for its channel to take. The unit is one value merged. It is
	 * reckoned, since a clock would also count the time for which the daemon was preempted.
	 */
	size_t cost;
	bool has_merged;
	struct feed *prev, *next;
};

/* Takes *merge, or makes one if that is NULL. Returns NULL for want of memory. */
struct feed *feed_new(struct feed_scratch scratch, uint64_t ticks, uint64_t position,
                      struct merge **merge);
/* It must have no streams. */
void feed_free(struct feed *feed);

/* Takes the tick at its position, and sends a span if that is complete. */
void feed_tick(struct feed *feed, const struct sample *tick);

/* Sends the span that is begun, short as it is. */
void feed_flush(struct feed *feed);

/* Flushes, and passes over the ticks before that position. */
void feed_skip_to(struct feed *feed, uint64_t position);
