#include "series/series_state.h"

#include <errno.h>

/* The numbers are part of the format. */
enum {
	CELL_HAS_TOTAL = 1,
	CELL_ESTIMATED = 2,
	CELL_INHERITED_ESTIMATE = 4,
	CELL_HAS_BREAKDOWN = 8,
};

enum {
	ROW_HAS_VALUES = 1,
	ROW_SCRAPED = 2,
	ROW_CUT_OFF = 4,
};

static void save_cell(const struct series_cell *cell, bool ended, struct buffer *out)
{
	snapshot_put_varint(out, (cell->value.has_total ? CELL_HAS_TOTAL : 0) |
	                                 (cell->value.estimated ? CELL_ESTIMATED : 0) |
	                                 (cell->inherited_estimate ? CELL_INHERITED_ESTIMATE : 0) |
	                                 (cell->breakdown ? CELL_HAS_BREAKDOWN : 0));
	snapshot_put_varint(out, cell->value.total);
	snapshot_put_varint(out, cell->inherited);
	snapshot_put_varint(out, cell->new_since_usec);
	if (cell->breakdown)
		series_breakdown_save(cell->breakdown, ended, out);
}

static int load_cell(struct series_row *row, struct series_cell *cell,
                     const struct layout_event *event, struct part_names *names,
                     struct snapshot *in)
{
	uint64_t flags = snapshot_get_varint(in);
	int r;

	series_breakdown_free(cell->breakdown, names);
	*cell = (struct series_cell){ .value.has_total = flags & CELL_HAS_TOTAL,
		                      .value.estimated = flags & CELL_ESTIMATED,
		                      .inherited_estimate = flags & CELL_INHERITED_ESTIMATE };
	cell->value.total = snapshot_get_varint(in);
	cell->inherited = snapshot_get_varint(in);
	cell->new_since_usec = snapshot_get_varint(in);
	row->has_new |= cell->new_since_usec != 0;
	if (!(flags & CELL_HAS_BREAKDOWN))
		return 0;
	cell->breakdown = series_breakdown_new(event->histogram);
	if (!cell->breakdown)
		return -ENOMEM;
	r = series_breakdown_load(cell->breakdown, names, in);
	row->has_new |= cell->breakdown->has_new;
	return r;
}

static void save_row(const struct series_row *row, const struct layout *layout, struct buffer *out)
{
	bool ended = row->ended_usec != 0;

	snapshot_put_string(out, row->key);
	snapshot_put_varint(out, row->serial);
	snapshot_put_varint(out, row->ended_usec);
	snapshot_put_varint(out, (ended && row->has_values ? ROW_HAS_VALUES : 0) |
	                                 (row->scraped ? ROW_SCRAPED : 0) |
	                                 (row->cut_off ? ROW_CUT_OFF : 0));
	snapshot_put_string(out, row->name);
	for (size_t i = 0; i < LABEL_COUNT; i++) {
		if (!row->labels[i])
			continue;
		snapshot_put_varint(out, i + 1);
		buffer_add(out, row->labels[i], strlen(row->labels[i]) + 1);
	}
	snapshot_put_varint(out, 0);
	for (size_t i = 0; i < layout->n_events; i++)
		save_cell(&row->cells[i], ended, out);
}

static int load_row(struct series *series, struct series_row *row, struct snapshot *in)
{
	const struct layout *layout = series->layout;
	uint64_t ended_usec, flags;
	int r;

	row->serial = snapshot_get_varint(in);
	ended_usec = snapshot_get_varint(in);
	flags = snapshot_get_varint(in);
	r = series_row_set_text(row, &row->name, snapshot_get_string(in));
	for (uint64_t label; r == 0 && (label = snapshot_get_varint(in));) {
		const char *text = snapshot_get_bare_string(in);

		if (label <= LABEL_COUNT)
			r = series_row_set_text(row, &row->labels[label - 1], text);
	}
	row->has_new = false;
	for (size_t i = 0; r == 0 && i < layout->n_events; i++)
		r = load_cell(row, &row->cells[i], &layout->events[i], &series->part_names, in);
	row->has_values = flags & ROW_HAS_VALUES;
	row->cut_off = flags & ROW_CUT_OFF;
	series_set_ended(series, row, ended_usec);
	row->scraped = flags & ROW_SCRAPED;
	return r;
}

static bool is_needed(const struct series_row *row, const struct layout *layout)
{
	return row->ended_usec || row->has_new || series_row_has_inherited(row, layout);
}

static void save_record(const struct series *series, bool changes_only, struct buffer *out)
{
	const struct layout *layout = series->layout;

	layout_save(layout, out);
	SNAPSHOT_PUT(out, series->seq, series->unscraped_rows, series->evicted_rows);
	if (changes_only) {
		buffer_add(out, series->removed.data, series->removed.size);
		out->failed |= series->removed.failed;
		for (const struct series_row *row = series->rows; row; row = row->hh.next)
			if (row->unsaved && !is_needed(row, layout))
				snapshot_put_string(out, row->key);
	}
	snapshot_put_string(out, NULL);
	for (const struct series_row *row = series->rows; row; row = row->hh.next)
		if ((row->unsaved || !changes_only) && is_needed(row, layout))
			save_row(row, layout, out);
	snapshot_put_string(out, NULL);
}

void series_save(const struct series *series, struct buffer *out)
{
	save_record(series, false, out);
}

void series_save_changes(const struct series *series, struct buffer *out)
{
	save_record(series, true, out);
}

int series_record_head_load(struct series_record_head *head, struct snapshot *in)
{
	int r = layout_load(in, &head->layout);

	head->seq = snapshot_get(in);
	return r ?: in->failed ? -EBADMSG : 0;
}

void series_record_head_clear(struct series_record_head *head)
{
	layout_unref(TAKE_PTR(head->layout));
}

int series_load(struct series *series, const struct series_record_head *head, struct snapshot *in)
{
	const char *key;

	if (!series->layout || !layout_equal(series->layout, head->layout))
		series_change_layout(series, head->layout);
	series->seq = head->seq;
	series->unscraped_rows = snapshot_get(in);
	series->evicted_rows = snapshot_get(in);
	while ((key = snapshot_get_string(in))) {
		struct series_row *row = series_get(series, key);

		if (!row)
			return -ENOMEM;
		series_remove(series, row);
	}
	while ((key = snapshot_get_string(in))) {
		struct series_row *row = series_get(series, key);

		if (!row || load_row(series, row, in) < 0)
			return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}

static int load_inherited_cell(struct series_cell *cell, const struct layout_event *event,
                               struct part_names *names, struct snapshot *in)
{
	uint64_t word = snapshot_get(in);

	cell->inherited = word & TOTAL_MASK;
	cell->inherited_estimate = word > TOTAL_MASK;
	if (!series_event_has_breakdown(event) || !snapshot_get(in))
		return 0;
	cell->breakdown = cell->breakdown ?: series_breakdown_new(event->histogram);
	return cell->breakdown ? series_breakdown_load_inherited(cell->breakdown, names, in)
	                       : -ENOMEM;
}

int series_load_inherited(struct series *series, struct layout *layout, struct snapshot *in)
{
	const char *key;

	series_change_layout(series, layout);
	while ((key = snapshot_get_string(in))) {
		struct series_row *row = series_get(series, key);

		if (!row)
			return -ENOMEM;
		row->serial = snapshot_get(in);
		for (size_t i = 0; i < layout->n_events; i++)
			if (load_inherited_cell(&row->cells[i], &layout->events[i],
			                        &series->part_names, in) < 0)
				return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}
