/*
 * The rows of a set, in the order of their making. A row lives while something holds it, and is
 * then shown once more as gone. Rows past `max-rows` are counted like any other, and only left out
 * of samples, so one that is let in later has its whole total.
 *
 * A tick looks only at the rows that are active. So whoever changes a row or one of its tallies,
 * other than through a function here, must call rows_touch().
 */
#pragma once

#include "base/hash.h"
#include "engine/rows/cgroup_labels.h"
#include "engine/rows/tally.h"
#include "state/journal.h"

enum row_visibility {
	/* Not being counted yet. */
	ROW_PENDING,
	/* Counted, but there is no room for it, or an older row still has its key. */
	ROW_OMITTED,
	ROW_SHOWN,
	/* A tick has shown it as gone. */
	ROW_REPORTED,
	/* It is shown apart from the others, and cannot be found by its key. */
	ROW_REMAINDER,
};

struct row {
	/* Valid UTF-8. name is NULL unless the row is a task, and so is an unknown label. */
	char *key;
	char *name;
	char *labels[LABEL_COUNT];
	struct cgroup_labels cgroup_labels;
	/* A cgroup's id, a task's start time, or 0. */
	uint64_t id;
	/* A task's exact start time, where it is known; otherwise 0. It is not saved. */
	uint64_t start_nsec;
	uint64_t serial;
	/* Rises along the list. It is not saved. */
	uint64_t place;

	/* How many still count into it. */
	unsigned holders;
	enum row_visibility visibility;
	/* It has not been counted since the interval began. */
	bool cut_short;
	/* The next tick is its last. */
	bool gone;
	/* What a tally says when no counter served it; REASON_NONE leaves that to the back end. */
	enum reason absence;

	/* One for each column, from the last readout. */
	struct value *values;
	/* They say no more than that nothing happened, as will the next tick's unless it is
	 * touched. */
	bool is_idle;
	bool is_active;

	struct row *prev, *next;
	struct row *prev_active, *next_active;
	struct journal_link unsaved;
	/* The next younger row with the same key. Only the oldest is in the table. */
	struct row *same_key;
	UT_hash_handle hh;
	struct tally tallies[];
};

struct rows {
	struct row *list;
	/* By key; only rows that have not gone. */
	struct row *table;
	/* In the list, or NULL. See remainder.h. */
	struct row *remainder;
	/* Those that have been touched, or were not idle in the last tick; or else all of them. */
	struct row *active;
	bool all_active;
	struct journal_changes unsaved;
	uint64_t last_place;
	size_t n_columns;
	size_t max_shown;
	/* For the parts of the rows that are restored. */
	size_t max_keys;
	uint64_t last_serial;
	/* The keys are paths of cgroups. */
	bool of_cgroups;
	/* May be NULL. The labels are up to date with this version of it. */
	struct container_names *containers;
	uint64_t containers_version;
	/* Some row's cgroup_labels are incomplete. */
	bool lacks_labels;

	/* Of the list: all, and by visibility. */
	size_t count;
	size_t n_with[ROW_REMAINDER + 1];
	/* Targets that ended in this interval without having had a row in a sample. */
	size_t n_omitted_gone;
	/* A target may have gone without a row in this interval, and is not counted as omitted. */
	bool incomplete;
	/* How often all rows have been marked at once. It is not saved. */
	unsigned n_marks_on_all;
};

/* For rows_mark(). */
#define ALL_COLUMNS SIZE_MAX

void rows_clear(struct rows *rows);

static inline void rows_touch(struct rows *rows, struct row *row)
{
	row->is_idle = false;
	if (!TAKE(row->is_active, true))
		DL_APPEND2(rows->active, row, prev_active, next_active);
	if (!row->unsaved.prev)
		journal_changes_note(&rows->unsaved, &row->unsaved);
}

void rows_touch_all(struct rows *rows);

/* Puts the active rows in their order, with all rows among them if all are active. */
void rows_sort_active(struct rows *rows);

/* Before any other row is made or restored. All its tallies are withheld. */
int rows_add_remainder(struct rows *rows);

/* Holds the row with this key (raw bytes) and id; an id of 0 matches any. A new row is pending. */
int rows_hold(struct rows *rows, const char *key, uint64_t id, struct row **ret);

/* The same, but tells apart two tasks that had one pid within one clock tick, and so one id. */
int rows_hold_task(struct rows *rows, const char *key, uint64_t id, uint64_t start_nsec,
                   struct row **ret);

/* The row goes when its last holder lets go. One that no sample would show is freed at once. */
void rows_release(struct rows *rows, struct row *row);

/* Ends the restored rows that nobody has taken up. Their last counts are lost, so it marks them. */
void rows_release_unheld(struct rows *rows);

/* A pending row is being counted from now on. */
void rows_activate(struct rows *rows, struct row *row);

/* Shows the oldest omitted rows that there is room for. */
void rows_admit(struct rows *rows);

/* From now on they are counted for the whole interval. */
void rows_begin_interval(struct rows *rows);

/* After a tick: frees the rows that it has shown as gone, and lets the idle ones rest. */
void rows_sweep(struct rows *rows);

/* Call it when a tick shows a gone row, since the state is saved before the sweep. */
void rows_set_reported(struct rows *rows, struct row *row);

/* By its key as it stands in the row, and an id as in rows_hold(); or NULL. */
struct row *rows_find(const struct rows *rows, const char *key, uint64_t id);

/* Marks this interval as incomplete in one row or, with NULL, in all. */
void rows_mark(struct rows *rows, struct row *row, size_t column);

/* About how many bytes they take, with what a back end and a sample keep for each. */
size_t rows_memory(const struct rows *rows);

/* The tallies of all rows, in order. They can be put back only if no row has come or gone. */
int rows_copy_tallies(const struct rows *rows, struct buffer *copy);
void rows_restore_tallies(struct rows *rows, const struct buffer *copy);

/* The texts are raw bytes. When out of memory, the old one stays. A label may be set to NULL. */
void rows_set_name(struct rows *rows, struct row *row, const char *name);
void rows_set_label(struct rows *rows, struct row *row, enum label label, const char *text);

/* For a task: its label `cgroup`, and those that follow from it. The path may be NULL. */
void rows_set_cgroup(struct rows *rows, struct row *row, const char *path);

/* Takes in the names of containers that have come or changed. Returns whether any row's did. */
bool rows_update_labels(struct rows *rows);

/* While `lacks_labels`: tries again to give the rows the labels that got no memory. */
void rows_complete_labels(struct rows *rows);

/*
 * For restoring a row. The first makes it, pending and with no holder, or returns NULL. Once it has
 * its tallies, the second gives it the visibility that it had, and ends it if it is gone.
 */
struct row *rows_add(struct rows *rows, const char *key, bool gone);
void rows_resume(struct rows *rows, struct row *row, enum row_visibility visibility);

/* `with_breakdowns` must be the same each time. */
void rows_save(struct rows *rows, bool with_breakdowns, struct journal *journal);

/* columns[i] is where saved column i is now, or -1. The rows come back with no holders. */
int rows_restore(struct rows *rows, const struct engine_state *saved, const int *columns);
