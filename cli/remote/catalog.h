/*
 * The daemon's sets, as List describes them. All strings belong to the catalog, and none is NULL.
 */
#pragma once

#include "remote/remote.h"

struct catalog_event {
	const char *name;
	const char *state;
	const char *reason;
	const char *unit;
	double scale;
	/* It has parts; it has buckets. */
	bool keyed, histogram;
};

/* What History has of a set, as the API's Kept. The times are 0 where it has nothing. */
struct catalog_kept {
	uint64_t since_usec;
	uint64_t ticks_since_usec;
	uint64_t until_usec;
	const char *limit;
	const char *ticks_limit;
};

struct catalog_set {
	json_t *json;
	const char *name;
	const char *state;
	const char *reason;
	const char *engine;
	const char *by;
	uint64_t interval_usec;
	/* 0 while it keeps its interval. */
	uint64_t effective_interval_usec;
	uint64_t history_usec;
	uint64_t keep_usec;
	struct catalog_kept kept;
	uint64_t fds;
	struct catalog_event *events;
	size_t n_events;
	/* An array of names. */
	json_t *metrics;
};

/* Start from { 0 }. */
struct catalog {
	json_t *json;
	struct catalog_set *sets;
	size_t n_sets;
	/* Those that only history has. They follow the others in `sets`. */
	size_t n_past_sets;
};

void catalog_clear(struct catalog *catalog);

/* These replace the contents, or leave them on failure. The second gives it that one Set. */
int catalog_parse(struct catalog *catalog, const struct counterd_reply *reply);
int catalog_hold(struct catalog *catalog, json_t *set);
int catalog_load(struct catalog *catalog, const char *socket, struct error *error);

/* NULL if there is none, with the nearest name in the message. */
const struct catalog_set *catalog_find(const struct catalog *catalog, const char *name,
                                       struct error *error);

/* The same, but it may be a past set. */
const struct catalog_set *catalog_find_recorded(const struct catalog *catalog, const char *name,
                                                struct error *error);

/* catalog_load(), then catalog_find(). */
const struct catalog_set *catalog_load_set(struct catalog *catalog, const char *socket,
                                           const char *name, struct error *error);

/* An event that the set no longer has is described as a plain count. */
const struct catalog_event *catalog_event(const struct catalog_set *set, const char *name);

/* NULL past the end. */
const char *catalog_metric(const struct catalog_set *set, size_t index);

/* Empty if it has none. */
const char *catalog_metric_unit(const struct catalog_set *set, const char *name);

/* It is some client's, and not in the config. */
bool catalog_set_is_opened(const struct catalog_set *set);

/* It has samples in memory or on disk, or will have. */
bool catalog_set_has_history(const struct catalog_set *set);

bool catalog_set_has_failed(const struct catalog_set *set);
bool catalog_set_is_unmatched(const struct catalog_set *set);

/* Whether it is out of action for a reason of its own, not just stopped for now. */
bool catalog_event_is_uncounted(const struct catalog_event *event);
