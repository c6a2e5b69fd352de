/*
 * The sets that clients open. Each lives as long as one call, beside the configured sets and
 * unknown to all that saves, exports or alerts.
 *
 * On its way to counting, a set is read on the opener, waits there for the BPF core if that has to
 * be loaded, and is then made and started. It can be freed at any point.
 */
#pragma once

#include "open/request.h"

struct opened_sets;
struct opened_set;

/* The table must outlive them, and they their sets. */
int opened_sets_new(const struct set_table *table, struct opened_sets **ret);
void opened_sets_free(struct opened_sets *sets);

/* Goes on after a failure, and returns the last. */
int opened_sets_pause(struct opened_sets *sets, bool paused);

/* After a change to the configured sets: ends those that are no longer covered, or in the way. */
void opened_sets_review(struct opened_sets *sets);

/* Those that are counting and that the client may know of: its own uid's, or all if privileged. */
struct opened_set *opened_sets_next(const struct opened_sets *sets, const struct opened_set *after,
                                    const struct open_client *client);
struct set *opened_sets_find(const struct opened_sets *sets, const char *name,
                             const struct open_client *client);

/* These come from the loop, never from opened_set_new(), and must not free the set. */
struct opened_set_ops {
	/* Once, before the first sample. */
	void (*counting)(void *userdata, struct set *set);
	void (*sample)(void *userdata, const struct sample *sample);
	/* Once, and last. */
	void (*ended)(void *userdata, const struct refusal *why);
};

/* -EPERM comes with a refusal. */
int opened_set_new(struct opened_sets *sets, const struct open_client *client,
                   const struct open_parameters *parameters, const struct opened_set_ops *ops,
                   void *userdata, struct opened_set **ret, struct refusal *refusal);
void opened_set_free(struct opened_set *opened);

const struct open_client *opened_set_owner(const struct opened_set *opened);
/* NULL unless it is counting. */
struct set *opened_set_get(const struct opened_set *opened);
