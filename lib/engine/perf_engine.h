/*
 * The back end of plain perf events: a source for each target, which counts into that target's row.
 */
#pragma once

#include "engine/source.h"

/* A watch, and what its targets are opened for. */
struct feed {
	struct engine *engine;
	struct watch *watch;
	enum source_role role;
	bool synced;
};

struct perf_engine {
	/* The second follows the threads of a set of processes that has uprobes. */
	struct feed feeds[2];
	/* Restored sources whose targets have not appeared again, by key. */
	struct source *unclaimed;
	/* Sources with no room, oldest first. */
	struct source *waiting;
	struct event *retry;
	bool retry_is_near;
	/* Why the last target was left out. */
	struct error shortage;
	/* It goes on from another process, so what is new to it was not counted meanwhile. */
	bool restarted;
	/* Some task got a row of its own only after it had begun to run. */
	bool tasks_came_late;
	/* A reload added the uprobes, when the targets may have had children already. */
	bool uprobes_came_late;
};

/* Otherwise the source adds to `all`, or to the rows of CPUs. */
static inline bool perf_has_own_rows(const struct engine *engine)
{
	enum by by = engine->config->by;

	return by == BY_CGROUP || by == BY_PROCESS || by == BY_THREAD;
}

/* perf_room.c */

/* Gives the source its row and opens it, or leaves it waiting for room. */
void perf_admit(struct source *source);

/* Takes its last counts, and frees it. */
void perf_drop(struct source *source);

/* Ends the youngest rows past `max-rows`, which a reload may have lowered. */
void perf_enforce_max_rows(struct engine *engine);

/* Marks the totals that the source adds to as lacking what it has no counters for. */
void perf_mark_gaps(struct source *source);

void perf_source_changed(struct source *source);
void perf_retry_soon(struct engine *engine);
void perf_on_retry(evutil_socket_t fd, short what, void *userdata);
