/*
 * History on disk: a folder of SQLite files that hold blocks, or one saved file. Any call may wait
 * for the disk, and all calls on one store must come from one thread at a time.
 */
#pragma once

#include "base/error.h"
#include "history/block.h"

struct history_store;

/* For what a person should hear of once, such as a damaged file. priority is syslog's. */
typedef void (*history_notice_fn)(void *userdata, int priority, const char *message);

/* A folder that cannot be written is opened for reading, and each commit tries again. */
int history_store_open(const char *folder, uint64_t max_bytes, history_notice_fn notice,
                       void *userdata, struct history_store **ret, struct error *error);

/* One file, for reading. It is not trusted, and never written to. */
int history_store_open_file(const char *path, history_notice_fn notice, void *userdata,
                            struct history_store **ret, struct error *error);

void history_store_close(struct history_store *store);
DEFINE_AUTO(history_store, history_store_close)

/* Writing */

void history_store_set_max(struct history_store *store, uint64_t max_bytes);

/* Before a set's first tick or alert. It is stored too, for when the set is in no config. */
int history_store_set_keep(struct history_store *store, const char *set, uint64_t keep_usec);

/* The newest tick of that set and epoch that is committed, or 0. */
uint64_t history_store_last_seq(struct history_store *store, const char *set, const char *epoch);

/* Passes over a tick that it has. Give each set's ticks together, and in order. */
int history_store_add(struct history_store *store, const struct sample *tick, struct error *error);

/* An alert's firing, or its resolving. */
struct stored_alert {
	const char *set;
	/* The changes of one epoch are numbered from 1. */
	const char *epoch;
	uint64_t number;
	struct wall_clock clock;
	uint64_t time_usec;
	/* The API's Alert. */
	const char *json;
};

/* Passes over one that it has. */
int history_store_add_alert(struct history_store *store, const struct stored_alert *alert,
                            struct error *error);

/* Makes what was added outlast a power cut. After any failure, add all that is not committed. */
int history_store_commit(struct history_store *store, struct error *error);

/*
 * One short step of packing small blocks, making summaries, and dropping what is past its `keep`.
 * Returns 1 if there is more to do. `now_usec` is on that clock.
 */
int history_store_maintain(struct history_store *store, struct wall_clock clock, uint64_t now_usec,
                           struct error *error);

/* Reading. What is lent is good until the store is next called. */

/* Why a set has nothing older. */
enum history_limit {
	LIMIT_START,
	LIMIT_KEEP,
	LIMIT_STORE_MAX,
	LIMIT_DAMAGE,
};

/* The samples of one set that have one epoch, generation and clock. It may have holes. */
struct history_run {
	/* They rise in the order in which the runs were recorded, and are never used again. */
	uint64_t id;
	struct layout *layout;
	struct wall_clock clock;
	struct sample_range tiers[TIER_COUNT];
};

struct stored_set {
	const char *name;
	uint64_t keep_usec;
	/* Oldest first. There is at least one. */
	const struct history_run *runs;
	size_t n_runs;
	/* For its ticks, and for its summaries. */
	enum history_limit tick_limit, limit;
};

/* NULL past the last, or if there is none. */
const struct stored_set *history_store_set_at(struct history_store *store, size_t index);
const struct stored_set *history_store_find_set(struct history_store *store, const char *name);

/*
 * The first block of that run and tier that has a tick from `seq` on, and that ends at or after
 * `time_usec`. Returns 1 with its bytes in `out`, or 0 if there is none. It passes over what
 * cannot be read.
 */
int history_store_read(struct history_store *store, const char *set, uint64_t run, enum tier tier,
                       uint64_t seq, uint64_t time_usec, struct buffer *out, struct error *error);

/* What the folder takes now. */
uint64_t history_store_bytes(const struct history_store *store);
