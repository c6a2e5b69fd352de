/*
 * History on disk: a folder of SQLite files that hold blocks, or one saved file. Any call may wait
 * for the disk, and all calls on one store must come from one thread at a time.
 */
#pragma once

#include "base/error.h"
#include "history/stored.h"

/* The least `store-max`. */
#define HISTORY_STORE_MIN_BYTES (UINT64_C(1) << 20)

/* The most fds that a store has open at any time. */
#define HISTORY_STORE_MAX_FDS 16

struct history_store;

/*
 * Makes the folder if it is missing. One that cannot be written is opened for reading, and each
 * commit tries again. -EBUSY if another process has it, after a wait of 2 s for one that is dying.
 */
int history_store_open(const char *folder, uint64_t max_bytes, history_notice_fn notice,
                       void *userdata, struct history_store **ret, struct error *error);

/* A saved file, or a copy of a folder, for reading. It is not trusted, and never written to. */
int history_store_open_file(const char *path, history_notice_fn notice, void *userdata,
                            struct history_store **ret, struct error *error);

void history_store_close(struct history_store *store);
DEFINE_AUTO(history_store, history_store_close)

/* Writing */

void history_store_set_max(struct history_store *store, uint64_t max_bytes);

/* Before a set's first tick or alert. It is stored too, for when the set is in no config. */
int history_store_set_keep(struct history_store *store, const char *set, uint64_t keep_usec);

/*
 * Passes over a tick that it has. Give each set's ticks together, and in order. -EMSGSIZE if this
 * one would take over a quarter of the max; that failure alone leaves the others waiting.
 */
int history_store_add(struct history_store *store, const struct sample *tick, struct error *error);

/* Passes over one that it has. Give each set's alerts in order. */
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

/*
 * After a write that failed for want of memory or fds, the store may list less than it has. This
 * mends that, so call it before reading. It costs nothing otherwise.
 */
int history_store_update_lists(struct history_store *store, struct error *error);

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

/* Of all sets, oldest first. NULL past the last. */
const struct alert_run *history_store_alert_run_at(struct history_store *store, size_t index);

/*
 * The first alert of that run from `number` on, and at or after `time_usec`. Returns 1 with it, or
 * 0 if there is none. It passes over what cannot be read. The JSON is not checked.
 */
int history_store_read_alert(struct history_store *store, uint64_t run, uint64_t number,
                             uint64_t time_usec, struct stored_alert *ret, struct error *error);

/* Likewise, the last alert of that run with that `firing`. */
int history_store_read_last_alert(struct history_store *store, uint64_t run, uint64_t firing,
                                  struct stored_alert *ret, struct error *error);

/* What the folder takes now. */
uint64_t history_store_bytes(const struct history_store *store);
