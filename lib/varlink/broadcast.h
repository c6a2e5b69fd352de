/*
 * One reply on its way to many calls. The first few get it at once. The others get a reference to
 * one copy, which the scheduler sends a connection at a time. So the sender holds the loop only
 * briefly, and the reply takes memory only once, however many calls there are.
 */
#pragma once

#include "base/buffer.h"
#include "varlink/message.h"

/* What a broadcast may send at once. The send() that passes this is still made. */
#define VARLINK_BROADCAST_BYTES ((size_t)512 * 1024)
/* A send() takes about as long as copying so many more bytes would. */
#define VARLINK_SEND_BYTES ((size_t)4096)

/* Start from { 0 }. Using one again saves an allocation. */
struct varlink_broadcast {
	/* How many bytes at the start of the reply are the same for all calls. */
	size_t shared_size;
	/* What has been sent at once, with VARLINK_SEND_BYTES for each send(). */
	size_t spent_bytes;
	struct varlink_message *copy;
	bool is_copied;
};

/* The reply as it is now is shared. A few bytes more may be appended for each call. */
static inline void varlink_broadcast_begin(struct varlink_broadcast *broadcast,
                                           const struct buffer *reply)
{
	*broadcast =
	        (struct varlink_broadcast){ .shared_size = reply->size, .copy = broadcast->copy };
}

static inline void varlink_broadcast_clear(struct varlink_broadcast *broadcast)
{
	varlink_message_unref(broadcast->copy);
	*broadcast = (struct varlink_broadcast){ 0 };
}
