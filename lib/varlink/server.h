/*
 * A Varlink server (UAPI.20) on a unix socket. It frames, checks and dispatches calls, answers
 * org.varlink.service itself, and keeps each uid within a quota.
 */
#pragma once

#include <event2/event.h>

#include "varlink/call.h"
#include "varlink/config.h"

struct varlink_server;

/*
 * Takes the listening fd, even on failure. Clients wait until varlink_server_start(). With -1 it
 * has only those that it adopts, and needs no start.
 */
int varlink_server_new(struct event_base *base, int listen_fd, const struct varlink_config *config,
                       struct varlink_server **ret);
void varlink_server_start(struct varlink_server *server);

/* Takes a connected socket that does not block. It is closed if it cannot be served. */
void varlink_server_adopt(struct varlink_server *server, int fd);

/* Ends open calls with stop_error, and gives slow clients a moment to take what is queued. */
void varlink_server_free(struct varlink_server *server);
DEFINE_AUTO(varlink_server, varlink_server_free)

/* Changes quota.connections. Those that are open stay. */
void varlink_server_limit_connections(struct varlink_server *server, size_t limit);

size_t varlink_server_n_connections(const struct varlink_server *server);
