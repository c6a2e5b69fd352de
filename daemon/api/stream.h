/*
 * One call of Subscribe or Open. Its samples come either from a replay of history, at its
 * own pace, or from a feed of its channel, at the set's. The call owns it.
 */
#pragma once

#include "api/reply.h"

struct stream {
	struct varlink_call *call;
	/* As asked for; 0 for every tick. */
	uint64_t interval_usec;
	/* Replies still to send. */
	uint64_t remaining;
	/* Ticks missed since the last reply. */
	uint64_t skipped;
	/* More parameters for the first reply, each after a comma. */
	struct buffer preface;

	struct channel *channel;
	/* At most one of these. */
	struct replay *replay;
	struct feed *feed;
	/* In its feed's list, or else in its channel's. */
	struct stream *prev, *next;
};

/* How many of the set's ticks make one sample of the stream. */
uint64_t stream_ticks(const struct stream *stream, const struct layout *layout);

/* Completes a reply from api_begin_sample_reply() and sends it, leaving the buffer as it was. */
void stream_send(struct stream *stream, struct buffer *reply);
