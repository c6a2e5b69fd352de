/*
 * What each uid holds of a server, so that one at its limit leaves the others served. Whatever
 * takes a charge refunds it when it is freed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/hash.h"

struct varlink_quota {
	/* Of all users together, and of each. */
	size_t connections;
	size_t user_connections;
	/* Replies that wait in this process, and what was added to sockets' send buffers. */
	size_t user_queued_bytes;
	size_t user_socket_bytes;
	/* A user past either of these is slowed down, never refused. */
	unsigned user_requests_per_second;
	unsigned user_loop_percent;
	/*
	 * Replies that are pushed as things happen. Past these, an unprivileged user misses some.
	 */
	unsigned user_pushes_per_second;
	uint64_t user_pushed_bytes_per_second;
	/* How many seconds' worth of each rate may be spent at once. */
	unsigned burst_seconds;
};

/* One user's tasks of one kind, and their place among those of other users. */
struct varlink_task_list {
	struct varlink_task *tasks;
	struct varlink_task_list *prev, *next;
};

struct varlink_user {
	uid_t uid;
	/* Root, or the server's own uid. */
	bool privileged;
	const struct varlink_quota *quota;

	size_t connections;
	size_t queued_bytes;
	size_t socket_bytes;
	/* The monotonic times by which the work done so far, and the pushes, are paid for. */
	uint64_t paid_usec;
	uint64_t pushes_paid_usec;

	/* For the scheduler: the work that it pays for, and the sending of what is queued. */
	struct varlink_task_list work, output;

	UT_hash_handle hh;
};

/* Finds or adds a user, or returns NULL. One without a connection lasts until the next call. */
struct varlink_user *varlink_users_get(struct varlink_user **users, uid_t uid,
                                       const struct varlink_quota *quota);
void varlink_users_free(struct varlink_user *users);

/* How many connections the user may have, when all users together have `total`. */
size_t varlink_user_connection_limit(const struct varlink_user *user, size_t total);

void varlink_user_charge(struct varlink_user *user, uint64_t now_usec, uint64_t spent_usec,
                         bool request);

/* How long the user's work must wait; 0 if it may go on. */
uint64_t varlink_user_delay(const struct varlink_user *user, uint64_t now_usec);

/* Whether a reply of this size may be pushed now. If so, it is charged. */
bool varlink_user_take_push(struct varlink_user *user, uint64_t now_usec, size_t size);
