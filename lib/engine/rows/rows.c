#include "engine/rows/rows.h"

#include <errno.h>

#include "base/text.h"
#include "engine/breakdown.h"

static void set_visibility(struct rows *rows, struct row *row, enum row_visibility visibility)
{
	rows->n_with[row->visibility]--;
	rows->n_with[visibility]++;
	row->visibility = visibility;
	rows_touch(rows, row);
}

static void deactivate(struct rows *rows, struct row *row)
{
	DL_DELETE2(rows->active, row, prev_active, next_active);
	row->is_active = false;
}

HOT void rows_touch_all(struct rows *rows)
{
	rows->all_active = true;
	journal_changes_note_all(&rows->unsaved);
}

static int compare_places(const struct row *a, const struct row *b)
{
	return (a->place > b->place) - (a->place < b->place);
}

HOT void rows_sort_active(struct rows *rows)
{
	struct row *row;

	if (!TAKE(rows->all_active, false)) {
		DL_SORT2(rows->active, compare_places, prev_active, next_active);
		return;
	}
	rows->active = NULL;
	DL_FOREACH (rows->list, row) {
		DL_APPEND2(rows->active, row, prev_active, next_active);
		row->is_active = true;
	}
}

static void row_free(struct rows *rows, struct row *row)
{
	DL_DELETE(rows->list, row);
	if (row->is_active)
		deactivate(rows, row);
	journal_changes_remove(&rows->unsaved, &row->unsaved, row->place);
	rows->count--;
	rows->n_with[row->visibility]--;
	for (size_t i = 0; i < LABEL_COUNT; i++)
		free(row->labels[i]);
	cgroup_labels_clear(&row->cgroup_labels);
	for (size_t i = 0; i < rows->n_columns; i++)
		tally_clear(&row->tallies[i]);
	free(row->key);
	free(row->name);
	free(row);
}

void rows_clear(struct rows *rows)
{
	HASH_CLEAR(hh, rows->table);
	journal_changes_clear(&rows->unsaved);
	while (rows->list)
		row_free(rows, rows->list);
	rows->remainder = NULL;
}

static bool is_another(const struct row *row, uint64_t id, uint64_t start_nsec)
{
	return (id && row->id && row->id != id) ||
	       (start_nsec && row->start_nsec && row->start_nsec != start_nsec);
}

struct row *rows_find(const struct rows *rows, const char *key, uint64_t id)
{
	struct row *row;

	HASH_FIND_STR(rows->table, key, row);
	while (row && is_another(row, id, 0))
		row = row->same_key;
	return row;
}

static bool index_row(struct rows *rows, struct row *row)
{
	struct row *last = rows_find(rows, row->key, 0);

	if (!last) {
		HASH_ADD_KEYPTR(hh, rows->table, row->key, strlen(row->key), row);
		return HASH_ADDED(row);
	}
	while (last->same_key)
		last = last->same_key;
	last->same_key = row;
	return true;
}

/* The next row with its key takes its place. That can fail for memory, and it then stays omitted.
 */
static void unindex_row(struct rows *rows, struct row *row)
{
	struct row *older = rows_find(rows, row->key, 0), *younger = TAKE_PTR(row->same_key);

	if (older == row) {
		HASH_DEL(rows->table, row);
		if (younger)
			HASH_ADD_KEYPTR(hh, rows->table, younger->key, strlen(younger->key),
			                younger);
		return;
	}
	while (older && older->same_key != row)
		older = older->same_key;
	if (older)
		older->same_key = younger;
}

static const char *cgroup_of(const struct rows *rows, const struct row *row)
{
	return rows->of_cgroups ? row->key : row->labels[LABEL_CGROUP];
}

static void set_cgroup_labels(struct rows *rows, struct row *row)
{
	cgroup_labels_set(&row->cgroup_labels, rows->containers, cgroup_of(rows, row), row->labels);
	rows->lacks_labels |= row->cgroup_labels.is_incomplete;
}

struct row *rows_add(struct rows *rows, const char *key, bool gone)
{
	struct row *row = calloc(
	        1, sizeof(*row) + rows->n_columns * (sizeof(struct tally) + sizeof(struct value)));

	if (!row)
		return NULL;
	row->values = (struct value *)(row->tallies + rows->n_columns);
	row->place = ++rows->last_place;
	DL_APPEND(rows->list, row);
	rows_touch(rows, row);
	rows->count++;
	rows->n_with[ROW_PENDING]++;
	row->gone = gone;
	row->key = strdup(key);
	if (!row->key || (!gone && !index_row(rows, row))) {
		row_free(rows, row);
		return NULL;
	}
	if (rows->of_cgroups)
		set_cgroup_labels(rows, row);
	return row;
}

