#include "file/server.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "build-config.h"
#include "file/methods.h"
#include "varlink/server.h"

struct file_server {
	/* The thread is sent the number of each new fd, and ends when there can be no more. */
	int pipe[2];
	pthread_t thread;
	bool started;

	/* The thread's own, while it runs. */
	struct event_base *base;
	struct event *pipe_readable;
	struct varlink_server *varlink;
};

/* The only client is this process, so nothing is shared out. */
static const struct varlink_quota quota = {
	.connections = 1024,
	.user_connections = 1024,
	.user_queued_bytes = 16 * VARLINK_MAX_REPLY_BYTES,
	.user_socket_bytes = 16 * VARLINK_MAX_REPLY_BYTES,
	.user_requests_per_second = USEC_PER_SEC,
	.user_loop_percent = 100,
	.burst_seconds = 2,
};

static void on_pipe_readable(evutil_socket_t pipe, UNUSED short what, void *userdata)
{
	struct file_server *server = userdata;
	int fd;

	if (read(pipe, &fd, sizeof(fd)) == sizeof(fd))
		varlink_server_adopt(server->varlink, fd);
	else
		event_base_loopbreak(server->base);
}

static void *run(void *userdata)
{
	struct file_server *server = userdata;

	pthread_setname_np(pthread_self(), "file");
	event_base_dispatch(server->base);
	varlink_server_free(TAKE_PTR(server->varlink));
	return NULL;
}

/* Signals are for the main thread, whose waits they must interrupt. */
static int start_thread(struct file_server *server)
{
	sigset_t all, before;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(&server->thread, NULL, run, server);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	server->started = r == 0;
	return -r;
}

int file_server_new(struct saved *saved, struct file_server **ret)
{
	const struct varlink_config config = {
		.vendor = "counterd",
		.product = "counterctl",
		.version = COUNTERD_VERSION,
		.url = "man:counterctl(1)",
		.interface = &file_interface,
		.quota = quota,
		.limit_error = "io.counterd.LimitExceeded",
		.stop_error = "io.counterd.ShuttingDown",
		.userdata = saved,
	};
	AUTO(file_server) server = malloc(sizeof(*server));
	int r;

	if (!server)
		return -ENOMEM;
	*server = (struct file_server){ .pipe = { -1, -1 } };
	if (pipe2(server->pipe, O_CLOEXEC) < 0)
		return -errno;
	server->base = event_base_new();
	if (!server->base)
		return -ENOMEM;
	server->pipe_readable = event_new(server->base, server->pipe[0], EV_READ | EV_PERSIST,
	                                  on_pipe_readable, server);
	if (!server->pipe_readable || event_add(server->pipe_readable, NULL) < 0)
		return -ENOMEM;
	r = varlink_server_new(server->base, -1, &config, &server->varlink) ?: start_thread(server);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(server);
	return 0;
}

void file_server_free(struct file_server *server)
{
	if (!server)
		return;
	auto_close(&server->pipe[1]);
	if (server->started)
		pthread_join(server->thread, NULL);
	varlink_server_free(server->varlink);
	loop_event_free(server->pipe_readable);
	if (server->base)
		event_base_free(server->base);
	auto_close(&server->pipe[0]);
	free(server);
}

int file_server_connect(struct file_server *server)
{
	int pair[2], r;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -errno;
	if (write(server->pipe[1], &pair[1], sizeof(pair[1])) > 0)
		return pair[0];
	r = -errno;
	close(pair[0]);
	close(pair[1]);
	return r;
}
