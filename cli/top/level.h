/*
 * One level of top: a set's samples as they come, and how the user has arranged them. The first
 * level is a configured set or the command line's question. Each below it is a set that is opened
 * for one row of the level above, and that lives until the level is cleared.
 */
#pragma once

#include "remote/follow.h"
#include "view/timeline.h"

/* The column that holds the rows' names. */
#define SORT_BY_NAME (-1)

struct arrangement {
	int sort;
	/* The column that `sort` follows, or NULL to take the one at `sort`. It may be absent. */
	char *sort_name;
	bool reversed;
	char filter[128];
	/* The selected line's place, and whose it is. With no owner, it stays at that place. */
	long selected_line;
	char *selected_owner;
	/* The user has moved it, so whoever is there now is to be its owner. */
	bool selection_moved;
	/* The screen keeps these within what there is to show. */
	long first_line;
	int first_column;
	int n_columns;
	int spark_width;
};

/* Start from { .socket, .interval_usec }. It must not move once it is started. */
struct level {
	const char *socket;
	uint64_t interval_usec;

	/* Its name in the tabs or the breadcrumb. For a configured set, the set's. */
	char *title;
	/* It has no calls if the set is a configured one. */
	struct opening opening;
	/* The key of the row above that this level divides; NULL if it is all of that set. */
	char *parent_key;
	/* If not NULL, only the threads of this process are shown. */
	char *pid;
	/* The set is of the machine, and only processes that are in no row above are shown. */
	bool of_remainder;

	/* NULL while the daemon has no such set. */
	const struct catalog_set *set;
	struct follow follow;
	struct counterd_reply *latest;
	/* A sample whose events may be new. It waits for level_describe(). */
	struct counterd_reply *held;
	struct timeline timeline;
	/* Why there are no new samples, or empty. */
	struct error trouble;
	/* When to try a set again that has ended in an error; otherwise 0. */
	uint64_t retry_at;
	/* How much history to load has been settled. */
	bool backlog_sized;
	/* While it shows the past, what level_step_usec() gives; otherwise 0. */
	uint64_t past_step_usec;

	struct arrangement view;
};

void level_clear(struct level *level);

/* Asks for samples, from the start. `title` or `opening` says of which set. */
void level_start(struct level *level);

/* In place of level_start(), for a set that cannot be asked for. */
void level_refuse(struct level *level, const char *why);

/* Takes in what has come, and returns a mask of these. */
enum {
	LEVEL_CHANGED = 1,
	LEVEL_MORE = 2,
	/* It needs a List that is asked for from now on. */
	LEVEL_UNDESCRIBED = 4,
};
int level_update(struct level *level, struct error *error);

/* For each new catalog, since `set` may point into the one before. */
int level_describe(struct level *level, const struct catalog *catalog, struct error *error);

/* For a while without level_update(). */
void level_pause(struct level *level);

/* Ends the live stream until level_start(). The latest sample stays. */
void level_stop(struct level *level);

/* For a stopped level: a sample of the past, which it then owns, in place of all others. */
int level_show_past(struct level *level, const struct catalog_set *set,
                    struct counterd_reply *reply, uint64_t step_usec, struct error *error);

/* What came before that sample is gathered in a timeline of its own, which the level then takes. */
struct timeline level_new_timeline(void);
int level_add_to(struct timeline *timeline, const struct catalog_set *set,
                 const struct counterd_sample *sample, struct error *error);
int level_take_backlog(struct level *level, struct timeline *backlog, struct error *error);

/* How many samples of this size are about a second's work to load; but at least a few. */
size_t level_affordable_samples(const struct counterd_sample *sample);

/* As stream_pollfd(). */
struct pollfd level_pollfd(const struct level *level, int *timeout_msec);

static inline bool level_is_opened(const struct level *level)
{
	return level->opening.n_calls > 0;
}

/* What one sample covers. */
uint64_t level_step_usec(const struct level *level);

/* The latest sample, or NULL. */
const struct counterd_sample *level_sample(const struct level *level);

/* The row with that key in the latest sample, or NULL. One that is not gone comes first. */
const struct counterd_row *level_find_row(const struct level *level, const char *key);
