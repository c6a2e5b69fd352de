/*
 * One client, and what it shares with its server. Private to lib/varlink.
 *
 * The socket is watched edge-triggered, and its callbacks only schedule tasks. `upkeep` notices a
 * close and frees; `output` flushes; `work` reads, dispatches and produces, at its user's cost.
 * Calls are served one at a time, which keeps pipelined replies in order.
 */
#pragma once

#include "varlink/config.h"
#include "varlink/outbox.h"
#include "varlink/scheduler.h"

/* The connections of one server, and what they share. */
struct varlink_pool {
	struct event_base *base;
	struct varlink_config config;
	struct varlink_scheduler *scheduler;
	/* How a call is answered: by its request's method, or with the limit that it broke. */
	void (*dispatch)(struct varlink_call *call, const struct varlink_request *request);
	void (*exceeded)(struct varlink_call *call, const char *limit, uint64_t value);

	struct varlink_connection *connections;
	size_t n_connections;
};

struct varlink_call {
	struct varlink_connection *connection;
	json_t *parameters;
	/* Its last reply is still to come. */
	bool open;
	bool more;
	/* Nobody wants the replies. */
	bool silent;
	bool paced;
	/* Set from varlink_call_hold() until the release. */
	const struct varlink_call_ops *ops;
	void *userdata;
};

struct varlink_connection {
	struct varlink_pool *pool;
	struct varlink_user *user;
	/* Of the process that connected; 0 if that is in another PID namespace. */
	pid_t pid;
	int fd;
	struct event *read_event, *write_event;
	struct varlink_task upkeep, output, work;

	struct buffer input;
	/* Of the input. */
	size_t consumed;
	struct varlink_outbox outbox;
	struct varlink_call call;

	/* The input may hold a whole request, or the socket more bytes. */
	bool readable;
	/* No more requests will be read. Replies go on. */
	bool input_ended;
	/* The client has closed. Its calls are still carried out, up to one that wants a reply. */
	bool hung_up;
	/* write_event is added. */
	bool blocked;
	/* It only waits to be freed. */
	bool closed;

	struct varlink_connection *prev, *next;
};

/* Takes the fd, even on failure. The pool owns the connection. */
int varlink_connection_new(struct varlink_pool *pool, int fd, struct varlink_user *user, pid_t pid);
void varlink_connection_free(struct varlink_connection *connection);

/* None of these frees or calls back: they schedule it. */
void varlink_connection_send(struct varlink_connection *connection, const char *data, size_t size,
                             struct varlink_broadcast *broadcast);
void varlink_connection_close(struct varlink_connection *connection);
void varlink_connection_update(struct varlink_connection *connection);
