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
	bool changed_only;
	/* Replies still to send. */
	uint64_t remaining;
	/* Ticks missed since the last reply. */
	uint64_t skipped;
	/* More parameters for the first reply, each after a comma. */
	struct buffer preface;
	/* The client has all rows of the last sample that its replay or feed made. */
	bool has_all_rows;
	/* It ends with SetRemoved, once its feed has sent what it has. */
	bool set_removed;

	struct channel *channel;
	/* At most one of these. */
	struct replay *replay;
	struct feed *feed;
	/* The position in its channel of the first tick that it wants from a feed. */
	uint64_t joined;
	/* Its feed has yet to send it the sample in hand. */
	bool is_due;
	/* In its feed's list, and in its channel's. */
	struct stream *prev, *next;
	struct stream *channel_prev, *channel_next;
};

/* From the parameters that Subscribe and Open share. */
struct stream stream_of(struct varlink_call *call);

/* How many of the set's ticks make one sample of the stream. */
uint64_t stream_ticks(const struct stream *stream, const struct layout *layout);

/* Whether the next sample may be sent as its changes. */
static inline bool stream_takes_changes(const struct stream *stream)
{
	return stream->changed_only && stream->has_all_rows;
}

/*
 * Completes a reply from api_begin_sample_reply() or api_begin_diff_reply() and sends it, leaving
 * the buffer as it was. has_all_rows is what that returned. The broadcast may be NULL.
 */
void stream_send(struct stream *stream, struct buffer *reply, bool has_all_rows,
                 struct varlink_broadcast *broadcast);

void stream_miss(struct stream *stream, uint64_t ticks);
