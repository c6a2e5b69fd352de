#include "engine/rows.h"

#include <errno.h>

#include "base/text.h"

static void row_free(struct rows *rows, struct row *row)
{
	DL_DELETE(rows->list, row);
	rows->count--;
	free(row->key);
	free(row->name);
	free(row);
}

void rows_clear(struct rows *rows)
{
	HASH_CLEAR(hh, rows->table);
	while (rows->list)
		row_free(rows, rows->list);
}

struct row *rows_find(const struct rows *rows, const char *key)
{
	struct row *row;

	HASH_FIND_STR(rows->table, key, row);
	return row;
}

static struct row *row_add(struct rows *rows, const char *key, bool gone)
{
	struct row *row = calloc(1, sizeof(*row) + rows->n_columns * sizeof(struct tally));

	if (!row)
		return NULL;
	DL_APPEND(rows->list, row);
	rows->count++;
	row->gone = gone;
	row->key = strdup(key);
	if (row->key && !gone)
		HASH_ADD_KEYPTR(hh, rows->table, row->key, strlen(row->key), row);
	if (!row->key || (!gone && !HASH_ADDED(row))) {
		row_free(rows, row);
		return NULL;
	}
	return row;
}

static void row_end(struct rows *rows, struct row *row)
{
	if (!row->gone)
		HASH_DEL(rows->table, row);
	row->gone = true;
	if (row->hidden && row->holders == 0)
		row_free(rows, row);
}

int rows_hold(struct rows *rows, const char *key, uint64_t id, size_t limit, struct row **ret)
{
	AUTO_FREE char *valid = text_dup_valid(key);
	struct row *row;

	if (!valid)
		return -ENOMEM;
	row = rows_find(rows, valid);
	if (row && id != 0 && row->id != 0 && row->id != id)
		row_end(rows, TAKE_PTR(row));
	if (!row) {
		if (rows->count >= limit)
			return -ENOSPC;
		row = row_add(rows, valid, false);
		if (!row)
			return -ENOMEM;
		row->serial = ++rows->last_serial;
		row->hidden = row->cut_short = true;
		row->absence = REASON_PENDING;
	}
	row->id = id ?: row->id;
	row->holders++;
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

	DL_FOREACH_SAFE (rows->list, row, next)
		if (row->holders == 0)
			row_end(rows, row);
}

HOT void rows_sweep(struct rows *rows)
{
	struct row *row, *next;

	if (rows->count == HASH_COUNT(rows->table))
		return;
	DL_FOREACH_SAFE (rows->list, row, next) {
		if (!row->gone)
			continue;
		row->hidden = true;
		row_end(rows, row);
	}
}

void row_set_name(struct row *row, const char *name)
{
	char *valid = text_dup_valid(name);

	if (valid) {
		free(row->name);
		row->name = valid;
	}
}

enum {
	SAVED_HIDDEN = 1,
	SAVED_GONE = 2,
	SAVED_CUT_SHORT = 4
};

HOT void rows_save(const struct rows *rows, struct buffer *out)
{
	const struct row *row;

	snapshot_put(out, rows->count);
	DL_FOREACH (rows->list, row) {
		snapshot_put_string(out, row->key);
		snapshot_put_string(out, row->name);
		snapshot_put(out, (row->hidden ? SAVED_HIDDEN : 0) | (row->gone ? SAVED_GONE : 0) |
		                          (row->cut_short ? SAVED_CUT_SHORT : 0));
		SNAPSHOT_PUT(out, row->id, row->serial, row->absence);
		tallies_save(row->tallies, rows->n_columns, out);
	}
}

int rows_load(struct rows *rows, struct snapshot *in, const int *columns, size_t n_saved_columns)
{
	for (size_t n = snapshot_get_count(in); n > 0; n--) {
		const char *key = snapshot_get_string(in), *name = snapshot_get_string(in);
		uint64_t flags = snapshot_get(in);
		struct row *row;

		if (!key || in->failed || (!(flags & SAVED_GONE) && rows_find(rows, key)))
			return -EBADMSG;
		row = row_add(rows, key, flags & SAVED_GONE);
		if (!row)
			return -ENOMEM;
		row->name = name ? strdup(name) : NULL;
		if (name && !row->name)
			return -ENOMEM;
		row->hidden = flags & SAVED_HIDDEN;
		row->cut_short = flags & SAVED_CUT_SHORT;
		row->id = snapshot_get(in);
		row->serial = snapshot_get(in);
		row->absence = (enum reason)snapshot_get_below(in, REASON_COUNT);
		for (size_t i = 0; i < n_saved_columns; i++) {
			struct tally tally = tally_load(in);

			if (columns[i] >= 0)
				row->tallies[columns[i]] = tally;
		}
	}
	return in->failed ? -EBADMSG : 0;
}
