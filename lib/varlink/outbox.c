#include "varlink/outbox.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"

#define MAX_SOCKET_BYTES ((size_t)8 * 1024 * 1024)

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

static void drop_queue(struct varlink_outbox *outbox)
{
	outbox->user->queued_bytes -= outbox->queue.capacity;
	buffer_clear(&outbox->queue);
	outbox->sent = 0;
}

void varlink_outbox_clear(struct varlink_outbox *outbox)
{
	drop_queue(outbox);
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
static void grow_socket(struct varlink_outbox *outbox, size_t message_size)
{
	struct varlink_user *user = outbox->user;
	size_t bytes = MIN(message_size * 4, MAX_SOCKET_BYTES);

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

static ssize_t send_some(int fd, const char *data, size_t size)
{
	ssize_t sent = send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	return errno == EAGAIN ? 0 : -errno;
}

static int enqueue(struct varlink_outbox *outbox, const char *data, size_t size)
{
	struct buffer *queue = &outbox->queue;
	size_t capacity = queue->capacity;

	if (outbox->sent > 0) {
		queue->size -= outbox->sent;
		memmove(queue->data, queue->data + TAKE(outbox->sent, 0), queue->size);
	}
	buffer_add(queue, data, size);
	outbox->user->queued_bytes += queue->capacity - capacity;
	return queue->failed ? -ENOMEM : 0;
}

HOT int varlink_outbox_send(struct varlink_outbox *outbox, const char *data, size_t size)
{
	ssize_t sent = 0;

	if (size > outbox->sized_for)
		grow_socket(outbox, size);
	if (varlink_outbox_queued(outbox) == 0)
		sent = send_some(outbox->fd, data, size);
	if (sent < 0)
		return (int)sent;
	return (size_t)sent == size ? 0 : enqueue(outbox, data + sent, size - (size_t)sent);
}

int varlink_outbox_flush(struct varlink_outbox *outbox)
{
	ssize_t sent;

	if (varlink_outbox_queued(outbox) == 0)
		return 0;
	sent = send_some(outbox->fd, outbox->queue.data + outbox->sent,
	                 varlink_outbox_queued(outbox));
	if (sent < 0)
		return (int)sent;
	outbox->sent += (size_t)sent;
	if (varlink_outbox_queued(outbox) == 0)
		drop_queue(outbox);
	return 0;
}

void varlink_outbox_drain(struct varlink_outbox *outbox, uint64_t deadline_usec)
{
	/* What the socket holds can still be read after this process has gone. */
	if (varlink_outbox_queued(outbox) > 0)
		set_socket_bytes(outbox->fd, INT_MAX);
	while (varlink_outbox_flush(outbox) == 0 && varlink_outbox_queued(outbox) > 0) {
		uint64_t now = clock_usec(CLOCK_MONOTONIC);

		if (now >= deadline_usec)
			break;
		wait_writable(outbox->fd, (int)((deadline_usec - now) / USEC_PER_MSEC) + 1);
	}
}
