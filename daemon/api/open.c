#include "api/open.h"

#include "api/query.h"

struct open_call {
	struct stream stream;
	struct channel_table *channels;
	struct opened_set *opened;
};

static void send_refusal(struct varlink_call *call, const struct refusal *refusal)
{
	const char *text = refusal->text.message;

	switch (refusal->kind) {
	case REFUSAL_NO_SUCH_SET:
		api_fail_for_set(call, API_ERROR("NoSuchSet"), text);
		break;
	case REFUSAL_SET_REMOVED:
		api_fail_for_set(call, API_ERROR("SetRemoved"), text);
		break;
	case REFUSAL_NO_SUCH_ROW:
		varlink_call_error(call, API_ERROR("NoSuchRow"),
		                   json_pack("{s:o,s:O}", "set", api_json_text(text), "row",
		                             varlink_call_get(call, "row")));
		break;
	case REFUSAL_LIMIT:
		varlink_call_exceeded(call, text, refusal->limit);
		break;
	case REFUSAL_NOT_COVERED:
		varlink_call_error(call, API_ERROR("NotCovered"),
		                   json_pack("{s:o}", "message", api_json_text(text)));
		break;
	case REFUSAL_FAILED:
		api_fail(call, text);
		break;
	case REFUSAL_INVALID_CONFIG:
		varlink_call_error(call, API_ERROR("InvalidConfig"),
		                   api_json_problems(&refusal->problems));
		break;
	case REFUSAL_NONE:
		varlink_call_abort(call);
	}
}

static void on_counting(void *userdata, struct set *set)
{
	struct open_call *open = userdata;
	struct stream *stream = &open->stream;

	buffer_add_string(&stream->preface, ",\"set\":");
	varlink_reply_add(&stream->preface,
	                  query_describe_set(set, opened_set_owner(open->opened)));
	if (stream->preface.failed ||
	    channel_add_stream(open->channels, set_layout(set), stream) < 0)
		varlink_call_abort(stream->call);
	else
		channel_go_live(stream, NULL);
}

static HOT void on_sample(void *userdata, const struct sample *sample)
{
	const struct open_call *open = userdata;

	if (open->stream.channel)
		channel_publish(open->stream.channel, sample);
}

/* Others may have subscribed to it. */
static void end_streams(const struct open_call *open)
{
	if (open->stream.channel && opened_set_get(open->opened))
		channel_end(open->stream.channel);
}

static void on_ended(void *userdata, const struct refusal *why)
{
	const struct open_call *open = userdata;

	send_refusal(open->stream.call, why);
	end_streams(open);
}

static void produce(void *userdata)
{
	struct open_call *open = userdata;

	channel_step(&open->stream);
}

static void release(void *userdata)
{
	struct open_call *open = userdata;

	end_streams(open);
	if (open->stream.channel)
		channel_remove_stream(&open->stream);
	opened_set_free(open->opened);
	buffer_clear(&open->stream.preface);
	free(open);
}

void open_set(struct varlink_call *call, const struct manager *manager,
              struct channel_table *channels)
{
	static const struct opened_set_ops set_ops = { on_counting, on_sample, on_ended };
	static const struct varlink_call_ops call_ops = { produce, release };
	const struct open_parameters parameters = { varlink_call_string(call, "config"),
		                                    varlink_call_string(call, "like"),
		                                    varlink_call_string(call, "row"),
		                                    varlink_call_uint(call, "firstAfterUsec", 0) };
	const struct open_client client = api_client(call);
	AUTO_CLEAR(refusal) refusal = { 0 };
	AUTO_FREE struct open_call *open = NULL;

	if (parameters.row && !parameters.like) {
		varlink_call_invalid(call, "like");
		return;
	}
	open = calloc(1, sizeof(*open));
	if (!open || opened_set_new(manager_opened_sets(manager), &client, &parameters, &set_ops,
	                            open, &open->opened, &refusal) < 0) {
		send_refusal(call, &refusal);
		return;
	}
	open->channels = channels;
	open->stream = stream_of(call);
	varlink_call_hold(call, &call_ops, TAKE_PTR(open));
}
