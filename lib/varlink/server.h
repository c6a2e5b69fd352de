/*
 * A Varlink server (UAPI.20) on a unix socket. It frames, checks and dispatches calls, answers
 * org.varlink.service itself, and keeps each uid within a quota.
 */
#pragma once

#include <event2/event.h>

#include "varlink/call.h"
#include "varlink/config.h"

struct varlink_server;

/* Takes the listening fd, even on failure. Clients wait until varlink_server_start(). */
int varlink_server_new(struct event_base *base, int listen_fd, const struct varlink_config *config,
                       struct varlink_server **ret);
void varlink_server_start(struct varlink_server *server);

/* Ends open calls with stop_error, and gives slow clients a moment to take what is queued. */
void varlink_server_free(struct varlink_server *server);
DEFINE_AUTO(varlink_server, varlink_server_free)

size_t varlink_server_n_connections(const struct varlink_server *server);
