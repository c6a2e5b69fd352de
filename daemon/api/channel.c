#include "api/channel.h"

#include <sys/param.h>

/* Each feed that merges costs time on every tick. For one user and one set. */
#define MAX_MERGING_FEEDS 64
/* What the feeds of a channel may do at once, in the unit of their `cost`. */
#define COST_AT_ONCE 32768
/* A stream that resumes can bring ticks from before its channel was made. */
#define FIRST_POSITION (UINT64_C(1) << 62)

HOT struct channel *channel_find(const struct channel_table *table, const char *name)
{
	struct channel *channel;

	HASH_FIND_STR(table->by_name, name, channel);
	return channel;
}

static bool is_ending(const struct feed *feed)
{
	return feed->end != UINT64_MAX;
}

static bool has_work(const struct channel *channel, const struct feed *feed)
{
	return feed->streams && (feed->position < channel->position || is_ending(feed));
}

static size_t count_merging_feeds(const struct channel *channel, uid_t uid)
{
	const struct feed *feed;
	size_t count = 0;

	DL_FOREACH (channel->feeds, feed) {
		const struct stream *stream =
		        feed->ticks > 1 && !is_ending(feed) ? feed->streams : NULL;

		while (stream && varlink_call_uid(stream->call) != uid)
			stream = stream->next;
		count += stream != NULL;
	}
	return count;
}

/* With `start`, only one whose span begins at that position. */
static HOT struct feed *find_feed(const struct channel *channel, uint64_t ticks,
                                  const uint64_t *start)
{
	struct feed *feed;

	DL_FOREACH (channel->feeds, feed)
		if (feed->ticks == ticks && !is_ending(feed) &&
		    (!start || feed->position - merge_count(feed->merge) == *start))
			break;
	return feed;
}

/*
 * The stream is to get the ticks from `position` on, after those in *merge, which may be NULL and
 * may be taken. Unless it is `exact`, any feed of its interval will do.
 */
static void join_feed(struct stream *stream, uint64_t position, struct merge **merge, bool exact)
{
	struct channel *channel = stream->channel;
	const struct feed_scratch scratch = { &channel->encoder, &channel->table->reply };
	uint64_t ticks = stream_ticks(stream, channel->layout);
	uint64_t start = position - (*merge ? merge_count(*merge) : 0);
	struct feed *feed = find_feed(channel, ticks, exact ? &start : NULL);

	if (!feed && ticks > 1 &&
	    count_merging_feeds(channel, varlink_call_uid(stream->call)) >= MAX_MERGING_FEEDS) {
		varlink_call_exceeded(stream->call, "intervals", MAX_MERGING_FEEDS);
		return;
	}
	if (!feed) {
		feed = feed_new(scratch, ticks, position, merge);
		if (!feed) {
			varlink_call_abort(stream->call);
			return;
		}
		DL_APPEND(channel->feeds, feed);
	}
	DL_APPEND(feed->streams, stream);
	stream->feed = feed;
	stream->has_all_rows = false;
	varlink_call_pace(stream->call, has_work(channel, feed));
}

void channel_go_live(struct stream *stream, struct merge *begun)
{
	AUTO(merge) merge = begun;
	uint64_t position = stream->channel->position;

	stream->joined = position - (begun ? merge_count(begun) : 0);
	join_feed(stream, position, &merge, begun != NULL);
}

static HOT void drop_if_unused(struct channel *channel, struct feed *feed)
{
	if (feed->streams)
		return;
	DL_DELETE(channel->feeds, feed);
	feed_free(feed);
}

/* Its streams go on in other feeds, from where it stopped. */
static void dissolve_feed(struct feed *feed)
{
	struct stream *streams, *stream, *next;

	feed_flush(feed);
	feed->end = feed->position;
	streams = TAKE_PTR(feed->streams);
	DL_FOREACH_SAFE (streams, stream, next) {
		AUTO(merge) merge = NULL;

		stream->feed = NULL;
		if (!stream->set_removed)
			join_feed(stream, feed->position, &merge, true);
	}
}

static HOT const struct sample *tick_at(const struct channel *channel, uint64_t position)
{
	if (channel->tick && position + 1 == channel->position)
		return channel->tick;
	return tick_backlog_get(&channel->backlog, position);
}

/* Takes one tick at most. It can leave the feed without streams, and add feeds to the channel. */
static HOT void step_feed(struct channel *channel, struct feed *feed)
{
	uint64_t end = MIN(feed->end, channel->position);
	const struct sample *tick;

	if (feed->position < end && !tick_at(channel, feed->position))
		feed_skip_to(feed, MAX(feed->position + 1, end - 1));
	tick = feed->position < end ? tick_at(channel, feed->position) : NULL;
	if (tick)
		feed_tick(feed, tick);
	/* Of two feeds that merge nothing and have come equally far, one will do. */
	if (feed->position == feed->end || (feed->ticks == 1 && !is_ending(feed) &&
	                                    find_feed(channel, 1, &feed->position) != feed))
		dissolve_feed(feed);
}

