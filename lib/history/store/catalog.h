/*
 * The sets and runs of a folder, and its notes. Runs are learnt from the files alone, so they are
 * the same after a restart. Any change to the folder is followed by catalog_update().
 */
#pragma once

#include "history/store/folder.h"
#include "history/store/notes.h"

/* A run of samples, or of alerts. */
struct run {
	struct run_id {
		uint64_t number, of_alerts;
	} id;
	struct set_notes *set;
	char epoch[EPOCH_SIZE];
	/* NULL for alerts. */
	struct layout *layout;
	struct wall_clock clock;
	/* By kind. */
	struct sample_range ranges[KIND_ALERT + 1];
	/* By tier: the first file that has any. */
	const struct segment *first_segments[TIER_COUNT];
	/* No later run of its set and sort has been recorded. */
	bool is_last;

	/* By tier, to spare work: the last tick that was summarised, and the summary that is open.
	 */
	uint64_t summarised_seqs[TIER_COUNT];
	uint64_t open_summaries[TIER_COUNT];
	/* One was too large, and has had its notice. */
	bool lacks_summaries;
	UT_hash_handle hh;
};

struct catalog {
	struct folder *folder;
	struct notes notes;
	/* In the order of their ids. */
	struct run *runs;
	uint64_t n_changes;
	uint64_t layout_bytes;

	/* What the store lends out. */
	struct stored_set *sets;
	size_t n_sets;
	struct history_run *sample_runs;
	struct alert_run *alert_runs;
	size_t n_alert_runs;
};

/* Start from { 0 }, and clear it after a failure too. */
int catalog_open(struct catalog *catalog, struct folder *folder, struct error *error);
void catalog_close(struct catalog *catalog);

/* Frees the runs that have no records left. It is cheap if nothing has changed. */
int catalog_update(struct catalog *catalog, struct error *error);

/* NULL only if none of its records can be read. */
struct run *catalog_run_of(const struct catalog *catalog, const struct extent *extent);
struct run *catalog_find_run(const struct catalog *catalog, uint64_t id, bool of_alerts);
const struct run *catalog_last_run(const struct catalog *catalog, const char *set, bool of_alerts);

/* The newest tick or alert of that set and epoch that was ever committed, or 0. */
uint64_t catalog_last_seq(const struct catalog *catalog, const char *set, const char *epoch,
                          bool of_alerts);

/* Whether it has stopped growing, by that uptime. */
bool catalog_run_has_ended(const struct catalog *catalog, const struct run *run, int64_t now_usec);

int catalog_set_keep(struct catalog *catalog, const char *name, uint64_t keep_usec);

/* Notes that an extent's records up to that time are about to go, and why. */
void catalog_note_drop(struct catalog *catalog, const struct extent *extent, uint64_t time_usec,
                       enum history_limit why);

/* Notes the limits that the sets show now, before the damaged file that they come from goes. */
void catalog_keep_limits(struct catalog *catalog);

/* If they have changed, or their file is gone or damaged. It fails as folder_append() does. */
int catalog_save_notes(struct catalog *catalog, bool urgent, struct error *error);
