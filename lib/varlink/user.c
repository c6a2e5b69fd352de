#include "varlink/user.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"

/* However many other users there are, an administrator can still connect. */
#define PRIVILEGED_RESERVE 4

/* A debt outlives its user's last connection: otherwise reconnecting would cancel it. */
static void forget_idle(struct varlink_user **users)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	struct varlink_user *user, *next;

	HASH_ITER (hh, *users, user, next) {
		if (user->connections == 0 && MAX(user->paid_usec, user->pushes_paid_usec) <= now) {
			HASH_DEL(*users, user);
			free(user);
		}
	}
}

struct varlink_user *varlink_users_get(struct varlink_user **users, uid_t uid,
                                       const struct varlink_quota *quota)
{
	struct varlink_user *user;

	HASH_FIND(hh, *users, &uid, sizeof(uid), user);
	if (user)
		return user;
	forget_idle(users);
	user = malloc(sizeof(*user));
	if (!user)
		return NULL;
	*user = (struct varlink_user){ .uid = uid,
		                       .privileged = uid == 0 || uid == geteuid(),
		                       .quota = quota };
	HASH_ADD(hh, *users, uid, sizeof(uid), user);
	if (HASH_ADDED(user))
		return user;
	free(user);
	return NULL;
}

void varlink_users_free(struct varlink_user *users)
{
	struct varlink_user *user = users, *next;

	HASH_CLEAR(hh, users);
	for (; user; user = next) {
		next = user->hh.next;
		free(user);
	}
}

/* Each may take three quarters of what the others leave, so something is left for the next. */
size_t varlink_user_connection_limit(const struct varlink_user *user, size_t total)
{
	size_t taken = total - user->connections + (user->privileged ? 0 : PRIVILEGED_RESERVE);
	size_t left = user->quota->connections - MIN(taken, user->quota->connections);

	return MIN(user->quota->user_connections, left - left / 4);
}

void varlink_user_charge(struct varlink_user *user, uint64_t now_usec, uint64_t spent_usec,
                         bool request)
{
	/* Capped, since the time may be that of a stopped process or a suspended machine. */
	uint64_t cost = MIN(spent_usec * 100 / user->quota->user_loop_percent, USEC_PER_SEC);

	if (request)
		cost = MAX(cost, USEC_PER_SEC / user->quota->user_requests_per_second);
	user->paid_usec = MAX(user->paid_usec, now_usec) + cost;
}

uint64_t varlink_user_delay(const struct varlink_user *user, uint64_t now_usec)
{
	uint64_t credit = now_usec + user->quota->burst_seconds * USEC_PER_SEC;

	return user->paid_usec > credit ? user->paid_usec - credit : 0;
}

/* The cost is reckoned, not measured: a send() wakes its reader, who may run first. */
HOT bool varlink_user_take_push(struct varlink_user *user, uint64_t now_usec, size_t size)
{
	const struct varlink_quota *quota = user->quota;

	if (user->privileged)
		return true;
	if (user->pushes_paid_usec > now_usec + quota->burst_seconds * USEC_PER_SEC)
		return false;
	user->pushes_paid_usec = MAX(user->pushes_paid_usec, now_usec) +
	                         MAX(USEC_PER_SEC / quota->user_pushes_per_second,
	                             size * USEC_PER_SEC / quota->user_pushed_bytes_per_second);
	return true;
}
