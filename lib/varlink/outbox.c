#include "varlink/outbox.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"

#define MAX_SOCKET_BYTES ((size_t)8 * 1024 * 1024)
#define FLUSH_BYTES ((size_t)512 * 1024)
#define FLUSH_VECTORS 128
/* A queue that has emptied keeps this many entries for the next broadcast. */
#define KEPT_ENTRIES 4

struct varlink_queued {
	struct varlink_message *message;
	/* What follows a shared message for this client alone, such as `skipped`. */
	char tail[63];
	uint8_t tail_size;
};

static size_t get_socket_bytes(int fd)
{
	int bytes = 0;

	getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, &(socklen_t){ sizeof(bytes) });
	return (size_t)bytes;
}

/* The kernel cuts the number to net.core.wmem_max, and then doubles it. */
static void set_socket_bytes(int fd, size_t bytes)
{
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ (int)(bytes / 2) }, sizeof(int));
}

static bool wait_writable(int fd, int timeout_msec)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, timeout_msec) > 0;
}

void varlink_outbox_init(struct varlink_outbox *outbox, int fd, struct varlink_user *user)
{
	size_t bytes = get_socket_bytes(fd);

	*outbox = (struct varlink_outbox){
		.fd = fd, .user = user, .socket_bytes = bytes, .sized_for = bytes / 3
	};
}

static struct varlink_queued *entry_at(const struct varlink_outbox *outbox, size_t index)
{
	return &outbox->queue[(outbox->first + index) % outbox->capacity];
}

static int resize_queue(struct varlink_outbox *outbox, size_t capacity)
{
	struct varlink_queued *queue = capacity > 0 ? calloc(capacity, sizeof(*queue)) : NULL;

	if (capacity > 0 && !queue)
		return -ENOMEM;
	for (size_t i = 0; queue && i < outbox->count; i++)
		queue[i] = *entry_at(outbox, i);
	free(TAKE(outbox->queue, queue));
	outbox->user->queued_bytes -= TAKE(outbox->capacity, capacity) * sizeof(*queue);
	outbox->user->queued_bytes += capacity * sizeof(*queue);
	outbox->first = 0;
	return 0;
}

/* Takes so many bytes off the front of the queue. */
static void dequeue(struct varlink_outbox *outbox, size_t size)
{
	outbox->queued_bytes -= size;
	outbox->sent += size;
	while (outbox->count > 0) {
		const struct varlink_queued *entry = entry_at(outbox, 0);

		if (outbox->sent < entry->message->size + entry->tail_size)
			return;
		outbox->sent -= entry->message->size + entry->tail_size;
		varlink_message_release(entry->message, outbox->user);
		outbox->first++;
		outbox->count--;
	}
	if (outbox->capacity > KEPT_ENTRIES)
		resize_queue(outbox, 0);
}

void varlink_outbox_clear(struct varlink_outbox *outbox)
{
	dequeue(outbox, outbox->queued_bytes);
	resize_queue(outbox, 0);
	outbox->stalled = false;
	outbox->user->socket_bytes -= TAKE(outbox->socket_charge, 0);
}

static bool is_over_quota(const struct varlink_user *user)
{
	return user->queued_bytes >= user->quota->user_queued_bytes;
}

/* A user's stalled clients can use up its quota. Those that need no queue are served even then. */
HOT bool varlink_outbox_has_room(const struct varlink_outbox *outbox)
{
	if (is_over_quota(outbox->user))
		return varlink_outbox_queued(outbox) == 0 && wait_writable(outbox->fd, 0);
	return varlink_outbox_queued(outbox) < VARLINK_QUEUE_BYTES;
}

/* A unix socket is writable while three quarters of its buffer are free. */
HOT bool varlink_outbox_affords(const struct varlink_outbox *outbox, size_t size)
{
	return !is_over_quota(outbox->user) || size <= outbox->socket_bytes / 2;
}

/* Room for four such messages lets each go in one send() even if the reader is a little behind. */
static HOT void grow_socket(struct varlink_outbox *outbox, size_t message_size)
{
	struct varlink_user *user = outbox->user;
	size_t bytes = MIN(message_size * 4, MAX_SOCKET_BYTES);

	if (message_size <= outbox->sized_for)
		return;
	outbox->sized_for = message_size + message_size / 2;
	if (bytes <= outbox->socket_bytes ||
	    user->socket_bytes + bytes > user->quota->user_socket_bytes)
		return;
	set_socket_bytes(outbox->fd, bytes);
	bytes = get_socket_bytes(outbox->fd);
	if (bytes > outbox->socket_bytes) {
		outbox->socket_charge += bytes - outbox->socket_bytes;
		user->socket_bytes += bytes - outbox->socket_bytes;
	}
	outbox->socket_bytes = bytes;
}

