/*
 * The ticks that are not on disk yet. They wait in their sets' rings, which outlive a kill, and are
 * copied into batches only for a commit, or when a ring is about to go. In that case the batches
 * are saved for a restart too. It counts the ticks that are lost on the way.
 */
#pragma once

#include "history/commit.h"
#include "service/store.h"
#include "set_table.h"

struct backlog;

/* The table must outlive it, and so must `saved`, which may be NULL. */
int backlog_new(const struct set_table *table, struct store *saved, struct backlog **ret);
void backlog_free(struct backlog *backlog);

/* Saves the batches for a restart, until they are on disk. Call it before their rings go. */
void backlog_save(struct backlog *backlog);

/* Takes up the batches that the last process saved. */
int backlog_restore(struct backlog *backlog);

/* After the table has changed. If there is a store, it has the sets with `keep` hold ticks. */
int backlog_follow_sets(struct backlog *backlog, bool storing);

/* Copies what waits in a history that is about to go, unless `heir`, or NULL, will hold it all. */
void backlog_rescue(struct backlog *backlog, const char *set, const struct history *history,
                    const struct set *heir);

/* Copies the records that wait in a ring, and returns their size. They go before the set's ticks.
 */
int backlog_copy_alerts(struct backlog *backlog, const char *set, const char *epoch,
                        const struct alert_ring *ring);

/* What has been copied and is not known to be stored, oldest first. */
const struct batch *backlog_batches(const struct backlog *backlog);

enum commit_urgency {
	NOTHING_WAITS,
	CAN_WAIT,
	/* Its ring is filling. */
	CANNOT_WAIT,
};

/* After each tick. It allocates nothing. */
enum commit_urgency backlog_note_tick(struct backlog *backlog, struct set *set);

/* Copies a bounded amount out of the rings. Returns whether that was not all. */
bool backlog_collect(struct backlog *backlog);

/* Of the oldest batches, and bounded likewise. NULL when out of memory. */
struct commit *backlog_make_commit(struct backlog *backlog);

/* That commit has succeeded. Returns whether more batches wait. */
bool backlog_release(struct backlog *backlog, const struct commit *commit);

/* There is no store for the batches any more. */
void backlog_discard(struct backlog *backlog);

uint64_t backlog_n_waiting(const struct backlog *backlog);
uint64_t backlog_n_lost(const struct backlog *backlog);
