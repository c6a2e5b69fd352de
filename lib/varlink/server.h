/*
 * A Varlink server (UAPI.20) on a unix socket. It frames, checks and dispatches calls, answers
 * org.varlink.service itself, and keeps each uid within a quota.
 */
#pragma once

#include <event2/event.h>

#include "varlink/call.h"
#include "varlink/request.h"
#include "varlink/user.h"

/* Fds that a server may hold besides its quota of connections: its socket, and those it refuses. */
#define VARLINK_EXTRA_FDS 9

/* A table of methods ends with an entry that has no name. */
struct varlink_method {
	const char *name;
	void (*handler)(struct varlink_call *call, void *userdata);
	/* NULL if it takes none. */
	const struct varlink_field *fields;
	/* It must be called with `more`. */
	bool streams;
	/* Only for root and the server's own uid. */
	bool privileged;
};

struct varlink_interface {
	const char *name;
	const char *description;
	const struct varlink_method *methods;
};

/* It is copied, but what it points to must outlive the server. */
struct varlink_config {
	const char *vendor, *product, *version, *url;
	const struct varlink_interface *interface;
	struct varlink_quota quota;

	/* The interface's errors for a limit (limit: string, value: int), and for a stop (). */
	const char *limit_error;
	const char *stop_error;

	/* Optional, for a log. accept_failed is called once for each run of failures. */
	void (*client_dropped)(void *userdata, uid_t uid, const char *why);
	void (*accept_failed)(void *userdata, int error);

	/* For these and the methods. */
	void *userdata;
};

struct varlink_server;

/* Takes the listening fd, even on failure. Clients wait until varlink_server_start(). */
int varlink_server_new(struct event_base *base, int listen_fd, const struct varlink_config *config,
                       struct varlink_server **ret);
void varlink_server_start(struct varlink_server *server);

/* Ends open calls with stop_error, and gives slow clients a moment to take what is queued. */
void varlink_server_free(struct varlink_server *server);
DEFINE_AUTO(varlink_server, varlink_server_free)

size_t varlink_server_n_connections(const struct varlink_server *server);
