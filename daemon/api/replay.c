#include "api/replay.h"

#include <malloc.h>
#include <sys/param.h>

#include "api/channel.h"

struct replay {
	const struct manager *manager;
	char epoch[EPOCH_SIZE];
	uint64_t next_seq;
	bool had_breakdowns;
	struct history_reader *reader;
	struct merge *merge;
	struct sample_encoder encoder;
	struct sample_differ differ;
};

int replay_new(const struct manager *manager, const struct set *set, uint64_t first_seq,
               struct replay **ret)
{
	AUTO(replay) replay = calloc(1, sizeof(*replay));

	if (!replay || history_reader_new(&replay->reader) < 0 || merge_new(&replay->merge) < 0)
		return -ENOMEM;
	memcpy(replay->epoch, set_layout(set)->epoch, EPOCH_SIZE);
	replay->manager = manager;
	replay->next_seq = first_seq;
	*ret = TAKE_PTR(replay);
	return 0;
}

void replay_free(struct replay *replay)
{
	bool large;

	if (!replay)
		return;
	large = replay->had_breakdowns;
	history_reader_free(replay->reader);
	merge_free(replay->merge);
	sample_encoder_clear(&replay->encoder);
	sample_differ_clear(&replay->differ);
	free(replay);
	/* The reader and the merge each had the parts of all rows, which malloc would keep. */
	if (large)
		malloc_trim(0);
}

static uint64_t oldest_seq(const struct set *set)
{
	return set_history(set) ? history_oldest_seq(set_history(set)) : 0;
}

uint64_t replay_first_seq(const struct set *set)
{
	return oldest_seq(set) ?: set_seq(set) + 1;
}

bool replay_can_resume(const struct set *set, const char *epoch, uint64_t after_seq)
{
	uint64_t oldest = oldest_seq(set);

	if (strcmp(epoch, set_layout(set)->epoch) != 0 || after_seq > set_seq(set))
		return false;
	return after_seq == set_seq(set) || (oldest > 0 && oldest <= after_seq + 1);
}

void replay_refuse(struct varlink_call *call, const struct set *set)
{
	uint64_t oldest = oldest_seq(set);

	varlink_call_error(call, API_ERROR("CursorExpired"),
	                   json_pack("{s:s,s:o*}", "epoch", set_layout(set)->epoch, "oldestSeq",
	                             oldest > 0 ? json_integer((json_int_t)oldest) : NULL));
}

void replay_lose_epoch(struct varlink_call *call, const struct manager *manager, const char *name)
{
	const struct set *heir = api_find_named(manager, call, name);

	if (heir)
		replay_refuse(call, heir);
	else
		api_fail_for_set(call, API_ERROR("SetRemoved"), name);
}

static void send_sample(struct stream *stream, const struct sample *sample)
{
	struct buffer *reply = &stream->channel->table->reply;
	struct replay *replay = stream->replay;
	const struct sample_diff *diff =
	        stream->changed_only ? sample_differ_next(&replay->differ, sample) : NULL;
	bool has_all_rows = (diff && stream_takes_changes(stream) &&
	                     api_begin_diff_reply(&replay->encoder, sample, diff, reply)) ||
	                    api_begin_sample_reply(&replay->encoder, sample, 0, reply);

	stream_send(stream, reply, has_all_rows, NULL);
}

static void add_sample(struct stream *stream, const struct sample *sample)
{
	struct replay *replay = stream->replay;
	uint64_t ticks = stream_ticks(stream, sample->layout);

	replay->next_seq++;
	replay->had_breakdowns |= sample->layout->has_breakdowns;
	if (ticks == 1)
		send_sample(stream, sample);
	else if (merge_add(replay->merge, sample) < 0)
		varlink_call_abort(stream->call);
	else if (merge_count(replay->merge) >= ticks)
		send_sample(stream, merge_take(replay->merge));
}

/* The ring has overtaken the reader. */
static void pass_gap(struct stream *stream, const struct set *set)
{
	struct replay *replay = stream->replay;
	uint64_t last_missing = MAX(replay_first_seq(set) - 1, replay->next_seq);

	stream_miss(stream, last_missing - replay->next_seq + 1);
	replay->next_seq = last_missing + 1;
}

static void go_live(struct stream *stream)
{
	AUTO(replay) replay = TAKE_PTR(stream->replay);

	varlink_call_pace(stream->call, false);
	channel_go_live(stream, TAKE_PTR(replay->merge));
}

void replay_step(struct stream *stream)
{
	struct channel *channel = stream->channel;
	struct replay *replay = stream->replay;
	const struct set *set = api_find_named(replay->manager, stream->call, channel->name);
	const struct sample *sample = NULL;
	int r = -ENOENT;

	if (!set) {
		stream->set_removed = true;
		return;
	}
	if (strcmp(set_layout(set)->epoch, replay->epoch) != 0) {
		replay_refuse(stream->call, set);
		return;
	}
	if (replay->next_seq > set_seq(set)) {
		go_live(stream);
		return;
	}
	if (set_history(set))
		r = history_read(replay->reader, set_history(set), replay->next_seq, &sample);
	if (r == -ENOMEM)
		varlink_call_abort(stream->call);
	else if (merge_count(replay->merge) > 0 && (r < 0 || !merge_accepts(replay->merge, sample)))
		send_sample(stream, merge_take(replay->merge));
	else if (r < 0)
		pass_gap(stream, set);
	else
		add_sample(stream, sample);
}
