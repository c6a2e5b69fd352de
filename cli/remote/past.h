/* Asking the daemon for the past: which time, in which steps, and why there may be nothing. */
#pragma once

#include "base/buffer.h"
#include "remote/catalog.h"
#include "when.h"

struct past_range {
	/* 0 for no bound. */
	uint64_t since_usec;
	uint64_t until_usec;
	/* They are on the clock as it stood then, not as it stands now. */
	bool as_recorded;
};

/* For a saved file it is the end of the set that ends last. */
struct present past_now(const struct catalog *catalog, bool is_file);

/* From the values of --since and --until, which may be NULL. A failure is wrong usage. */
int past_range_parse(const char *since, const char *until, struct present now,
                     struct past_range *ret, struct error *error);

/* How much of the range lies between the oldest and the newest that the set has. */
uint64_t past_range_length(const struct past_range *range, const struct catalog_set *set);

/*
 * The shortest round step that cuts `length_usec` into at most `points`, not counting the two
 * edges. From a minute up it is whole minutes or hours. 0 if the set's ticks are that few.
 */
uint64_t past_step(const struct catalog_set *set, uint64_t length_usec, size_t points);

struct past_query {
	const char *socket;
	const struct catalog_set *set;
	struct past_range range;
	/* 0 for ticks, or where those have gone the finest summaries. */
	uint64_t step_usec;
	/* Steps end at round times and keep their peaks. */
	bool summaries;
};

/* Calls History, and does not wait. Fails as counterd_call() does. */
int past_call(struct counterd *connection, const struct past_query *query);
/* Likewise Export, which takes no step. */
int past_call_export(struct counterd *connection, const struct past_query *query);

/* If one of its replies describes the set, `described` then holds that. Fails as catalog_hold(). */
int past_note_set(struct catalog *described, const struct counterd_reply *reply);

/*
 * Gets each reply that has a sample or skipped ticks. `set` describes the events as they were then,
 * and lasts until the call returns. Return 0 to go on, 1 to stop, or a failure with its message.
 */
typedef int (*past_fn)(void *userdata, const struct catalog_set *set,
                       const struct counterd_reply *reply, struct error *error);

int past_fetch(const struct past_query *query, past_fn take, void *userdata, struct error *error);

/* Why nothing is older, for a `limit` of the set's `kept`: "history-max is reached". */
void past_add_limit(struct buffer *out, const struct catalog_set *set, const char *limit);

/* Why the range has no samples, as a sentence for complain(). */
void past_explain_empty(const struct catalog_set *set, const struct past_range *range,
                        uint64_t now_usec, struct error *ret);
