#include "top/lookup.h"

void lookup_clear(struct lookup *lookup)
{
	stream_clear(&lookup->stream);
	catalog_clear(&lookup->described);
}

static int request(struct stream *stream, struct counterd *connection)
{
	return past_call(connection, &CONTAINER_OF(stream, struct lookup, stream)->query);
}

void lookup_start(struct lookup *lookup, struct past_range range, uint64_t step_usec)
{
	stream_clear(&lookup->stream);
	lookup->stream = (struct stream){ lookup->query.socket, request, .answered = true };
	lookup->query.range = range;
	lookup->query.step_usec = step_usec;
	lookup->query.summaries = step_usec > 0;
	lookup->ended = false;
}

int lookup_next(struct lookup *lookup, struct counterd_reply **ret, struct error *error)
{
	const char *socket = lookup->query.socket;

	while (!lookup->ended) {
		AUTO(counterd_reply) reply = NULL;
		int r = stream_next(&lookup->stream, &reply, error);

		if (r != STREAM_REPLY)
			return r;
		/* For this error, remote_check_reply() would wait for a List. */
		if (remote_is_error(reply, "io.counterd.NoSuchSet"))
			return error_set(error, -ENOENT, "the set \"%s\" is gone, with its history",
			                 lookup->query.set->name);
		r = remote_check_reply(reply, socket, error)
		            ?: remote_check(past_note_set(&lookup->described, reply), socket,
		                            error);
		if (r < 0)
			return r;
		lookup->ended = !counterd_reply_continues(reply);
		if (counterd_reply_sample(reply)) {
			*ret = TAKE_PTR(reply);
			return STREAM_REPLY;
		}
	}
	return LOOKUP_END;
}
