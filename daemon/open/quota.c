#include "open/quota.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"

#define MIB ((size_t)1024 * 1024)

#define USER_SETS 16
#define ALL_SETS 64
#define USER_BYTES (128 * MIB)
#define ALL_BYTES (512 * MIB)
#define CALLS_PER_SECOND 10
#define CALL_BURST 50
#define LOOP_PERCENT 20
#define LOOP_BURST_USEC (5 * USEC_PER_SEC)

#define SET_EVENTS 128
#define SET_ROWS 50000
#define SET_KEYS 4096
/* Globs are matched on the loop, in a time that grows with their length. */
#define SET_GLOB_BYTES 512

/* Of the core's 512 words and 128 measurements, so that a reload finds room. */
#define ALL_WORDS 128
#define ALL_MEASUREMENTS 32

/* The last quarter of all that uids share is kept for the privileged. */
static size_t share_of(const struct open_user *user, size_t all)
{
	return user->privileged ? all : all - all / 4;
}

void open_quota_clear(struct open_quota *quota)
{
	while (quota->users)
		free(TAKE(quota->users, quota->users->next));
}

static struct open_user *get_user(struct open_quota *quota, const struct open_client *client,
                                  uint64_t now_usec)
{
	struct open_user *user, *next, *found = NULL;

	DL_FOREACH_SAFE (quota->users, user, next) {
		if (user->uid == client->uid) {
			found = user;
		} else if (user->n_sets == 0 &&
		           MAX(user->calls_paid_usec, user->loop_paid_usec) <= now_usec) {
			DL_DELETE(quota->users, user);
			free(user);
		}
	}
	if (found)
		return found;
	user = malloc(sizeof(*user));
	if (!user)
		return NULL;
	*user = (struct open_user){ client->uid, client->privileged };
	DL_APPEND(quota->users, user);
	return user;
}

int open_quota_admit(struct open_quota *quota, const struct open_client *client,
                     struct open_user **ret, struct refusal *refusal)
{
	const uint64_t call_usec = USEC_PER_SEC / CALLS_PER_SECOND;
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	struct open_user *user = get_user(quota, client, now);

	if (!user)
		return -ENOMEM;
	if (user->n_sets >= USER_SETS)
		return refuse_limit(refusal, "openSets", USER_SETS);
	if (quota->n_sets >= share_of(user, ALL_SETS))
		return refuse_limit(refusal, "openSetsInAll", share_of(user, ALL_SETS));
	if (user->calls_paid_usec > now + (CALL_BURST - 1) * call_usec)
		return refuse_limit(refusal, "opensPerSecond", CALLS_PER_SECOND);
	if (!open_user_has_loop_time(user))
		return refuse_limit(refusal, "openLoopPercent", LOOP_PERCENT);
	user->calls_paid_usec = MAX(user->calls_paid_usec, now) + call_usec;
	user->n_sets++;
	quota->n_sets++;
	*ret = user;
	return 0;
}

void open_quota_release(struct open_quota *quota, struct open_user *user)
{
	user->n_sets--;
	quota->n_sets--;
}

int open_quota_check_config(const struct set_config *config, bool took_target,
                            struct refusal *refusal)
{
	size_t glob_bytes = 0, n_events = 0;

	/* What a configured set has already, a client may have too. */
	for (size_t i = 0; i < config->events.count; i++)
		n_events += !config->events.events[i].original;
	for (size_t i = 0; config->restricted && !took_target && i < config->n_patterns; i++)
		glob_bytes += strlen(config->patterns[i]);
	for (size_t i = 0; config->restricted && !took_target && i < config->n_splits; i++)
		glob_bytes += strlen(config->splits[i]);
	if (n_events > SET_EVENTS)
		return refuse_limit(refusal, "openEvents", SET_EVENTS);
	if (config->max_rows > SET_ROWS)
		return refuse_limit(refusal, "openRows", SET_ROWS);
	if (config->max_keys > SET_KEYS)
		return refuse_limit(refusal, "openKeys", SET_KEYS);
	if (glob_bytes > SET_GLOB_BYTES)
		return refuse_limit(refusal, "openGlobBytes", SET_GLOB_BYTES);
	return 0;
}

int open_quota_check_core(const struct open_user *user, struct core_usage before,
                          struct core_usage after, struct refusal *refusal)
{
	if (after.n_words > MAX(before.n_words, share_of(user, ALL_WORDS)))
		return refuse_limit(refusal, "openBpfSums", share_of(user, ALL_WORDS));
	if (after.n_measurements > MAX(before.n_measurements, share_of(user, ALL_MEASUREMENTS)))
		return refuse_limit(refusal, "openBpfPrograms", share_of(user, ALL_MEASUREMENTS));
	return 0;
}

int open_quota_charge_memory(struct open_quota *quota, struct open_user *user, size_t *charged,
                             size_t bytes, struct refusal *refusal)
{
	size_t more = bytes - *charged;

	if (bytes > *charged && user->bytes + more > USER_BYTES)
		return refuse_limit(refusal, "openBytes", USER_BYTES);
	if (bytes > *charged && quota->bytes + more > share_of(user, ALL_BYTES))
		return refuse_limit(refusal, "openBytesInAll", share_of(user, ALL_BYTES));
	user->bytes += more;
	quota->bytes += more;
	*charged = bytes;
	return 0;
}

HOT void open_user_charge_loop(struct open_user *user, uint64_t spent_usec)
{
	user->loop_paid_usec = MAX(user->loop_paid_usec, clock_usec(CLOCK_MONOTONIC)) +
	                       spent_usec * 100 / LOOP_PERCENT;
}

HOT bool open_user_has_loop_time(const struct open_user *user)
{
	return user->loop_paid_usec <= clock_usec(CLOCK_MONOTONIC) + LOOP_BURST_USEC;
}
