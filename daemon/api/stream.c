#include "api/stream.h"

#include <inttypes.h>

struct stream stream_of(struct varlink_call *call)
{
	return (struct stream){
		.call = call,
		.interval_usec = varlink_call_uint(call, "intervalUsec", 0),
		.changed_only = json_is_true(varlink_call_get(call, "changedOnly")),
		.remaining = varlink_call_uint(call, "count", UINT64_MAX),
	};
}

uint64_t stream_ticks(const struct stream *stream, const struct layout *layout)
{
	if (stream->interval_usec == 0)
		return 1;
	return (stream->interval_usec - 1) / layout->interval_usec + 1;
}

HOT void stream_send(struct stream *stream, struct buffer *reply, bool has_all_rows,
                     struct varlink_broadcast *broadcast)
{
	size_t size = reply->size;

	if (stream->skipped > 0)
		buffer_printf(reply, ",\"skipped\":%" PRIu64, TAKE(stream->skipped, 0));
	if (stream->preface.size > 0) {
		buffer_add(reply, stream->preface.data, stream->preface.size);
		buffer_clear(&stream->preface);
	}
	buffer_add_char(reply, '}');
	varlink_call_broadcast(stream->call, reply, --stream->remaining > 0, broadcast);
	reply->size = size;
	stream->has_all_rows = has_all_rows;
}

void stream_miss(struct stream *stream, uint64_t ticks)
{
	stream->skipped += ticks;
	stream->has_all_rows = false;
}
