/*
 * The way out to one client. A message goes straight to the socket, and only what the socket does
 * not take is queued; so is the message of a broadcast that has sent enough at once. Messages are
 * never cut: a sender with something it can drop asks first.
 */
#pragma once

#include "varlink/broadcast.h"

/* A queue takes no more once it holds this much, so it can hold this and one message. */
#define VARLINK_QUEUE_BYTES ((size_t)128 * 1024)

struct varlink_outbox {
	/* Borrowed. */
	int fd;
	struct varlink_user *user;
	/* A ring. Of its first entry, `sent` bytes have gone. */
	struct varlink_queued *queue;
	size_t first, count, capacity;
	size_t sent;
	size_t queued_bytes;
	/* The socket did not take all that it was last given. Its owner clears this. */
	bool stalled;
	/* The socket's send buffer, how much of it was added here, and the message it suits. */
	size_t socket_bytes;
	size_t socket_charge;
	size_t sized_for;
};

void varlink_outbox_init(struct varlink_outbox *outbox, int fd, struct varlink_user *user);

/* Drops what is queued, and refunds the user. */
void varlink_outbox_clear(struct varlink_outbox *outbox);

static inline size_t varlink_outbox_queued(const struct varlink_outbox *outbox)
{
	return outbox->queued_bytes;
}

/* Whether the client keeps up. If not, this changes only once its socket has become writable. */
bool varlink_outbox_has_room(const struct varlink_outbox *outbox);

/* Whether the user's quota allows a message of this size. */
bool varlink_outbox_affords(const struct varlink_outbox *outbox, size_t size);

/* After a failure of either, the stream of messages is broken. The broadcast may be NULL. */
int varlink_outbox_send(struct varlink_outbox *outbox, const char *data, size_t size,
                        struct varlink_broadcast *broadcast);
/* Makes one system call, for a bounded part of the queue. */
int varlink_outbox_flush(struct varlink_outbox *outbox);

/* For a server that is stopping: blocks until all is sent, or until the monotonic deadline. */
void varlink_outbox_drain(struct varlink_outbox *outbox, uint64_t deadline_usec);
