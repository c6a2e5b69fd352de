/* One kernel event, with a slot for each CPU (x) and thread (y) that it counts on. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "counter/counts.h"
#include "counter/poller.h"
#include "counter/xyarray.h"

struct slot {
	struct poller_item item;
	/* The kernel's id for the event, which names it across a restart. */
	uint64_t id;
	/* The last reading. */
	struct counts now;
	/* Of a leader: its task had not run between the last two readings. */
	bool asleep;
	/* For the owner: the reading that it has accounted for, and time that it has not. */
	struct counts base;
	uint64_t owed;
};

struct evsel {
	struct perf_event_attr attr;
	/* Borrowed until the event is open. Either may be NULL. */
	const char *filter;
	const char *probe_path;

	/* Of struct slot. NULL until evsel_alloc_slots(). */
	struct xyarray *slots;

	/* It is invalid without its leader, so opening it alone proves nothing. */
	bool needs_leader;

	/* If the kernel refuses an optional event, the others are opened without it. */
	bool optional;
	/* The negative errno of that refusal, and whether it was the filter's. */
	int error;
	bool filter_refused;

	/* The owner's name for it. */
	int tag;
	struct evsel *prev, *next;
};

struct evsel *evsel_new(const struct perf_event_attr *attr, int tag);

/* Closes what is open at once. */
void evsel_free(struct evsel *evsel);

/* Replaces the slots with closed ones. */
int evsel_alloc_slots(struct evsel *evsel, size_t n_cpus, size_t n_threads);

/* NULL out of bounds. */
static inline struct slot *evsel_slot(const struct evsel *evsel, size_t index)
{
	return xyarray_nth(evsel->slots, index);
}

/* Loops over `struct slot *each`, open or not. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a variable
#define EVSEL_FOR_EACH_SLOT(evsel, each)                                                           \
	for (struct slot *each = evsel_slot((evsel), 0),                                           \
	                 *end_ = each ? each + xyarray_count((evsel)->slots) : NULL;               \
	     each != end_; each++)
// NOLINTEND(bugprone-macro-parentheses)

/* `target` is a thread id or, with `cgroup`, the fd of one. leader_fd is -1 for a leader. */
int evsel_open_slot(struct evsel *evsel, size_t index, int cpu, int target, bool cgroup,
                    int leader_fd);

/* Closes every slot: off the loop with a poller, and at once without. */
void evsel_close(struct evsel *evsel, struct poller *poller);
void slot_close(struct slot *slot, struct poller *poller);

size_t evsel_n_open(const struct evsel *evsel);

/* These pass over closed slots. If one slot fails, those before it are put back. */
int evsel_enable(struct evsel *evsel);
int evsel_disable(struct evsel *evsel);

/* A refused filter would leave the event counting unfiltered, so failure closes every slot. */
int evsel_set_filter(struct evsel *evsel, const char *filter);

/*
 * Updates `now`, for an event without PERF_FORMAT_GROUP. -ENODATA if it is pinned and was evicted.
 */
int slot_read(struct slot *slot);

/* The sum of every slot's gain from `base` to `now`. */
struct counts evsel_sum(const struct evsel *evsel);
