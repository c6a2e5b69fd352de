/* A seeded past of a few sets, which a test plays into a store and then holds the store to. */
#pragma once

#include "history/store.h"

#define STORY_SETS 3

struct story_plan {
	uint64_t seed;
	size_t n_commits;
	/* Of each set, in each commit. */
	size_t n_ticks;
	uint64_t interval_usec;
	/* Of set "s0", which is plain. Anything may happen in the few rows of the others. */
	size_t n_rows;
	size_t n_sets;
	/* Before one commit in this many comes a reload, clock step, hole or reboot; 0 for never.
	 */
	uint64_t upheaval;
	/* 0 for a year. */
	uint64_t keep_usec;
};

struct story_tick {
	uint64_t digest, time_usec;
	struct wall_clock clock;
	/* For how long the machine had been up at its end, over all boots. */
	uint64_t uptime_usec;
	/* In "s0", the first count of the first row. */
	uint64_t delta;
	/* 0 in a hole, which is never stored. */
	size_t commit;
};

/* Commits are numbered from 1. Each has one alert of "s0" too, with that number. */
struct story_commit {
	struct buffer blocks[STORY_SETS];
	struct wall_clock clock;
	uint64_t time_usec, uptime_usec;
};

struct story {
	struct story_plan plan;
	struct story_commit *commits;
	/* An epoch is the number of ticks before it, so each tick has its own place. */
	struct story_tick *ticks[STORY_SETS];
	size_t n_ticks;
};

/* Each plan's story is made once, and lasts until the program ends. */
struct story story_get(struct story_plan plan);

const char *story_set_name(size_t set);

/* Adds and commits, as a daemon would. Returns the first failure. */
int story_commit(const struct story *story, struct history_store *store, size_t commit,
                 struct error *error);
int story_maintain(const struct story *story, struct history_store *store, size_t commit,
                   struct error *error);
/* Both, for these commits, which must succeed. */
void story_play(const struct story *story, struct history_store *store, size_t first, size_t last);

/* What a store has of one set and tier. Ticks are numbered by their place, from 1. */
struct story_found {
	size_t first, last, n_ticks, n_samples, n_blocks;
	/* No tick from first to last is missing. */
	bool whole;
};

/* Reads it all, and fails unless each sample is the story's, in order, and there once. */
struct story_found story_read(const struct story *story, struct history_store *store, size_t set,
                              enum tier tier);

/* Likewise for alerts, which are numbered by their commit. */
struct story_found story_read_alerts(const struct story *story, struct history_store *store);

/* The place of the last tick of a commit. */
size_t story_last_tick(const struct story *story, size_t commit);

/* Fails unless the store has all ticks and alerts up to that commit, and no others. */
void story_assert_whole(const struct story *story, struct history_store *store, size_t commit);
