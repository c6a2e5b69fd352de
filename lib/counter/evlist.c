#include "counter/evlist.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/loop.h"

/*
 * Registering an fd and taking its first edge costs a few microseconds. All evlists together do it
 * at this pace, in slices, so that thousands at once delay no tick.
 */
#define REGISTER_USEC 20
#define REGISTER_SLICE 256
#define REGISTER_SLICE_USEC (REGISTER_SLICE * REGISTER_USEC)

/*
 * Edges a second, beyond those of registering and exiting, at which a target is too noisy to hear.
 */
#define EDGE_LIMIT 1000
#define MUTE_USEC USEC_PER_MINUTE

struct evlist *evlist_new(void)
{
	return calloc(1, sizeof(struct evlist));
}

void evlist_free(struct evlist *evlist)
{
	if (!evlist)
		return;
	while (evlist->groups)
		evlist_remove_group(evlist, evlist->groups);
	loop_event_free(evlist->resume);
	thread_map_clear(&evlist->threads);
	free(evlist);
}

struct evgroup *evlist_add_group(struct evlist *evlist, const int *cpus, size_t n_cpus)
{
	struct evgroup *group = evgroup_new(cpus, n_cpus);

	if (group)
		DL_APPEND(evlist->groups, group);
	return group;
}

void evlist_remove_group(struct evlist *evlist, struct evgroup *group)
{
	DL_DELETE(evlist->groups, group);
	evgroup_close(group, evlist->poller);
	evgroup_free(group);
}

size_t evlist_n_wanted(const struct evlist *evlist)
{
	size_t count = 0;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		count += group->cpus->count * evlist->threads.count;
	return count;
}

size_t evlist_n_open(const struct evlist *evlist)
{
	size_t count = 0;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		count += evsel_n_open(evsel);
	return count;
}

int evlist_open(struct evlist *evlist, int cgroup_fd)
{
	struct evgroup *group;

	DL_FOREACH (evlist->groups, group) {
		int r = evgroup_open(group, &evlist->threads, cgroup_fd);

		if (r < 0) {
			evlist_close(evlist);
			return r;
		}
	}
	return 0;
}

void evlist_close(struct evlist *evlist)
{
	struct evgroup *group;

	DL_FOREACH (evlist->groups, group)
		evgroup_close(group, evlist->poller);
}

HOT void evlist_read(struct evlist *evlist)
{
	for (struct evgroup *group = evlist->groups; group;) {
		group = group->prev;
		evgroup_read(group);
		if (group == evlist->groups)
			break;
	}
}

/* Books the time for some fds, and returns how long it is until then. */
static uint64_t book(struct poller *poller, size_t n_fds)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC), start = MAX(now, poller->booked_usec);

	poller->booked_usec = start + MIN(n_fds, REGISTER_SLICE) * REGISTER_USEC;
	return start - now;
}

/*
 * Every exit of an inheriting thread is an edge on each fd: the target's churn must not be our
 * cost.
 */
static bool mute_if_noisy(struct evlist *evlist)
{
	uint64_t now;
	bool noisy;

	if (++evlist->edges < evlist->edge_allowance)
		return false;
	now = clock_usec(CLOCK_MONOTONIC);
	noisy = now - evlist->edges_since_usec < USEC_PER_SEC;
	evlist->edges = 0;
	evlist->edges_since_usec = now;
	if (!noisy)
		return false;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		EVSEL_FOR_EACH_SLOT (evsel, slot)
			poller_remove_later(evlist->poller, &slot->item);
	loop_schedule(evlist->resume, MUTE_USEC);
	return true;
}

static void on_leader_edge(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct evlist *evlist = userdata;

	if (!mute_if_noisy(evlist))
		evlist->callback(evlist->userdata);
}

/* Its leader has the same edge. */
static void on_member_edge(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	mute_if_noisy(userdata);
}

/*
 * A counting fd has no ring buffer, and so polls as hung up for ever. Level-triggered it would
 * spin, and a timeout would fire the edge again. As it is, there is one callback when it is added,
 * and on recent kernels one when a task that it counts exits.
 */
static int register_some(struct evlist *evlist)
{
	size_t budget = REGISTER_SLICE;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		event_callback_fn on_edge =
		        evsel == group->members ? on_leader_edge : on_member_edge;

		EVSEL_FOR_EACH_SLOT (evsel, slot) {
			if (slot->item.fd < 0 || slot->item.registration)
				continue;
			if (budget-- == 0) {
				loop_schedule(evlist->resume, book(evlist->poller, REGISTER_SLICE));
				return 0;
			}
			if (poller_add(evlist->poller, &slot->item, EV_ET, on_edge, evlist) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

static void on_resume(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct evlist *evlist = userdata;

	if (register_some(evlist) < 0)
		loop_schedule(evlist->resume, MUTE_USEC);
}

int evlist_register(struct evlist *evlist, struct poller *poller, evlist_fn callback,
                    void *userdata)
{
	size_t n_fds = evlist_n_open(evlist);
	uint64_t wait = book(poller, n_fds);

	evlist->poller = poller;
	evlist->callback = callback;
	evlist->userdata = userdata;
	evlist->edge_allowance = 2 * n_fds + EDGE_LIMIT;
	evlist->edges_since_usec = clock_usec(CLOCK_MONOTONIC);
	evlist->resume = evtimer_new(poller->base, on_resume, evlist);
	if (!evlist->resume)
		return -ENOMEM;
	if (wait < REGISTER_SLICE_USEC)
		return register_some(evlist);
	loop_schedule(evlist->resume, wait);
	return 0;
}
