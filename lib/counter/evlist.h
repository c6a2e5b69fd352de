/*
 * Groups of events that were opened on one target at one time. An evlist may be opened on any
 * thread; once it is registered, it belongs to the loop.
 */
#pragma once

#include "counter/evgroup.h"

struct evlist;

/* Something may have happened to the target. The callback may free the evlist. */
typedef void (*evlist_fn)(void *userdata);

struct evlist {
	struct evgroup *groups;
	/* THREAD_ANY alone for CPUs and cgroups. */
	struct thread_map threads;

	/* Set by evlist_register(). */
	struct poller *poller;
	evlist_fn callback;
	void *userdata;
	struct event *resume;
	size_t edges;
	size_t edge_allowance;
	uint64_t edges_since_usec;

	struct evlist *prev, *next;
};

struct evlist *evlist_new(void);

/* Closes what is open: off the loop if it was ever registered, and otherwise at once. */
void evlist_free(struct evlist *evlist);
DEFINE_AUTO(evlist, evlist_free)

/* The new group, or NULL. */
struct evgroup *evlist_add_group(struct evlist *evlist, const int *cpus, size_t n_cpus);

/* Closes and frees one group. */
void evlist_remove_group(struct evlist *evlist, struct evgroup *group);

/* Loops over `struct evsel *member` in `struct evgroup *group`. A break leaves only the group. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name variables
#define EVLIST_FOR_EACH_EVSEL(list, group, member)                                                 \
	for (struct evgroup *group = (list)->groups; group; group = group->next)                   \
		for (struct evsel *member = group->members; member; member = member->next)
// NOLINTEND(bugprone-macro-parentheses)

/* How many fds evlist_open() takes at most, and how many are open. */
size_t evlist_n_wanted(const struct evlist *evlist);
size_t evlist_n_open(const struct evlist *evlist);

/* Opens all groups on evlist->threads, disabled, or none: see evgroup_open(). */
int evlist_open(struct evlist *evlist, int cgroup_fd);
void evlist_close(struct evlist *evlist);

/* From the last group to the first. */
void evlist_read(struct evlist *evlist);

/* Registers every open fd with the loop; a long list, over several turns. Closing removes them. */
int evlist_register(struct evlist *evlist, struct poller *poller, evlist_fn callback,
                    void *userdata);
