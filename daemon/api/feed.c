#include "api/feed.h"

#include <sys/param.h>

/* In the unit of `cost`: a row besides its values, and how many bytes are encoded or sent for 1. */
#define ROW_COST 4
#define BYTES_PER_COST 16
/* The first tick that a feed merges goes into new memory, where each page faults. */
#define FIRST_MERGE_FACTOR 8

struct feed *feed_new(struct feed_scratch scratch, uint64_t ticks, uint64_t position,
                      struct merge **merge)
{
	struct feed *feed;

	if (!*merge && merge_new(merge) < 0)
		return NULL;
	feed = malloc(sizeof(*feed));
	if (!feed)
		return NULL;
	*feed = (struct feed){
		.ticks = ticks,
		.position = position,
		.end = UINT64_MAX,
		.scratch = scratch,
		.merge = TAKE_PTR(*merge),
	};
	return feed;
}

void feed_free(struct feed *feed)
{
	merge_free(feed->merge);
	sample_differ_clear(&feed->differ);
	varlink_broadcast_clear(&feed->whole);
	varlink_broadcast_clear(&feed->changes);
	free(feed);
}

/* With `changed`, only of the rows that it lists. */
static size_t cost_of_rows(const struct sample *sample, const struct sample_changes *changed)
{
	const struct layout *layout = sample->layout;
	size_t count = sample_n_listed(sample, changed);
	size_t cost = count * (ROW_COST + layout->n_events + layout->n_metrics);

	for (size_t i = 0; layout->has_breakdowns && i < count; i++) {
		const struct value *values = sample->rows[sample_listed_index(changed, i)].values;

		for (const struct value *value = values; value < values + layout->n_events; value++)
			if (value->breakdown)
				cost += value->breakdown->n_parts + value->breakdown->n_buckets;
	}
	return cost;
}

/* The streams miss the last so many ticks before the feed's position, or those since they joined.
 */
static void miss_ticks(struct feed *feed, uint64_t count)
{
	struct stream *stream;

	DL_FOREACH (feed->streams, stream)
		if (stream->joined < feed->position)
			stream_miss(stream, MIN(count, feed->position - stream->joined));
}

/*
 * Serves the streams that are due and can take the sample in this form: its changes, or without a
 * diff the whole of it. If the changes do not fit in a reply, their streams stay due.
 */
static HOT void send_to_due(struct feed *feed, const struct sample *sample,
                            const struct sample_diff *diff)
{
	struct varlink_broadcast *broadcast = diff ? &feed->changes : &feed->whole;
	struct buffer *reply = feed->scratch.reply;
	bool encoded = false, has_all_rows = false;
	struct stream *stream;

	DL_FOREACH (feed->streams, stream) {
		bool room;

		if (!stream->is_due || (diff && !stream_takes_changes(stream)))
			continue;
		room = varlink_call_has_room(stream->call);
		if (room && !TAKE(encoded, true)) {
			has_all_rows = diff ? api_begin_diff_reply(feed->scratch.encoder, sample,
			                                           diff, reply)
			                    : api_begin_sample_reply(feed->scratch.encoder, sample,
			                                             stream->preface.size, reply);
			if (diff && !has_all_rows)
				return;
			varlink_broadcast_begin(broadcast, reply);
		}
		stream->is_due = false;
		if (room && !reply->failed && varlink_call_admit(stream->call, reply))
			stream_send(stream, reply, has_all_rows, broadcast);
		else
			stream_miss(stream, sample->seq - sample->first_seq + 1);
	}
	if (encoded)
		feed->cost += (reply->size + broadcast->spent_bytes) / BYTES_PER_COST;
}

static HOT void send_sample(struct feed *feed, const struct sample *sample)
{
	const struct sample_diff *diff = NULL;
	bool changed_only = false;
	struct stream *stream;

	DL_FOREACH (feed->streams, stream) {
		/* A feed that is behind can end a span that was over before the stream joined. */
		stream->is_due = stream->joined < feed->position;
		changed_only |= stream->changed_only;
	}
	if (changed_only) {
		diff = sample_differ_next(&feed->differ, sample);
		feed->cost += cost_of_rows(sample, sample->changed);
	}
	if (diff)
		send_to_due(feed, sample, diff);
	send_to_due(feed, sample, NULL);
}

void feed_flush(struct feed *feed)
{
	const struct sample *sum = merge_take(feed->merge);

	if (!sum)
		return;
	feed->cost += cost_of_rows(sum, NULL);
	send_sample(feed, sum);
}

HOT void feed_tick(struct feed *feed, const struct sample *tick)
{
	uint64_t count;

	if (merge_count(feed->merge) > 0 && !merge_accepts(feed->merge, tick))
		feed_flush(feed);
	feed->position++;
	count = merge_count(feed->merge) + 1;
	feed->extra_intervals = tick->extra_intervals + (count > 1 ? feed->extra_intervals : 0);
	if (feed->ticks == 1 && count == 1) {
		send_sample(feed, tick);
		return;
	}
	feed->cost += cost_of_rows(tick, count > 1 ? tick->changed : NULL) *
	              (TAKE(feed->has_merged, true) ? 1 : FIRST_MERGE_FACTOR);
	if (merge_add(feed->merge, tick) < 0)
		miss_ticks(feed, count);
	else if (count + feed->extra_intervals >= feed->ticks)
		feed_flush(feed);
}

void feed_skip_to(struct feed *feed, uint64_t position)
{
	uint64_t count = position - feed->position;

	feed_flush(feed);
	feed->position = position;
	miss_ticks(feed, count);
}
