/*
 * The store as the loop sees it. One thread owns the store, and runs jobs on it one at a time;
 * the loop never waits for that thread. A job that takes long holds up the next commit, so a query
 * is many short ones.
 */
#pragma once

#include "config/config.h"
#include "counter/poller.h"
#include "history/disk_health.h"
#include "history/store.h"

/* The most fds that history on disk takes: the store's, its thread's and two timers. */
#define DISK_MAX_FDS (HISTORY_STORE_MAX_FDS + 3)

struct disk;

/* Embed it in the job's own data, and start from the three callbacks. */
struct disk_job {
	/* On the thread. It may touch only the store, what the job owns and what never changes. */
	int (*run)(struct disk_job *job, struct history_store *store, struct error *error);
	/*
	 * On the loop, once for each disk_submit(), with what `run` returned. It may submit the job
	 * again if r >= 0, or drop it. It also fails, with a sentence for the user, if the store
	 * cannot be opened, hangs or has been changed by a reload. `run` may be under way then:
	 * after a failure, read nothing that it writes, and drop the job.
	 */
	void (*finish)(struct disk_job *job, int r, const struct error *error);
	/* On the loop, after disk_drop(), once `run` cannot be using the job. */
	void (*free)(struct disk_job *job);
	/* It may change what the store has. */
	bool writes;

	/* The rest is the disk's. */
	bool commits, queued, running, awaited, dropped;
	struct disk_job *prev, *next;
};

/* Is called on the loop when a store that hung answers again. */
typedef void (*disk_available_fn)(void *userdata);

/* It has no store, and no thread, until disk_configure(). */
int disk_new(struct poller *poller, disk_available_fn available, void *userdata, struct disk **ret);

/* All jobs must have been dropped. A thread that hangs is left to the end of the process. */
void disk_free(struct disk *disk);

/* The folder that a config asks for, or NULL. The caller frees it. */
int disk_folder_of(const struct config *config, char **ret);

/* folder may be NULL. Another folder gets another thread, so it is a way out of a hang. */
int disk_configure(struct disk *disk, const char *folder, uint64_t max_bytes);

/* Jobs take turns. `finish` is never called from within, even if there is no store. */
void disk_submit(struct disk *disk, struct disk_job *job);

/*
 * Ahead of the other jobs, but between two commits one of those gets a turn. Its outcome is the
 * state of the store.
 */
void disk_submit_commit(struct disk *disk, struct disk_job *job);

/* At any time. `finish` is not called afterwards, and `free` is, now or later. */
void disk_drop(struct disk *disk, struct disk_job *job);

/* For stopping, when the loop no longer runs: finishes what gets done within a second. */
void disk_wait(struct disk *disk);

/* What it lends is good until the loop runs again, as are the sets below. */
struct disk_status {
	enum disk_state state;
	/* NULL when it is off. */
	const char *folder;
	/* It is known what the store has. */
	bool opened;
	/* A sentence, unless it is opening or storing. */
	const char *reason;
	uint64_t bytes;
	uint64_t max_bytes;
};

struct disk_status disk_status(const struct disk *disk);

/* There is a store, and it cannot be read now. */
static inline bool disk_is_cut_off(struct disk_status status)
{
	return (status.folder && !status.opened) || status.state == DISK_HANGING;
}

/*
 * What the store had after its last change: a tick leaves a set's ring only after it shows here.
 * There are none while it is off or has not been opened. NULL past the last, or if there is none.
 */
const struct stored_set *disk_set_at(const struct disk *disk, size_t index);
const struct stored_set *disk_find_set(const struct disk *disk, const char *name);