int rows_add_remainder(struct rows *rows)
{
	/* As if gone, which keeps it out of the table. */
	struct row *row = rows_add(rows, REMAINDER_KEY, true);

	if (!row)
		return -ENOMEM;
	row->gone = false;
	row->serial = REMAINDER_SERIAL;
	row->holders = 1;
	set_visibility(rows, row, ROW_REMAINDER);
	for (size_t i = 0; i < rows->n_columns; i++)
		row->tallies[i].withheld = true;
	rows->remainder = row;
	return 0;
}

/* For a row that is let in or left out in mid-interval: the remainder has the wrong share of it. */
static void mark_remainder(struct rows *rows, const struct row *row)
{
	for (size_t i = 0; rows->remainder && i < rows->n_columns; i++)
		if (row->tallies[i].raw > 0)
			rows_mark(rows, rows->remainder, i);
}

static bool has_room(const struct rows *rows)
{
	return rows->n_with[ROW_SHOWN] < rows->max_shown;
}

static bool can_show(const struct rows *rows, const struct row *row)
{
	return has_room(rows) && (row->gone || rows_find(rows, row->key, 0) == row);
}

static void admit(struct rows *rows, struct row *row)
{
	if (row->visibility == ROW_OMITTED && can_show(rows, row)) {
		set_visibility(rows, row, ROW_SHOWN);
		mark_remainder(rows, row);
	}
}

void rows_activate(struct rows *rows, struct row *row)
{
	if (row->visibility != ROW_PENDING)
		return;
	set_visibility(rows, row, ROW_OMITTED);
	/* Rows that are waiting already come first. */
	if (rows->n_with[ROW_OMITTED] == 1)
		admit(rows, row);
}

HOT void rows_admit(struct rows *rows)
{
	for (struct row *row = rows->list; row && rows->n_with[ROW_OMITTED] > 0 && has_room(rows);
	     row = row->next)
		admit(rows, row);
}

static void row_end(struct rows *rows, struct row *row)
{
	rows_touch(rows, row);
	if (!TAKE(row->gone, true))
		unindex_row(rows, row);
	admit(rows, row);
	rows->n_omitted_gone += row->visibility == ROW_OMITTED;
	if (row->visibility != ROW_SHOWN)
		row_free(rows, row);
	else if (rows->of_cgroups && row->cgroup_labels.container)
		container_look_again(row->cgroup_labels.container);
}

void rows_resume(struct rows *rows, struct row *row, enum row_visibility visibility)
{
	/* A lower `max-rows` takes effect here. */
	if (visibility == ROW_SHOWN && !can_show(rows, row)) {
		visibility = ROW_OMITTED;
		mark_remainder(rows, row);
	}
	set_visibility(rows, row, visibility);
	if (row->gone)
		row_end(rows, row);
}

int rows_hold(struct rows *rows, const char *key, uint64_t id, struct row **ret)
{
	return rows_hold_task(rows, key, id, 0, ret);
}

int rows_hold_task(struct rows *rows, const char *key, uint64_t id, uint64_t start_nsec,
                   struct row **ret)
{
	AUTO_FREE char *valid = text_dup_valid(key);
	struct row *row;

	if (!valid)
		return -ENOMEM;
	row = rows_find(rows, valid, id);
	while (row && is_another(row, id, start_nsec))
		row = row->same_key;
	if (!row) {
		row = rows_add(rows, valid, false);
		if (!row)
			return -ENOMEM;
		row->serial = ++rows->last_serial;
		row->cut_short = true;
	}
	row->id = id ?: row->id;
	row->start_nsec = start_nsec ?: row->start_nsec;
	row->holders++;
	rows_touch(rows, row);
	*ret = row;
	return 0;
}

void rows_release(struct rows *rows, struct row *row)
{
	if (--row->holders == 0)
		row_end(rows, row);
}

void rows_release_unheld(struct rows *rows)
{
	struct row *row, *next;

	DL_FOREACH_SAFE (rows->list, row, next) {
		if (row->holders > 0 || row->gone)
			continue;
		rows_mark(rows, row, ALL_COLUMNS);
		row_end(rows, row);
	}
}

