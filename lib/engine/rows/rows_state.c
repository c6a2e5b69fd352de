/* Saves rows for a reload or a restart, and restores them. */
#include <errno.h>

#include "engine/rows/rows.h"
#include "engine/rows/tally_breakdown.h"

static HOT void save_labels(const struct row *row, struct buffer *out)
{
	size_t count = 0;

	for (size_t i = 0; i < LABEL_COUNT; i++)
		count += row->labels[i] != NULL;
	snapshot_put(out, count);
	for (size_t i = 0; count > 0 && i < LABEL_COUNT; i++) {
		if (row->labels[i]) {
			snapshot_put(out, i);
			snapshot_put_string(out, row->labels[i]);
		}
	}
}

static HOT void save_row(const struct rows *rows, const struct row *row, struct buffer *out)
{
	static const unsigned visibility_flags[] = {
		[ROW_PENDING] = ROW_STATE_HIDDEN,
		[ROW_OMITTED] = ROW_STATE_OMITTED,
		[ROW_REPORTED] = ROW_STATE_HIDDEN,
		[ROW_REMAINDER] = ROW_STATE_HIDDEN | ROW_STATE_REMAINDER,
	};

	snapshot_put_string(out, row->key);
	snapshot_put_string(out, row->name);
	SNAPSHOT_PUT(out,
	             visibility_flags[row->visibility] | (row->gone ? ROW_STATE_GONE : 0) |
	                     (row->cut_short ? ROW_STATE_CUT_SHORT : 0),
	             row->id, row->serial, row->absence);
	save_labels(row, out);
	tallies_save(row->tallies, rows->n_columns, out);
}

static HOT void save_breakdowns(const struct rows *rows, const struct row *row, struct buffer *out)
{
	for (size_t i = 0; i < rows->n_columns; i++)
		if (row->tallies[i].breakdown)
			tally_breakdown_save(row->tallies[i].breakdown, row->serial, i,
			                     row->tallies[i].has_deltas, out);
}

typedef void (*save_fn)(const struct rows *rows, const struct row *row, struct buffer *out);

static inline void save_entry(const struct rows *rows, const struct row *row, save_fn save,
                              struct journal *journal)
{
	size_t entry = journal_begin_entry(journal, row->place);

	save(rows, row, journal->out);
	journal_end_entry(journal, entry);
}

static HOT void save_table(const struct rows *rows, enum state_section id, save_fn save,
                           struct journal *journal)
{
	if (journal_begin_changes(journal, id, &rows->unsaved, rows->count))
		for (const struct row *row = rows->list; row; row = row->next)
			save_entry(rows, row, save, journal);
	else
		for (struct journal_link *link = rows->unsaved.list; link; link = link->next)
			save_entry(rows, CONTAINER_OF(link, struct row, unsaved), save, journal);
	journal_end_table(journal);
}

HOT void rows_save(struct rows *rows, bool with_breakdowns, struct journal *journal)
{
	size_t section = state_begin_section(journal->out, SECTION_ROWS);

	snapshot_put(journal->out, rows->count);
	save_table(rows, SECTION_ROWS, save_row, journal);
	snapshot_end_section(journal->out, section);
	if (with_breakdowns) {
		section = state_begin_section(journal->out, SECTION_BREAKDOWNS);
		save_table(rows, SECTION_BREAKDOWNS, save_breakdowns, journal);
		snapshot_end_section(journal->out, section);
	}
	journal_changes_saved(&rows->unsaved, journal);
}

static int restore_texts(struct rows *rows, struct row *row, const struct row_state *saved)
{
	rows_set_name(rows, row, saved->name);
	for (size_t i = 0; i < saved->n_labels; i++)
		if (saved->labels[i].label == LABEL_CGROUP)
			rows_set_cgroup(rows, row, saved->labels[i].text);
	for (size_t i = 0; i < saved->n_labels; i++)
		if (saved->labels[i].label < LABEL_COUNT)
			rows_set_label(rows, row, saved->labels[i].label, saved->labels[i].text);
	cgroup_labels_restore(&row->cgroup_labels, row->labels);
	rows->lacks_labels |= row->cgroup_labels.is_incomplete;
	return saved->name && !row->name ? -ENOMEM : 0;
}

static int restore_tallies(const struct rows *rows, struct row *row, const struct row_state *saved,
                           const int *columns, size_t n_saved_columns)
{
	for (size_t i = 0; i < n_saved_columns; i++)
		if (columns[i] >= 0 && tally_restore(&row->tallies[columns[i]], &saved->tallies[i],
		                                     rows->max_keys) < 0)
			return -ENOMEM;
	return 0;
}

static enum row_visibility saved_visibility(const struct row_state *saved)
{
	if (saved->flags & ROW_STATE_HIDDEN)
		return ROW_PENDING;
	return saved->flags & ROW_STATE_OMITTED ? ROW_OMITTED : ROW_SHOWN;
}

static int restore_row(struct rows *rows, const struct row_state *saved, const int *columns,
                       size_t n_saved_columns)
{
	bool gone = saved->flags & ROW_STATE_GONE;
	struct row *row;

	if (saved->flags & ROW_STATE_REMAINDER)
		return rows->remainder ? restore_tallies(rows, rows->remainder, saved, columns,
		                                         n_saved_columns)
		                       : 0;
	if (saved->absence >= REASON_COUNT || (!gone && rows_find(rows, saved->key, saved->id)))
		return -EBADMSG;
	row = rows_add(rows, saved->key, gone);
	if (!row || restore_texts(rows, row, saved) < 0)
		return -ENOMEM;
	row->id = saved->id;
	row->serial = saved->serial;
	row->cut_short = saved->flags & ROW_STATE_CUT_SHORT;
	row->absence = (enum reason)saved->absence;
	if (restore_tallies(rows, row, saved, columns, n_saved_columns) < 0)
		return -ENOMEM;
	rows_resume(rows, row, saved_visibility(saved));
	return 0;
}

int rows_restore(struct rows *rows, const struct engine_state *saved, const int *columns)
{
	int r = 0;

	rows->n_omitted_gone = saved->n_omitted_gone;
	rows->incomplete = saved->flags & ENGINE_ROWS_INCOMPLETE;
	for (size_t i = 0; r == 0 && i < saved->n_rows; i++)
		r = restore_row(rows, &saved->rows[i], columns, saved->counters.n_columns);
	return r;
}
