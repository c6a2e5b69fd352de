#include "prometheus/series.h"

#include <math.h>

#include "prometheus/exposition.h"

/* Is saved in the same word as the inherited count, which has 63 bits. */
#define SAVED_ESTIMATE (TOTAL_MASK + 1)

static void set_ended(struct series *series, struct series_row *row, uint64_t usec)
{
	if (row->ended_usec) {
		DL_DELETE(series->ended, row);
		series->n_ended--;
	}
	row->ended_usec = usec;
	if (usec) {
		DL_APPEND(series->ended, row);
		series->n_ended++;
	}
}

/* They are cells of series->layout. */
static void free_cells(struct series *series, struct series_cell *cells)
{
	for (size_t i = 0; cells && i < series->layout->n_events; i++)
		series_breakdown_free(cells[i].breakdown, &series->part_names);
	free(cells);
}

static void remove_row(struct series *series, struct series_row *row)
{
	set_ended(series, row, 0);
	HASH_DELETE(hh, series->rows, row);
	free_cells(series, row->cells);
	free(row);
}

void series_clear(struct series *series)
{
	struct series_row *row, *next;

	HASH_ITER (hh, series->rows, row, next)
		remove_row(series, row);
	layout_unref(TAKE_PTR(series->layout));
	buffer_clear(&series->part_names.scratch);
	buffer_clear(&series->scratch);
}

/* Empty cells, with room for the metrics behind them. */
static struct series_cell *cells_new(const struct layout *layout)
{
	return calloc(1, layout->n_events * sizeof(struct series_cell) +
	                         (layout->n_metrics + 1) * sizeof(double));
}

/* The caller frees any earlier ones. */
static void give_cells(struct series_row *row, const struct layout *layout,
                       struct series_cell *cells)
{
	row->cells = cells;
	row->metrics = (double *)(cells + layout->n_events);
}

static int find_event(const struct layout *layout, const char *name)
{
	for (size_t i = 0; i < layout->n_events; i++)
		if (strcmp(layout->events[i].name, name) == 0)
			return (int)i;
	return -ENOENT;
}

static bool have_same_breakdown(const struct layout_event *a, const struct layout_event *b)
{
	return a->keyed == b->keyed && a->histogram == b->histogram;
}

static void move_cells(struct series *series, struct series_row *row, struct series_cell *old,
                       const struct layout *layout, const int *sources)
{
	for (size_t i = 0; i < layout->n_events; i++) {
		if (sources[i] < 0)
			continue;
		row->cells[i] = old[sources[i]];
		if (have_same_breakdown(&layout->events[i], &series->layout->events[sources[i]]))
			old[sources[i]].breakdown = NULL;
		else
			row->cells[i].breakdown = NULL;
	}
	free_cells(series, old);
}

/* After a reload, events that keep their names keep their peaks, and ended rows their totals. */
static int carry_over(struct series *series, const struct layout *layout)
{
	AUTO_FREE int *sources = calloc(layout->n_events + 1, sizeof(*sources));
	AUTO_FREE struct series_cell **fresh =
	        calloc(HASH_COUNT(series->rows) + 1, sizeof(struct series_cell *));
	size_t n_fresh = 0;

	if (!sources || !fresh)
		return -ENOMEM;
	/* All or none, since the cells of a row can be freed only by the layout that they have. */
	for (; n_fresh < HASH_COUNT(series->rows); n_fresh++) {
		fresh[n_fresh] = cells_new(layout);
		if (fresh[n_fresh])
			continue;
		while (n_fresh > 0)
			free(fresh[--n_fresh]);
		return -ENOMEM;
	}
	for (size_t i = 0; i < layout->n_events; i++)
		sources[i] = find_event(series->layout, layout->events[i].name);
	for (struct series_row *row = series->rows; row && n_fresh > 0; row = row->hh.next) {
		struct series_cell *old = row->cells;

		give_cells(row, layout, fresh[--n_fresh]);
		move_cells(series, row, old, layout, sources);
	}
	return 0;
}

static bool has_inherited(const struct series_row *row, const struct layout *layout)
{
	for (size_t i = 0; i < layout->n_events; i++)
		if (row->cells[i].inherited > 0 || row->cells[i].inherited_estimate ||
		    (row->cells[i].breakdown && row->cells[i].breakdown->has_inherited))
			return true;
	return false;
}

