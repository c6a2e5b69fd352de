/* The daemon's socket file, when systemd does not provide one. */
#pragma once

#include "base/error.h"

/*
 * Binds the socket, replacing a stale file but never a live daemon's, and returns its fd. Clients
 * wait in its queue until the sets are ready.
 */
int api_listen(const char *path, struct error *error);
