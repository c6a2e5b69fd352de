/*
 * The streams of one set, kept by its name so that they outlast reloads.
 *
 * This is the path of every tick. Streams that want the same spans of ticks share a feed. Feeds
 * take a tick at once until they have done about half a millisecond's work. For the others the
 * channel keeps a copy, and paces their streams: each step of a stream then brings its feed one
 * tick further, at the cost of the stream's user. A feed that falls BACKLOG_TICKS behind skips
 * ticks.
 */
#pragma once

#include "api/feed.h"
#include "api/tick_backlog.h"
#include "base/hash.h"

/* Start from { 0 }. */
struct channel_table {
	struct channel *by_name;
	/* Where the samples of all streams are encoded, one at a time. */
	struct buffer reply;
};

struct channel {
	struct channel_table *table;
	/* The set's latest. */
	struct layout *layout;
	char *name;
	struct sample_encoder encoder;
	/* Ticks are numbered as they come, across epochs. This is the number of the next. */
	uint64_t position;
	/* The last tick, while it is being published. */
	const struct sample *tick;
	struct tick_backlog backlog;
	struct feed *feeds;
	/* All of them, in a feed or not. */
	struct stream *streams;
	UT_hash_handle hh;
};

/* Its streams must have been removed. */
void channel_table_clear(struct channel_table *table);

/* Sends the spans that are begun, short as they are. */
void channel_table_flush(struct channel_table *table);

struct channel *channel_find(const struct channel_table *table, const char *name);

/* A channel is made for its first stream, and freed with its last. */
int channel_add_stream(struct channel_table *table, struct layout *layout, struct stream *stream);
void channel_remove_stream(struct stream *stream);

/*
 * Puts a stream that has no feed in one, or ends its call. One that has had every tick so far
 * passes those not yet sent as `begun`, which is taken; its spans go on from there. With NULL it
 * joins any feed of its interval.
 */
void channel_go_live(struct stream *stream, struct merge *begun);

void channel_publish(struct channel *channel, const struct sample *sample);

/* The `produce` of a stream that has no replay, or whose set is removed. */
void channel_step(struct stream *stream);

/* Has the spans that are begun sent, and every stream then ended with SetRemoved. */
void channel_end(struct channel *channel);