static void change_layout(struct series *series, struct layout *layout)
{
	const struct layout *old = series->layout;

	for (const struct series_row *row = series->rows; row; row = row->hh.next)
		series->unsaved |= has_inherited(row, old);
	if (!old || old->by != layout->by || strcmp(old->epoch, layout->epoch) != 0 ||
	    carry_over(series, layout) < 0)
		series_clear(series);
	layout_unref(TAKE(series->layout, layout_ref(layout)));
}

static struct series_row *find_or_add_row(struct series *series, const char *key)
{
	struct buffer *quoted = &series->scratch;
	size_t size = strlen(key) + 1;
	struct series_cell *cells;
	struct series_row *row;

	buffer_reset(quoted);
	exposition_quote(quoted, key);
	if (!buffer_string(quoted))
		return NULL;
	HASH_FIND(hh, series->rows, quoted->data, quoted->size, row);
	if (row)
		return row;
	row = calloc(1, sizeof(*row) + size + quoted->size + 1);
	if (!row)
		return NULL;
	row->quoted_key = memcpy(mempcpy(row->key, key, size), quoted->data, quoted->size);
	cells = cells_new(series->layout);
	if (cells) {
		give_cells(row, series->layout, cells);
		HASH_ADD_KEYPTR(hh, series->rows, row->quoted_key, quoted->size, row);
	}
	if (HASH_ADDED(row))
		return row;
	free(row->cells);
	free(row);
	return NULL;
}

/* A series must go on rising, or else start again from 0: Prometheus understands nothing else. */
static uint64_t inheritance(const struct series_row *row, const struct series_cell *cell,
                            uint64_t serial, uint64_t total)
{
	if (serial == row->serial)
		return total < cell->value.total ? 0 : cell->inherited;
	/* Rows come in the order of their making, so of two with one key the first has ended. */
	return row->ended_usec && row->seq > 0 ? series_total(cell) : 0;
}

/* The mark goes wherever inheritance() takes the counts. */
static bool inherits_estimate(const struct series_row *row, const struct series_cell *cell,
                              uint64_t serial, uint64_t total)
{
	if (serial == row->serial)
		return total >= cell->value.total && cell->inherited_estimate;
	return row->ended_usec && row->seq > 0 &&
	       (cell->inherited_estimate || cell->value.estimated);
}

static bool has_breakdown(const struct layout_event *event)
{
	return event->keyed || event->histogram;
}

/* It goes on, is inherited or starts again as inheritance() has it for the total. */
static int record_breakdown(struct series *series, struct series_row *row, size_t event,
                            const struct sample_row *from, uint64_t total)
{
	struct series_cell *cell = &row->cells[event];
	struct part_names *names = &series->part_names;
	bool same_row = from->serial == row->serial, had_inherited;
	int r;

	cell->breakdown =
	        cell->breakdown ?: series_breakdown_new(series->layout->events[event].histogram);
	if (!cell->breakdown)
		return -ENOMEM;
	had_inherited = cell->breakdown->has_inherited;
	if (!same_row && row->ended_usec && row->seq > 0)
		series_breakdown_hand_over(cell->breakdown, names);
	else if (!same_row || total < cell->value.total)
		series_breakdown_reset(cell->breakdown, names);
	r = series_breakdown_update(cell->breakdown, names, from->values[event].breakdown);
	series->unsaved |=
	        had_inherited != cell->breakdown->has_inherited || (had_inherited && !same_row);
	return r;
}

static int record_row(struct series *series, struct series_row *row, const struct sample *sample,
                      const struct sample_row *from, uint64_t now_usec)
{
	const struct layout *layout = sample->layout;
	float per_second = sample->duration_usec ? 1e6F / (float)sample->duration_usec : NAN;
	uint32_t second = (uint32_t)(now_usec / USEC_PER_SEC);
	int r = 0;

	for (size_t i = 0; i < layout->n_events; i++) {
		const struct value *value = &from->values[i];
		struct series_cell *cell = &row->cells[i];
		uint64_t total = value->has_total ? value->total : 0;
		uint64_t inherited = inheritance(row, cell, from->serial, total);
		bool estimate = inherits_estimate(row, cell, from->serial, total);

		if (has_breakdown(&layout->events[i]))
			r = record_breakdown(series, row, i, from, total) ?: r;
		series->unsaved |= inherited != cell->inherited ||
		                   estimate != cell->inherited_estimate ||
		                   ((inherited > 0 || estimate) && from->serial != row->serial);
		cell->inherited = inherited;
		cell->inherited_estimate = estimate;
		if (value->incomplete)
			cell->incomplete_until = second + PEAK_SECONDS + 1;
		cell->value = *value;
		cell->value.total = total;
		cell->value.breakdown = NULL;
		peak_add(&cell->peak, second,
		         value->reason ? NAN : (float)value->delta * per_second);
	}
	row->serial = from->serial;
	row->seq = sample->seq;
	for (size_t i = 0; i < layout->n_metrics; i++)
		row->metrics[i] = from->metrics[i];
	if (from->name)
		*stpncpy(row->name, from->name, sizeof(row->name) - 1) = '\0';
	set_ended(series, row, from->gone ? now_usec : 0);
	return r;
}