static void pace_streams(const struct stream *streams)
{
	const struct stream *stream;

	DL_FOREACH (streams, stream)
		varlink_call_pace(stream->call, true);
}

/* Does the feeds' work up to that cost, and paces those with more. Returns whether it did all. */
static HOT bool advance_feeds(struct channel *channel, size_t max_cost)
{
	struct feed *feed, *next;
	bool all_done = true;
	size_t cost = 0;

	for (feed = channel->feeds; feed; feed = next) {
		/* One that only passes the tick on never waits, and makes no other wait. */
		bool passes_on = feed->ticks == 1 && feed->position + 1 >= channel->position;

		while (has_work(channel, feed) && (passes_on || cost < max_cost)) {
			feed->cost = 0;
			step_feed(channel, feed);
			cost += passes_on ? 0 : feed->cost;
		}
		if (has_work(channel, feed)) {
			pace_streams(feed->streams);
			all_done = false;
		}
		next = feed->next;
		drop_if_unused(channel, feed);
	}
	return all_done;
}

void channel_step(struct stream *stream)
{
	struct channel *channel = stream->channel;
	struct feed *feed = stream->feed;

	if (feed && has_work(channel, feed)) {
		step_feed(channel, feed);
		drop_if_unused(channel, feed);
	} else if (stream->set_removed) {
		api_fail_for_set(stream->call, API_ERROR("SetRemoved"), channel->name);
	} else {
		varlink_call_pace(stream->call, false);
	}
}

void channel_table_flush(struct channel_table *table)
{
	for (struct channel *channel = table->by_name; channel; channel = channel->hh.next) {
		struct feed *feed;

		advance_feeds(channel, SIZE_MAX);
		DL_FOREACH (channel->feeds, feed)
			feed_flush(feed);
	}
}

void channel_table_clear(struct channel_table *table)
{
	buffer_clear(&table->reply);
}

/*
 * A new generation ends every span, and may change how many ticks each interval is. Returns whether
 * it is one.
 */
static HOT bool follow_layout(struct channel *channel, struct layout *layout)
{
	AUTO(layout) old = NULL;
	struct feed *feed;

	if (layout == channel->layout)
		return false;
	old = TAKE(channel->layout, layout_ref(layout));
	if (layout_equal(old, layout))
		return false;
	DL_FOREACH (channel->feeds, feed)
		feed->end = MIN(feed->end, channel->position);
	return true;
}

HOT void channel_publish(struct channel *channel, const struct sample *sample)
{
	follow_layout(channel, sample->layout);
	channel->tick = sample;
	channel->position++;
	if (!advance_feeds(channel, COST_AT_ONCE))
		tick_backlog_add(&channel->backlog, channel->position - 1, sample);
	channel->tick = NULL;
}

void channel_end(struct channel *channel)
{
	struct feed *feed;

	/* One that a reload was to end goes on this far, since no other will take over. */
	DL_FOREACH (channel->feeds, feed)
		if (!feed->streams->set_removed)
			feed->end = channel->position;
	for (struct stream *stream = channel->streams; stream; stream = stream->channel_next) {
		stream->set_removed = true;
		varlink_call_pace(stream->call, true);
	}
}

static void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	sample_encoder_clear(&channel->encoder);
	tick_backlog_clear(&channel->backlog);
	layout_unref(channel->layout);
	free(channel->name);
	free(channel);
}
DEFINE_AUTO(channel, channel_free)

static struct channel *add_channel(struct channel_table *table, struct layout *layout)
{
	AUTO(channel) channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->table = table;
	channel->position = FIRST_POSITION;
	channel->layout = layout_ref(layout);
	channel->name = strdup(layout->set);
	if (!channel->name)
		return NULL;
	HASH_ADD_KEYPTR(hh, table->by_name, channel->name, strlen(channel->name), channel);
	return HASH_ADDED(channel) ? TAKE_PTR(channel) : NULL;
}

int channel_add_stream(struct channel_table *table, struct layout *layout, struct stream *stream)
{
	struct channel *channel = channel_find(table, layout->set) ?: add_channel(table, layout);

	if (!channel)
		return -ENOMEM;
	if (follow_layout(channel, layout))
		advance_feeds(channel, COST_AT_ONCE);
	DL_APPEND2(channel->streams, stream, channel_prev, channel_next);
	stream->channel = channel;
	return 0;
}

void channel_remove_stream(struct stream *stream)
{
	struct channel *channel = stream->channel;
	struct feed *feed = stream->feed;

	if (feed) {
		DL_DELETE(feed->streams, stream);
		drop_if_unused(channel, feed);
	}
	DL_DELETE2(channel->streams, stream, channel_prev, channel_next);
	if (channel->streams)
		return;
	HASH_DEL(channel->table->by_name, channel);
	channel_free(channel);
}
