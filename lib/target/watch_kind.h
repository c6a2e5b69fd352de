/* Within this folder: what the watches of cgroups, processes and threads have in common. */
#pragma once

#include "target/watch.h"

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* `save`, `attached` and `fill_roster` may be NULL. */
struct watch_kind {
	void (*free)(struct watch *watch);
	void (*save)(const struct watch *watch, struct buffer *out);
	bool (*has_gone)(struct watch *watch, struct target *target);
	const char *(*note)(const struct watch *watch);
	void (*attached)(struct watch *watch, struct target *target,
	                 const struct thread_map *children);
	/* Adds what the roster needs beyond the target's id. */
	int (*fill_roster)(struct watch *watch, struct target *target, struct roster *roster);
};

/* The first member of each kind's own struct. */
struct watch {
	const struct watch_kind *kind;
	struct watch_hub *hub;
	const struct set_config *config;
	enum watch_mode mode;
	const struct watch_ops *ops;
	void *userdata;
	bool synced;
	/* Its processes are counted thread by thread, so any exec may cost one its leader's
	 * counters. */
	bool for_threads;
};

DEFINE_AUTO(watch, watch_free)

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

/* Each copies `base`, and sets its kind. */
int cgroup_watch_new(const struct watch *base, struct watch **ret, struct error *error);
int process_watch_new(const struct watch *base, struct snapshot *saved, struct watch **ret,
                      struct error *error);
int thread_watch_new(const struct watch *base, struct snapshot *saved, struct watch **ret,
                     struct error *error);
