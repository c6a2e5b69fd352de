/* Accepts connections, a few on each turn of the loop. Private to lib/varlink. */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"

struct varlink_listener;

struct varlink_listener_ops {
	/* Takes the fd. */
	void (*accepted)(void *userdata, int fd);
	/* Once for each run of failures. The listener tries again by itself. */
	void (*failed)(void *userdata, int error);
};

/* Takes the fd, even on failure. */
int varlink_listener_new(struct event_base *base, int fd, const struct varlink_listener_ops *ops,
                         void *userdata, struct varlink_listener **ret);
void varlink_listener_free(struct varlink_listener *listener);
DEFINE_AUTO(varlink_listener, varlink_listener_free)

void varlink_listener_start(struct varlink_listener *listener);

/* Takes an accepted fd, and has the message be the reply to whatever its client asks first. */
void varlink_listener_refuse(struct varlink_listener *listener, int fd,
                             const struct buffer *message);