int series_record(struct series *series, const struct sample *sample, uint64_t now_usec)
{
	struct series_row *row;
	size_t n_living = 0;
	int r = 0;

	if (series->layout != sample->layout)
		change_layout(series, sample->layout);
	series->has_targets = sample->has_targets;
	series->targets = sample->targets;
	if (sample->incomplete)
		series->incomplete_until_usec = now_usec + (PEAK_SECONDS + 1) * USEC_PER_SEC;
	series->incomplete = now_usec < series->incomplete_until_usec;
	row = series->rows;
	for (size_t i = 0; i < sample->n_rows; i++) {
		const struct sample_row *from = &sample->rows[i];
		bool counted;

		/* Rows keep their order, so the next is nearly always the one. */
		if (!row || strcmp(row->key, from->key) != 0)
			row = find_or_add_row(series, from->key);
		if (!row) {
			r = -ENOMEM;
			continue;
		}
		counted = row->seq == sample->seq && !row->ended_usec;
		r = record_row(series, row, sample, from, now_usec) ?: r;
		n_living += !counted && !row->ended_usec;
		row = row->hh.next;
	}
	/* A row can also leave without a word, when a reload changes the target or max-rows. */
	if (n_living + series->n_ended < HASH_COUNT(series->rows))
		for (row = series->rows; row; row = row->hh.next)
			if (row->seq != sample->seq && !row->ended_usec)
				set_ended(series, row, now_usec);
	return r;
}

void series_expire(struct series *series, uint64_t now_usec, uint64_t scraped_usec)
{
	while (series->rows && series->ended) {
		uint64_t ended_usec = series->ended->ended_usec;
		bool scraped = scraped_usec > ended_usec;

		if (series->n_ended <= SERIES_ENDED_LIMIT &&
		    now_usec - ended_usec < (scraped ? SERIES_LINGER_USEC : SERIES_UNSCRAPED_USEC))
			return;
		series->unscraped_rows += !scraped;
		remove_row(series, series->ended);
	}
}

static void save_cell(const struct series_cell *cell, const struct layout_event *event,
                      struct buffer *out)
{
	snapshot_put(out, cell->inherited | (cell->inherited_estimate ? SAVED_ESTIMATE : 0));
	if (!has_breakdown(event))
		return;
	snapshot_put(out, cell->breakdown != NULL);
	if (cell->breakdown)
		series_breakdown_save(cell->breakdown, out);
}

static int load_cell(struct series *series, struct series_cell *cell,
                     const struct layout_event *event, struct snapshot *in)
{
	uint64_t word = snapshot_get(in);

	cell->inherited = word & TOTAL_MASK;
	cell->inherited_estimate = word & SAVED_ESTIMATE;
	if (!has_breakdown(event) || !snapshot_get(in))
		return 0;
	cell->breakdown = cell->breakdown ?: series_breakdown_new(event->histogram);
	return cell->breakdown ? series_breakdown_load(cell->breakdown, &series->part_names, in)
	                       : -ENOMEM;
}

void series_save(const struct series *series, struct buffer *out)
{
	bool begun = false;

	for (const struct series_row *row = series->rows; row; row = row->hh.next) {
		if (!has_inherited(row, series->layout))
			continue;
		if (!TAKE(begun, true))
			layout_save(series->layout, out);
		snapshot_put_string(out, row->key);
		snapshot_put(out, row->serial);
		for (size_t i = 0; i < series->layout->n_events; i++)
			save_cell(&row->cells[i], &series->layout->events[i], out);
	}
	if (begun)
		snapshot_put_string(out, NULL);
}

int series_load(struct series *series, struct snapshot *in)
{
	int r = layout_load(in, &series->layout);
	const char *key;

	if (r < 0)
		return r;
	while ((key = snapshot_get_string(in))) {
		struct series_row *row = find_or_add_row(series, key);

		if (!row)
			return -ENOMEM;
		row->serial = snapshot_get(in);
		for (size_t i = 0; i < series->layout->n_events; i++)
			if (load_cell(series, &row->cells[i], &series->layout->events[i], in) < 0)
				return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}
