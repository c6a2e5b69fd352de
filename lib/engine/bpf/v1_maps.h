/*
 * Reads the last counts from the BPF maps that counterd 0.1 had for each set. Their programs go on
 * counting until this is freed.
 */
#pragma once

#include "counter/poller.h"
#include "engine/backend.h"

struct v1_maps;

enum v1_mode {
	V1_CGROUPS,
	V1_CGROUP_CPUS,
	V1_PROCESSES,
	V1_THREADS,
};

/* One row of the maps. */
struct v1_account {
	/* A cgroup's id, if it is one. */
	uint64_t key;
	/* Of the account of a CPU; otherwise CPU_ANY. */
	int cpu;
	/* Of a task. */
	pid_t pid, tid;
	uint64_t start_nsec;
	char name[17];
	/* It is in the saved state, with the row of this key, which may be NULL. */
	bool saved;
	const char *row_key;
	/* A cgroup that was counted from its creation. */
	bool from_birth;
};

/* -ENOENT if their fds are missing. */
int v1_maps_new(const struct backend_restore *restore, const struct plan *plan,
                struct poller *poller, struct v1_maps **ret);
void v1_maps_free(struct v1_maps *maps);

enum v1_mode v1_maps_mode(const struct v1_maps *maps);

/* Whether something may have run without an account, for want of room. */
bool v1_maps_overflowed(const struct v1_maps *maps);

/* Whether they have been counting the plan's column, and all the time. */
bool v1_maps_cover(const struct v1_maps *maps, size_t column);

/* The row that an account's counts go to, or NULL. */
typedef struct row *(*v1_row_fn)(void *userdata, const struct v1_account *account, bool has_counts);

/* Adds what each account has gained since the last call, or since the state was saved. */
int v1_maps_collect(struct v1_maps *maps, v1_row_fn find_row, void *userdata);
