#include "remote/stream.h"

#include <sys/param.h>

#include "base/clock.h"

#define RETRY_FIRST (25 * USEC_PER_MSEC)
#define RETRY_LONGEST USEC_PER_SEC

void stream_clear(struct stream *stream)
{
	counterd_close(TAKE_PTR(stream->connection));
	stream->retry_at = 0;
}

static void retry_later(struct stream *stream)
{
	stream_clear(stream);
	stream->retry_delay = MIN(MAX(stream->retry_delay * 2, RETRY_FIRST), RETRY_LONGEST);
	stream->retry_at = clock_usec(CLOCK_MONOTONIC) + stream->retry_delay;
}

static int broken(struct stream *stream, int failure, struct error *error)
{
	/* A daemon that was never there is more likely a mistake than a restart. */
	if (!stream->answered || failure == -EBADMSG || failure == -EMSGSIZE || failure == -ENOMEM)
		return failure;
	retry_later(stream);
	if (stream->lost)
		return STREAM_IDLE;
	stream->lost = true;
	if (failure == -EDQUOT)
		return STREAM_LOST;
	return error_set(error, STREAM_LOST, "lost the daemon; waiting for it to come back");
}

static int call(struct stream *stream, struct error *error)
{
	int r = remote_connect(stream->socket, &stream->connection, error);

	if (r < 0)
		return r;
	stream->n_replies = 0;
	r = stream->request
	            ? stream->request(stream, stream->connection)
	            : counterd_call(stream->connection, stream->method, NULL, COUNTERD_MORE);
	return remote_check(r, stream->socket, error);
}

int stream_next(struct stream *stream, struct counterd_reply **ret, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r;

	if (!stream->connection) {
		if (clock_usec(CLOCK_MONOTONIC) < stream->retry_at)
			return STREAM_IDLE;
		r = call(stream, error);
		if (r < 0)
			return broken(stream, r, error);
	}
	r = stream->answered ? remote_check(counterd_receive(stream->connection, &reply),
	                                    stream->socket, error)
	                     : remote_wait(stream->connection, stream->socket, &reply, error);
	if (r < 0)
		return broken(stream, r, error);
	if (!reply)
		return STREAM_IDLE;
	if (remote_is_error(reply, "io.counterd.ShuttingDown") ||
	    remote_is_error(reply, "io.counterd.LimitExceeded"))
		return broken(stream, remote_check_reply(reply, stream->socket, error), error);

	stream->answered = true;
	stream->back = TAKE(stream->lost, false);
	stream->n_replies++;
	if (counterd_reply_continues(reply))
		stream->retry_delay = 0;
	else
		retry_later(stream);
	*ret = TAKE_PTR(reply);
	return STREAM_REPLY;
}

struct pollfd stream_pollfd(const struct stream *stream, int *timeout_msec)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	int left;

	if (stream->connection)
		return (struct pollfd){ .fd = counterd_fd(stream->connection), .events = POLLIN };
	left = now < stream->retry_at ? (int)((stream->retry_at - now) / USEC_PER_MSEC) + 1 : 0;
	if (*timeout_msec < 0 || left < *timeout_msec)
		*timeout_msec = left;
	return (struct pollfd){ .fd = -1 };
}

void stream_wait(const struct stream *stream)
{
	int timeout_msec = -1;
	struct pollfd fd = stream_pollfd(stream, &timeout_msec);

	poll(&fd, 1, timeout_msec);
}
