#include "varlink/message.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"

struct varlink_charge {
	struct varlink_user *user;
	size_t references;
};

int varlink_message_fill(struct varlink_message **message, const char *data, size_t size)
{
	struct varlink_message *copy = *message;

	if (!copy || copy->references > 1 || size > copy->capacity || size < copy->capacity / 2) {
		/* The next sample is likely to be a few digits longer. */
		size_t capacity = size + size / 8;

		varlink_message_unref(copy);
		*message = copy = malloc(sizeof(*copy) + capacity);
		if (!copy)
			return -ENOMEM;
		*copy = (struct varlink_message){ .references = 1, .capacity = capacity };
	}
	memcpy(copy->data, data, size);
	copy->size = size;
	return 0;
}

void varlink_message_unref(struct varlink_message *message)
{
	if (!message || --message->references > 0)
		return;
	free(message->charges);
	free(message);
}

/* n_charges if the user has none. */
static size_t find_charge(const struct varlink_message *message, const struct varlink_user *user)
{
	size_t index = 0;

	while (index < message->n_charges && message->charges[index].user != user)
		index++;
	return index;
}

int varlink_message_hold(struct varlink_message *message, struct varlink_user *user)
{
	size_t index = find_charge(message, user);

	if (index == message->n_charges) {
		if (ARRAY_RESERVE(message->charges, message->charges_capacity, index + 1) < 0)
			return -ENOMEM;
		message->charges[message->n_charges++] = (struct varlink_charge){ .user = user };
		user->queued_bytes += sizeof(*message) + message->capacity;
	}
	message->charges[index].references++;
	message->references++;
	return 0;
}

void varlink_message_release(struct varlink_message *message, struct varlink_user *user)
{
	struct varlink_charge *charge = &message->charges[find_charge(message, user)];

	if (--charge->references == 0) {
		*charge = message->charges[--message->n_charges];
		user->queued_bytes -= sizeof(*message) + message->capacity;
	}
	varlink_message_unref(message);
}
