/*
 * Owns the sets: starts, restores and reloads them, and tells listeners what they produce. A reload
 * replaces the sets that it changes, so keep a set's name across turns of the loop, never its
 * pointer.
 */
#pragma once

#include "config/config.h"
#include "history/recorder.h"
#include "open/opened_set.h"
#include "reloader.h"
#include "service/store.h"
#include "set/set.h"

struct manager;

/* Embed it in the listener's own data. Any callback may be NULL. */
struct manager_listener {
	/* Before the set's state is saved: after a kill, that tick may be made again. */
	void (*sample_unsaved)(struct manager_listener *listener, struct set *set,
	                       const struct sample *sample);
	void (*sample)(struct manager_listener *listener, struct set *set,
	               const struct sample *sample);
	void (*alert)(struct manager_listener *listener, const struct alert *alert);
	void (*set_removed)(struct manager_listener *listener, const char *name);
	/* The sets are ready, at the start and after each successful reload. */
	void (*ready)(struct manager_listener *listener);

	/*
	 * A reload asks each listener whether it can go along with the new config. One that cannot
	 * adds a problem and returns a negative errno. Then each learns what was decided.
	 */
	int (*prepare)(struct manager_listener *listener, const struct config *config,
	               struct problem_list *problems);
	void (*decided)(struct manager_listener *listener, bool committed);

	struct manager_listener *prev, *next;
};

/*
 * Takes the config, even on failure. config_path is for reloads, as in config_load(). store, which
 * may be NULL, holds the state to go on from. The sets get ready as the loop runs.
 */
int manager_new(struct poller *poller, const char *config_path, struct config *config,
                struct store *store, struct manager **ret);
void manager_free(struct manager *manager);
DEFINE_AUTO(manager, manager_free)

/* For a clean stop, while the listeners are still there: each stored set ticks once more. */
void manager_stop(struct manager *manager);

void manager_listen(struct manager *manager, struct manager_listener *listener);
void manager_unlisten(struct manager *manager, struct manager_listener *listener);

const struct host *manager_host(const struct manager *manager);
const struct config *manager_config(const struct manager *manager);
size_t manager_n_sets(const struct manager *manager);
struct set *manager_set_at(const struct manager *manager, size_t index);
struct set *manager_find_set(const struct manager *manager, const char *name);

/* History on disk. It is never NULL, though it may be off. */
struct disk *manager_disk(const struct manager *manager);
/* What is on its way there. */
const struct batch *manager_waiting_batches(const struct manager *manager);

/* The sets that clients have opened. They are in none of the above, and no listener hears of them.
 */
struct opened_sets *manager_opened_sets(const struct manager *manager);

int manager_enable(struct manager *manager, struct set *set, bool enabled);

/* Pauses are counted. Every hardware counter is released when the first one returns. */
int manager_pause(struct manager *manager);
void manager_resume(struct manager *manager);

/* The daemon's own cost and health. */
struct manager_status {
	uint64_t uptime_usec;
	uint64_t cpu_usec;
	uint64_t memory_bytes;
	size_t fds;
	size_t fd_limit;
	uint64_t late_ticks;
	uint64_t failed_reloads;
	struct recorder_status store;
};

struct manager_status manager_status(const struct manager *manager);

/*
 * Reads the config again, off the loop, and calls back when the new sets are ready. Requests made
 * during a reload share the next one. request may be NULL.
 */
void manager_reload(struct manager *manager, struct reload_request *request);

/* For a requester that goes away first. The reload itself goes on. */
void manager_reload_forget(struct manager *manager, struct reload_request *request);