/* From what send() or sendmsg() returned for `size` bytes. */
static HOT ssize_t note_sent(struct varlink_outbox *outbox, ssize_t sent, size_t size)
{
	if (sent < 0 && errno != EAGAIN)
		return -errno;
	outbox->stalled = sent != (ssize_t)size;
	return MAX(sent, 0);
}

static int enqueue(struct varlink_outbox *outbox, struct varlink_message *message, const char *tail,
                   size_t tail_size)
{
	struct varlink_queued *entry;

	if ((outbox->count == outbox->capacity &&
	     resize_queue(outbox, MAX(2 * outbox->capacity, 1)) < 0) ||
	    varlink_message_hold(message, outbox->user) < 0)
		return -ENOMEM;
	entry = entry_at(outbox, outbox->count++);
	entry->message = message;
	entry->tail_size = (uint8_t)tail_size;
	memcpy(entry->tail, tail, tail_size);
	outbox->queued_bytes += message->size + tail_size;
	return 0;
}

static int enqueue_copy(struct varlink_outbox *outbox, const char *data, size_t size)
{
	AUTO(varlink_message) copy = NULL;

	return varlink_message_fill(&copy, data, size) ?: enqueue(outbox, copy, "", 0);
}

/* Bytes were sent only if the queue was empty. */
static int enqueue_shared(struct varlink_outbox *outbox, const char *data, size_t size, size_t sent,
                          struct varlink_broadcast *broadcast)
{
	size_t shared = broadcast->shared_size;

	if (!broadcast->is_copied && varlink_message_fill(&broadcast->copy, data, shared) < 0)
		return -ENOMEM;
	broadcast->is_copied = true;
	if (enqueue(outbox, broadcast->copy, data + shared, size - shared) < 0)
		return -ENOMEM;
	dequeue(outbox, sent);
	return 0;
}

HOT int varlink_outbox_send(struct varlink_outbox *outbox, const char *data, size_t size,
                            struct varlink_broadcast *broadcast)
{
	ssize_t sent = 0;

	if (outbox->count == 0 &&
	    (!broadcast || broadcast->spent_bytes < VARLINK_BROADCAST_BYTES)) {
		grow_socket(outbox, size);
		sent = note_sent(outbox, send(outbox->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL),
		                 size);
		if (sent < 0)
			return (int)sent;
		if (broadcast)
			broadcast->spent_bytes += VARLINK_SEND_BYTES + (size_t)sent;
	}
	if ((size_t)sent == size)
		return 0;
	if (broadcast && size - broadcast->shared_size <= sizeof(outbox->queue->tail))
		return enqueue_shared(outbox, data, size, (size_t)sent, broadcast);
	return enqueue_copy(outbox, data + sent, size - (size_t)sent);
}

/* The part of the queue that one sendmsg() is given. */
struct batch {
	struct iovec vectors[FLUSH_VECTORS];
	size_t count, size;
	/* Bytes still to pass over. */
	size_t skip;
};

static void add_to_batch(struct batch *batch, char *data, size_t size)
{
	size_t skip = MIN(batch->skip, size);

	batch->skip -= skip;
	size = MIN(size - skip, FLUSH_BYTES - batch->size);
	if (size > 0)
		batch->vectors[batch->count++] = (struct iovec){ data + skip, size };
	batch->size += size;
}

int varlink_outbox_flush(struct varlink_outbox *outbox)
{
	struct batch batch = { .skip = outbox->sent };
	struct msghdr header = { .msg_iov = batch.vectors };
	ssize_t sent;

	if (outbox->count == 0)
		return 0;
	for (size_t i = 0; i < MIN(outbox->count, FLUSH_VECTORS / 2); i++) {
		struct varlink_queued *entry = entry_at(outbox, i);

		grow_socket(outbox, entry->message->size);
		add_to_batch(&batch, entry->message->data, entry->message->size);
		add_to_batch(&batch, entry->tail, entry->tail_size);
	}
	header.msg_iovlen = batch.count;
	sent = note_sent(outbox, sendmsg(outbox->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL),
	                 batch.size);
	if (sent < 0)
		return (int)sent;
	dequeue(outbox, (size_t)sent);
	return 0;
}

void varlink_outbox_drain(struct varlink_outbox *outbox, uint64_t deadline_usec)
{
	/* What the socket holds can still be read after this process has gone. */
	if (outbox->count > 0) {
		set_socket_bytes(outbox->fd, INT_MAX);
		outbox->sized_for = SIZE_MAX;
	}
	while (varlink_outbox_flush(outbox) == 0 && outbox->count > 0) {
		uint64_t now = clock_usec(CLOCK_MONOTONIC);

		if (!outbox->stalled)
			continue;
		if (now >= deadline_usec)
			break;
		wait_writable(outbox->fd, (int)((deadline_usec - now) / USEC_PER_MSEC) + 1);
	}
}
