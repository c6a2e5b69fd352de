#include "varlink/listener.h"

#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/loop.h"
#include "varlink/config.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

#define ACCEPTS_PER_TURN 16
#define RETRY_USEC (100 * USEC_PER_MSEC)
#define LINGER_USEC USEC_PER_SEC

struct varlink_listener {
	int fd;
	const struct varlink_listener_ops *ops;
	void *userdata;
	struct event *ready, *retry, *linger;
	bool failing;
	/*
	 * The last few refused connections stay open for a moment. A client whose send() fails
	 * would report a broken pipe, and never read why.
	 */
	int refused[VARLINK_EXTRA_FDS - 2];
	size_t next_refused;
};

/* The specification's mark for tools that look for Varlink sockets. Linux 7.0 can store it. */
static void mark_socket(int fd, const char *role)
{
	fsetxattr(fd, "user.varlink", role, strlen(role), 0);
}

static void on_ready(evutil_socket_t listen_fd, UNUSED short what, void *userdata)
{
	struct varlink_listener *listener = userdata;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			mark_socket(fd, "server");
			listener->ops->accepted(listener->userdata, fd);
		} else if (errno == EAGAIN) {
			listener->failing = false;
			return;
		} else if (errno != ECONNABORTED) {
			/* The socket stays readable, so waiting on it would spin. */
			if (!TAKE(listener->failing, true))
				listener->ops->failed(listener->userdata, -errno);
			event_del(listener->ready);
			loop_schedule(listener->retry, RETRY_USEC);
			return;
		}
	}
}

void varlink_listener_start(struct varlink_listener *listener)
{
	if (event_add(listener->ready, NULL) < 0)
		loop_schedule(listener->retry, RETRY_USEC);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *listener)
{
	varlink_listener_start(listener);
}

static void close_refused(struct varlink_listener *listener)
{
	for (size_t i = 0; i < ARRAY_SIZE(listener->refused); i++)
		if (listener->refused[i] >= 0)
			close(TAKE_FD(listener->refused[i]));
}

static void on_linger(UNUSED evutil_socket_t fd, UNUSED short what, void *listener)
{
	close_refused(listener);
}

void varlink_listener_refuse(struct varlink_listener *listener, int fd,
                             const struct buffer *message)
{
	int *slot = &listener->refused[listener->next_refused++ % ARRAY_SIZE(listener->refused)];

	if (!message->failed)
		send(fd, message->data, message->size, MSG_DONTWAIT | MSG_NOSIGNAL);
	shutdown(fd, SHUT_WR);
	if (*slot >= 0)
		close(*slot);
	*slot = fd;
	loop_schedule(listener->linger, LINGER_USEC);
}

int varlink_listener_new(struct event_base *base, int fd, const struct varlink_listener_ops *ops,
                         void *userdata, struct varlink_listener **ret)
{
	AUTO(varlink_listener) listener = malloc(sizeof(*listener));

	if (!listener) {
		close(fd);
		return -ENOMEM;
	}
	*listener = (struct varlink_listener){ .fd = fd, .ops = ops, .userdata = userdata };
	for (size_t i = 0; i < ARRAY_SIZE(listener->refused); i++)
		listener->refused[i] = -1;
	if (evutil_make_socket_nonblocking(fd) < 0)
		return -errno;
	/* Dropping an fd that a client sent can block. Linux 6.16 can refuse them instead. */
	setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
	mark_socket(fd, "listen");

	listener->ready = event_new(base, fd, EV_READ | EV_PERSIST, on_ready, listener);
	listener->retry = evtimer_new(base, on_retry, listener);
	listener->linger = evtimer_new(base, on_linger, listener);
	if (!listener->ready || !listener->retry || !listener->linger)
		return -ENOMEM;
	*ret = TAKE_PTR(listener);
	return 0;
}

void varlink_listener_free(struct varlink_listener *listener)
{
	if (!listener)
		return;
	loop_event_free(listener->ready);
	loop_event_free(listener->retry);
	loop_event_free(listener->linger);
	close_refused(listener);
	close(listener->fd);
	free(listener);
}
