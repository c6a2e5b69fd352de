/*
 * The bytes of a reply that waits in outboxes. Many outboxes can hold one message, and each user is
 * charged for it once, however many of its connections do.
 */
#pragma once

#include "base/cleanup.h"
#include "varlink/user.h"

struct varlink_message {
	size_t references;
	struct varlink_charge *charges;
	size_t n_charges, charges_capacity;
	size_t size, capacity;
	char data[];
};

/*
 * Makes *message, which may be NULL, a copy of the bytes. Its memory is used again if nobody else
 * refers to it. After a failure it is NULL.
 */
int varlink_message_fill(struct varlink_message **message, const char *data, size_t size);

void varlink_message_unref(struct varlink_message *message);
DEFINE_AUTO(varlink_message, varlink_message_unref)

/* A reference that counts towards the user's queued_bytes. */
int varlink_message_hold(struct varlink_message *message, struct varlink_user *user);
void varlink_message_release(struct varlink_message *message, struct varlink_user *user);
