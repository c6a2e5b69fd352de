/*
 * What one file holds, kept in memory: for each run and kind, the ends of its lane and its loose
 * blocks. It finds records, also behind damage, and gives new ones their keys.
 */
#pragma once

#include "base/hash.h"
#include "history/store/database.h"

/* The records of one run and kind in one file. The packed ones are older than the loose ones. */
struct extent {
	struct extent_id {
		uint64_t run, kind;
	} id;
	struct wall_clock clock;
	/* Of all its records, and the end of the first. */
	struct sample_range range;
	uint64_t first_until_usec;
	/* Of the packed records, or 0. */
	uint64_t first_key, last_key;
	struct record *loose;
	size_t n_loose, loose_capacity;
	UT_hash_handle hh;
};

/* Start from { 0 }. After a transaction that changed it has failed, load it again. */
struct contents {
	struct extent *extents;
	uint64_t last_lane, last_loose;
	/* The packed record that the last search found. The next mostly wants the one after it. */
	struct record last_found;
	/* Some record could not be read. */
	bool damaged;
};

void contents_clear(struct contents *contents);
int contents_load(struct contents *contents, struct database *database);

struct extent *contents_find(const struct contents *contents, uint64_t run, uint64_t kind);

/*
 * The first record with a key above `after` that has a sample from `seq` on, and that ends at or
 * after `time_usec`. Returns 1 with it, or 0.
 */
int contents_search(struct contents *contents, struct database *database,
                    const struct extent *extent, uint64_t after, uint64_t seq, uint64_t time_usec,
                    struct record *ret);

/* The rest are for use within a transaction. */

/* A record that needs no packing is loose too, while there are loose ones before it. */
int contents_append(struct contents *contents, struct database *database,
                    const struct record *record, const void *data, bool needs_packing);

/* Puts one record in the place of the extent's first loose ones. */
int contents_pack(struct contents *contents, struct database *database, struct extent *extent,
                  size_t n_loose, const struct record *record, const void *data);

/* Deletes the records that end at or before that time. Load the contents again afterwards. */
int contents_drop(struct contents *contents, struct database *database, const struct extent *extent,
                  uint64_t time_usec);
