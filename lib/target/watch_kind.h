/* Within lib/target: what the watches of cgroups, processes and threads have in common. */
#pragma once

#include "config/set_config.h"
#include "counter/poller.h"
#include "counter/thread_map.h"
#include "state/watch_state.h"
#include "target/watch_ops.h"

/* The watch fills it in, and from then on it is only read. */
struct open_request {
	struct target_id id;
	/* Of a cgroup: absolute. */
	char *path;

	/* Of a process: itself and its known descendants. */
	struct target_id *processes;
	size_t n_processes;
	/* Their children are covered too, and so on down, but for the `excluded`. */
	bool with_children;
	struct thread_map excluded;
};

struct watch;

/* `attached` and `fill_request` may be NULL. */
struct watch_kind {
	void (*free)(struct watch *watch);
	void (*save)(const struct watch *watch, struct buffer *out);
	bool (*sync)(struct watch *watch);
	bool (*has_gone)(struct watch *watch, struct target *target);
	const char *(*note)(const struct watch *watch);
	/* May be NULL. */
	size_t (*n_lingering)(const struct watch *watch);
	void (*attached)(struct watch *watch, struct target *target);
	/* Adds what the request needs beyond the target's id. */
	int (*fill_request)(struct watch *watch, struct target *target,
	                    struct open_request *request);
};

/* The first member of each kind's own struct. Its constructor copies it, and sets `kind`. */
struct watch {
	const struct watch_kind *kind;
	struct poller *poller;
	const struct set_config *config;
	enum watch_mode mode;
	const struct watch_ops *ops;
	void *userdata;
	bool restored;
	bool synced;
};

#define watch_tell(watch, op, ...)                                                                 \
	do {                                                                                       \
		if ((watch)->ops->op)                                                              \
			(watch)->ops->op((watch)->userdata, ##__VA_ARGS__);                        \
	} while (0)

static inline void watch_tell_synced(struct watch *watch)
{
	if (!TAKE(watch->synced, true))
		watch_tell(watch, synced);
}

/* A new set has missed nothing before it has started to count. */
static inline void watch_tell_unreported(struct watch *watch)
{
	if (watch->synced || watch->restored)
		watch_tell(watch, missed, NULL);
}

static inline void watch_tell_missed_any(struct watch *watch)
{
	if (watch->synced || watch->restored)
		watch_tell(watch, missed_any);
}

static inline bool watch_ask_has_run(struct watch *watch, struct target *target)
{
	return watch->ops->has_run && watch->ops->has_run(watch->userdata, target);
}

static inline void watch_tell_detached(struct watch *watch, struct target *target)
{
	watch_tell(watch, missed, target);
	watch_tell(watch, detached, target);
}
