/* The rows of a set, in the order of their making. */
#pragma once

#include "base/hash.h"
#include "base/snapshot.h"
#include "engine/tally.h"

struct row {
	/* Valid UTF-8. name is NULL unless the row is a task. */
	char *key;
	char *name;
	/* The target's id.number, or 0. */
	uint64_t id;
	uint64_t serial;

	/* How many still count into it. */
	unsigned holders;
	/* In no sample yet: a row that can be seen is being counted. */
	bool hidden;
	/* It has not been counted since the interval began. */
	bool cut_short;
	/* The next tick is its last. */
	bool gone;
	/* What a tally says when no counter served it; REASON_NONE for a true 0. */
	enum reason absence;

	struct row *prev, *next;
	UT_hash_handle hh;
	struct tally tallies[];
};

struct rows {
	struct row *list;
	/* By key; only rows that have not gone. */
	struct row *table;
	/* All of the list. */
	size_t count;
	size_t n_columns;
	uint64_t last_serial;
};

void rows_clear(struct rows *rows);

/*
 * Holds the row with this key (raw bytes) and id; an id of 0 matches any. A row with another id is
 * of an earlier target, and goes. A new row is hidden. -ENOSPC if it would be one more than
 * `limit`.
 */
int rows_hold(struct rows *rows, const char *key, uint64_t id, size_t limit, struct row **ret);

/* The row goes when its last holder lets go. One that was still hidden is freed at once. */
void rows_release(struct rows *rows, struct row *row);

/* Lets go of every row that nobody holds: those restored for targets that have ended. */
void rows_release_unheld(struct rows *rows);

/* Frees the rows that have gone, once a tick has shown them. */
void rows_sweep(struct rows *rows);

/* By its key as it stands in the row, or NULL. */
struct row *rows_find(const struct rows *rows, const char *key);

/* name is raw bytes. When out of memory, the old name stays. */
void row_set_name(struct row *row, const char *name);

void rows_save(const struct rows *rows, struct buffer *out);

/* columns[i] is where saved column i is now, or -1. The rows come back with no holders. */
int rows_load(struct rows *rows, struct snapshot *in, const int *columns, size_t n_saved_columns);
