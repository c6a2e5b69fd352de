/* What the owner of a server tells it: the interface, its handlers, and the quota. */
#pragma once

#include "varlink/request.h"
#include "varlink/user.h"

/* Fds that a server may hold besides its quota of connections: its socket, and those it refuses. */
#define VARLINK_EXTRA_FDS 9

struct varlink_call;

struct varlink_call_ops {
	/* Optional: one short step of a long answer. See varlink_call_pace(). */
	void (*produce)(void *userdata);
	/* Once, when the call has ended or its client has gone. The call is invalid afterwards. */
	void (*release)(void *userdata);
};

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
