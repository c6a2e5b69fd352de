/* Which shared counter, and which words of the accounts, feed each of a set's columns. */
#pragma once

#include "engine/backend.h"
#include "engine/bpf/counter_pool.h"

/* What a binding remembers of a column: the sums as of the last commit, and time that is owed. */
enum {
	LAST_VALUE,
	LAST_RUNNING,
	LAST_MISSED,
	LAST_OWED,
	LAST_CLOCK_RUNNING,
	LAST_CLOCK_MISSED,
	LAST_LIMIT,
};

struct feed {
	size_t column;
	struct shared_counter *counter;
	/* The column's index in the counter. */
	size_t index;
	unsigned word;
	bool timed;
	/* Its part of a binding's `last`. */
	unsigned first_value, n_values;

	/* The bindings' `last` values are good, so its gains go to the rows. */
	bool counting;
	/* It has a total from another counter, and there is a gap between the two. */
	bool replaced;

	/* The counter's, as of the last commit. */
	uint64_t n_gaps, n_interruptions;
	uint64_t wanted_nsec, measured_nsec;
};

struct column_map {
	struct plan *plan;
	/* For the columns that can be counted, in their order. */
	struct feed *feeds;
	size_t n_feeds;
	/* How many values a binding's `last` has. */
	unsigned n_values;
	/* The counters count this set among their enabled users. */
	bool enabled;
};

/* -ENOSPC if the accounts have too few words left. Clear it even on failure. */
int column_map_init(struct column_map *map, struct plan *plan, struct counter_pool *pool);
void column_map_clear(struct column_map *map);

/* NULL if the column has no counter. */
struct feed *column_map_find(const struct column_map *map, size_t column);

void column_map_start(struct column_map *map);
bool column_map_is_settled(const struct column_map *map);

/* Starts or stops the counters after a change to the plan's `enabled` or `paused`. */
int column_map_apply(struct column_map *map);

/* Copies to the set's plan what the counters know of its columns. */
void column_map_describe(struct column_map *map);

/* Before bindings are collected: all with `commit`, or else those that have ended. */
void column_map_check(const struct column_map *map, bool commit);

/* After all have been: marks the columns that have had a gap, and with `commit` moves on. */
void column_map_finish(struct column_map *map, const struct backend_context *set, bool commit);

/* Takes all that has happened to the feed's counter so far as dealt with. */
void column_map_catch_up(struct feed *feed);

/* Why some counter is not counting, or NULL. */
const char *column_map_trouble(const struct column_map *map);
size_t column_map_n_fds(const struct column_map *map);

/* A struct feed_state for each column of the plan. */
void column_map_save(const struct column_map *map, struct buffer *out);

/*
 * Feeds whose counters are the saved ones go on counting. For each of a binding's values, `sources`
 * gets its index among the saved ones, or -1.
 */
void column_map_restore(struct column_map *map, const struct backend_restore *restore,
                        int *sources);
