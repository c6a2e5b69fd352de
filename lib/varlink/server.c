#include "varlink/server.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "varlink/connection.h"
#include "varlink/dispatch.h"
#include "varlink/listener.h"

/* For all clients together. */
#define DRAIN_USEC (250 * USEC_PER_MSEC)

struct varlink_server {
	struct varlink_listener *listener;
	struct varlink_user *users;
	struct varlink_pool pool;
};

static void refuse(struct varlink_server *server, int fd, uid_t uid, size_t limit)
{
	const struct varlink_config *config = &server->pool.config;
	AUTO_CLEAR(buffer) message = { 0 };

	varlink_error_encode(&message, config->limit_error,
	                     varlink_limit_parameters("connections", limit));
	if (server->listener)
		varlink_listener_refuse(server->listener, fd, &message);
	else
		close(fd);
	if (config->client_dropped)
		config->client_dropped(config->userdata, uid, "the user has too many connections");
}

static void on_accept_failed(void *userdata, int error)
{
	const struct varlink_server *server = userdata;

	if (server->pool.config.accept_failed)
		server->pool.config.accept_failed(server->pool.config.userdata, error);
}

void varlink_server_adopt(struct varlink_server *server, int fd)
{
	struct varlink_user *user = NULL;
	struct ucred peer;
	size_t limit;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0)
		user = varlink_users_get(&server->users, peer.uid, &server->pool.config.quota);
	if (!user) {
		close(fd);
		return;
	}
	limit = varlink_user_connection_limit(user, server->pool.n_connections);
	if (user->connections >= limit)
		refuse(server, fd, user->uid, limit);
	else
		varlink_connection_new(&server->pool, fd, user, peer.pid);
}

static void on_accepted(void *server, int fd)
{
	varlink_server_adopt(server, fd);
}

int varlink_server_new(struct event_base *base, int listen_fd, const struct varlink_config *config,
                       struct varlink_server **ret)
{
	static const struct varlink_listener_ops ops = { on_accepted, on_accept_failed };
	AUTO(varlink_server) server = calloc(1, sizeof(*server));
	int r = 0;

	if (!server) {
		auto_close(&listen_fd);
		return -ENOMEM;
	}
	server->pool = (struct varlink_pool){
		.base = base,
		.config = *config,
		.dispatch = varlink_dispatch,
		.exceeded = varlink_call_exceeded,
	};
	if (listen_fd >= 0)
		r = varlink_listener_new(base, listen_fd, &ops, server, &server->listener);
	if (r < 0)
		return r;
	r = varlink_scheduler_new(base, &server->pool.scheduler);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(server);
	return 0;
}

void varlink_server_start(struct varlink_server *server)
{
	varlink_listener_start(server->listener);
}

void varlink_server_free(struct varlink_server *server)
{
	uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + DRAIN_USEC;
	struct varlink_connection *connection, *next;

	if (!server)
		return;
	varlink_listener_free(server->listener);
	DL_FOREACH (server->pool.connections, connection)
		varlink_call_error(&connection->call, server->pool.config.stop_error,
		                   json_object());
	DL_FOREACH_SAFE (server->pool.connections, connection, next) {
		if (!connection->closed)
			varlink_outbox_drain(&connection->outbox, deadline);
		varlink_connection_free(connection);
	}
	varlink_scheduler_free(server->pool.scheduler);
	varlink_users_free(server->users);
	free(server);
}

void varlink_server_limit_connections(struct varlink_server *server, size_t limit)
{
	server->pool.config.quota.connections = limit;
}

size_t varlink_server_n_connections(const struct varlink_server *server)
{
	return server->pool.n_connections;
}
