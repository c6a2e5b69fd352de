/* Gets every tick of the sets with `keep` into the store: it decides when to commit. */
#pragma once

#include "history/commit.h"
#include "service/store.h"
#include "set_table.h"

struct recorder;

/*
 * Before the table's sets are made. It looks in `saved`, which may be NULL, for ticks that the last
 * process had not stored. The table must outlive it.
 */
int recorder_new(struct poller *poller, const struct set_table *table, struct store *saved,
                 struct recorder **ret);
void recorder_free(struct recorder *recorder);

/* Once the table's sets are made; and after each reload that has changed the table. */
void recorder_start(struct recorder *recorder);

/*
 * A reload, in its order. A set that it will remove ends its interval; the new config's store is
 * set up, as the last step that can fail; each set that is to be freed hands over what waits in it;
 * and all that is saved, while the sets' own states are still there.
 */
void recorder_end_interval(struct recorder *recorder, struct set *set);
int recorder_configure(struct recorder *recorder, const struct config *config);
void recorder_retire_set(struct recorder *recorder, const struct set *set, const struct set *heir);
void recorder_save(struct recorder *recorder);

/* Once more for a set that is removed, when its alerts have resolved. */
void recorder_retire_alerts(struct recorder *recorder, const struct set *set);

/* For a clean stop, which may be the last: each stored set ends its interval. */
void recorder_end_intervals(struct recorder *recorder);

/* After that, and without the loop: commits what is left, waiting only so long for the disk. */
void recorder_flush(struct recorder *recorder);

/* After the set's state is saved, so that no tick on disk is ever made again. */
void recorder_note_tick(struct recorder *recorder, struct set *set);

struct disk *recorder_disk(const struct recorder *recorder);

/* As backlog_batches(). */
const struct batch *recorder_waiting_batches(const struct recorder *recorder);

struct recorder_status {
	struct disk_status disk;
	uint64_t waiting_ticks;
	uint64_t lost_ticks;
};

struct recorder_status recorder_status(const struct recorder *recorder);