void rows_set_reported(struct rows *rows, struct row *row)
{
	set_visibility(rows, row, ROW_REPORTED);
}

HOT void rows_begin_interval(struct rows *rows)
{
	struct row *row;

	/* One that is cut short is not idle, so it is active unless it is pending. */
	DL_FOREACH2 (rows->active, row, next_active)
		if (TAKE(row->cut_short, row->visibility == ROW_PENDING) != row->cut_short)
			journal_changes_note(&rows->unsaved, &row->unsaved);
}

HOT void rows_sweep(struct rows *rows)
{
	struct row *row, *next;

	DL_FOREACH_SAFE2 (rows->active, row, next, next_active) {
		if (row->visibility == ROW_REPORTED)
			row_free(rows, row);
		else if (row->is_idle)
			deactivate(rows, row);
	}
}

static void mark_row(const struct rows *rows, struct row *row, size_t column)
{
	if (column != ALL_COLUMNS)
		row->tallies[column].incomplete = true;
	for (size_t i = 0; column == ALL_COLUMNS && i < rows->n_columns; i++)
		row->tallies[i].incomplete = true;
}

void rows_mark(struct rows *rows, struct row *row, size_t column)
{
	if (row) {
		mark_row(rows, row, column);
		rows_touch(rows, row);
		return;
	}
	rows_touch_all(rows);
	rows->n_marks_on_all++;
	DL_FOREACH (rows->list, row)
		mark_row(rows, row, column);
}

size_t rows_memory(const struct rows *rows)
{
	/* For a row's texts, its binding and its JSON; for one value's; and for a part's name. */
	const size_t row_extra = 1024, tally_extra = 96, part_extra = 64;
	size_t bytes =
	        rows->count *
	        (sizeof(struct row) + row_extra +
	         rows->n_columns * (sizeof(struct tally) + sizeof(struct value) + tally_extra));

	for (const struct row *row = rows->list; row; row = row->next) {
		for (size_t i = 0; i < rows->n_columns; i++) {
			const struct breakdown *breakdown = row->tallies[i].breakdown;

			if (breakdown)
				bytes += (breakdown->parts_capacity + breakdown->buckets_capacity) *
				                 sizeof(struct subtotal) +
				         breakdown->n_parts * part_extra;
		}
	}
	return bytes;
}

int rows_copy_tallies(const struct rows *rows, struct buffer *copy)
{
	const struct row *row;

	buffer_reset(copy);
	DL_FOREACH (rows->list, row)
		buffer_add(copy, row->tallies, rows->n_columns * sizeof(struct tally));
	return copy->failed ? -ENOMEM : 0;
}

void rows_restore_tallies(struct rows *rows, const struct buffer *copy)
{
	size_t size = rows->n_columns * sizeof(struct tally);
	const char *next = copy->data;
	struct row *row;

	DL_FOREACH (rows->list, row) {
		memcpy(row->tallies, next, size);
		next += size;
	}
}

void rows_set_name(struct rows *rows, struct row *row, const char *name)
{
	if (text_replace(&row->name, name))
		rows_touch(rows, row);
}

void rows_set_label(struct rows *rows, struct row *row, enum label label, const char *text)
{
	if (text_replace(&row->labels[label], text))
		rows_touch(rows, row);
}

void rows_set_cgroup(struct rows *rows, struct row *row, const char *path)
{
	if (!text_replace(&row->labels[LABEL_CGROUP], path))
		return;
	set_cgroup_labels(rows, row);
	rows_touch(rows, row);
}

bool rows_update_labels(struct rows *rows)
{
	uint64_t version = container_names_version(rows->containers);
	bool changed = false;
	struct row *row;

	if (TAKE(rows->containers_version, version) == version)
		return false;
	DL_FOREACH (rows->list, row) {
		if (cgroup_labels_update(&row->cgroup_labels, row->labels)) {
			rows_touch(rows, row);
			changed = true;
		}
		rows->lacks_labels |= row->cgroup_labels.is_incomplete;
	}
	return changed;
}

void rows_complete_labels(struct rows *rows)
{
	struct row *row;

	rows->lacks_labels = false;
	DL_FOREACH (rows->list, row) {
		struct cgroup_labels *source = &row->cgroup_labels;

		if (source->is_incomplete &&
		    cgroup_labels_complete(source, rows->containers, cgroup_of(rows, row),
		                           row->labels))
			rows_touch(rows, row);
		rows->lacks_labels |= source->is_incomplete;
	}
}
