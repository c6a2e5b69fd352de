#include "api/subscribe.h"

#include "api/replay.h"

static void produce(void *userdata)
{
	struct stream *stream = userdata;

	if (stream->replay && !stream->set_removed)
		replay_step(stream);
	else
		channel_step(stream);
}

static void release(void *userdata)
{
	struct stream *stream = userdata;

	channel_remove_stream(stream);
	replay_free(stream->replay);
	free(stream);
}

/* Starts with the ticks from first_seq, or with none of the past if that is 0. */
static void start_stream(struct varlink_call *call, const struct manager *manager,
                         struct channel_table *channels, const struct set *set, uint64_t first_seq)
{
	static const struct varlink_call_ops ops = { produce, release };
	struct stream *stream = malloc(sizeof(*stream));

	if (stream)
		*stream = stream_of(call);
	if (!stream || channel_add_stream(channels, set_layout(set), stream) < 0) {
		free(stream);
		varlink_call_abort(call);
		return;
	}
	varlink_call_hold(call, &ops, stream);
	if (first_seq == 0) {
		channel_go_live(stream, NULL);
	} else if (replay_new(manager, set, first_seq, &stream->replay) < 0) {
		varlink_call_abort(call);
	} else {
		varlink_call_pace(call, true);
		/* Before a tick can drop the first sample, or come with no history to keep it. */
		replay_step(stream);
	}
}

void subscribe_live(struct varlink_call *call, const struct manager *manager,
                    struct channel_table *channels)
{
	const struct set *set = api_find_set(manager, call);
	const char *epoch = varlink_call_string(call, "epoch");
	bool resumes = varlink_call_get(call, "afterSeq");
	uint64_t after_seq = varlink_call_uint(call, "afterSeq", 0);

	if (!set)
		return;
	if (resumes != (epoch != NULL))
		varlink_call_invalid(call, resumes ? "epoch" : "afterSeq");
	else if (resumes && !replay_can_resume(set, epoch, after_seq))
		replay_refuse(call, set);
	else
		start_stream(call, manager, channels, set, resumes ? after_seq + 1 : 0);
}
