/* The fds that systemd passed to this process: its socket, and the contents of its fd store. */
#pragma once

#include "base/error.h"

#define ACTIVATION_SOCKET_NAME "varlink"

/*
 * Calls back for each, until one returns a negative errno. Whoever knows a name takes that fd. It
 * fails once any of them has been closed, so it is for start-up, before the loop runs.
 */
int activation_for_each(int (*visit)(void *userdata, const char *name, int fd), void *userdata);

/* The listening socket, which the caller owns. -ENOENT, with no message, if there is none. */
int activation_take_socket(struct error *error);
