/*
 * A streaming call that outlives the daemon: once it has been answered, it is made again whenever
 * the connection breaks. Until then it waits as remote_wait() does; afterwards only stream_wait()
 * blocks.
 */
#pragma once

#include <poll.h>

#include "remote/remote.h"

struct stream {
	const char *socket;
	/*
	 * Makes the call, on each new connection. If NULL, `method` is called with no parameters.
	 */
	int (*request)(struct stream *stream, struct counterd *connection);
	const char *method;
	/* The daemon is known to exist, so its absence is an outage. Any reply sets it. */
	bool answered;

	/* The connection is broken. */
	bool lost;
	/* The last reply was the first after an outage. */
	bool back;
	/* How many replies this call has had. */
	uint64_t n_replies;

	struct counterd *connection;
	uint64_t retry_at;
	uint64_t retry_delay;
};

enum stream_event {
	STREAM_IDLE,
	STREAM_REPLY,
	/* Once for an outage, with a sentence in the error. */
	STREAM_LOST,
};

/* Closes the connection. If the stream is used again, it makes a new call at once. */
void stream_clear(struct stream *stream);

/* An event, or a failure. A reply may be an error; after its last reply the call is made again. */
int stream_next(struct stream *stream, struct counterd_reply **ret, struct error *error);

/* What to poll after STREAM_IDLE. It lowers *timeout_msec as needed; negative is no limit. */
struct pollfd stream_pollfd(const struct stream *stream, int *timeout_msec);
void stream_wait(const struct stream *stream);
