/*
 * The streams of one set, kept by its name so that they outlast reloads.
 *
 * This is the path of every tick. Streams that want the same spans of ticks share a feed, which
 * merges once, encodes once, and then costs one send() for each. Nothing is encoded unless a stream
 * has room for it; one that has none misses the sample, and is told so with its next.
 */
#pragma once

#include "api/stream.h"
#include "base/hash.h"
#include "set/merge.h"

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
	struct feed *feeds;
	/* The streams that are in no feed. */
	struct stream *waiting;
	UT_hash_handle hh;
};

/* Its streams must have been removed. */
void channel_table_clear(struct channel_table *table);

/* Sends the spans that are begun, short as they are. */
void channel_table_flush(struct channel_table *table);

struct channel *channel_find(const struct channel_table *table, const char *name);

/* A channel is made for its first stream, and freed with its last. */
int channel_add_stream(struct channel_table *table, const struct set *set, struct stream *stream);
void channel_remove_stream(struct stream *stream);

/*
 * Puts a waiting stream in a feed, or ends its call. One that has had every tick so far passes
 * those not yet sent as `begun`, which is taken; its spans go on from there. With NULL it joins any
 * feed of its interval.
 */
void channel_go_live(struct stream *stream, struct merge *begun);

void channel_publish(struct channel *channel, const struct sample *sample);

/* Sends the spans that are begun, and then ends every stream with SetRemoved. */
void channel_end(struct channel *channel);
