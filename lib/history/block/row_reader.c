#include "history/block/row_reader.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "history/block/layout.h"

struct subtotal_reader {
	/* With its last total. */
	struct subtotal subtotal;
	size_t birth;
	struct table_reader table;
};

struct subtotal_list {
	struct subtotal_reader *entries;
	size_t count;
};

struct breakdown_reader {
	struct subtotal_list parts, buckets;
	/* Those that changed in the last line. */
	struct breakdown lent;
};

struct value_reader {
	uint64_t total;
	/* NULL if the layout has no breakdowns. */
	struct breakdown_reader *breakdown;
};

static int open_subtotals(struct subtotal_list *list, struct subtotal **ret_room, bool named,
                          size_t n_lines, struct row_source *source)
{
	struct snapshot *heads = &source->streams[STREAM_HEADS];

	list->count = block_get_at_most(heads, MIN(heads->size, BLOCK_COLUMN_LIMIT));
	source->load.columns += list->count * BLOCK_SUBTOTAL_MEMORY;
	if (!block_load_is_allowed(source->load))
		return -EBADMSG;
	list->entries = arena_new(&source->arena, list->count, sizeof(*list->entries));
	*ret_room = arena_new(&source->arena, list->count, sizeof(**ret_room));
	if (source->arena.failed)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++) {
		struct subtotal_reader *entry = &list->entries[i];
		struct subtotal *subtotal = &entry->subtotal;
		int r;

		if (named)
			subtotal->name = (char *)block_get_text(heads);
		else
			subtotal->bound = snapshot_get_varint(heads);
		/* Others search them by halves. */
		if (i > 0 && (named ? strcmp(entry[-1].subtotal.name, subtotal->name) >= 0
		                    : entry[-1].subtotal.bound >= subtotal->bound))
			return -EBADMSG;
		entry->birth = block_get_at_most(heads, n_lines - 1);
		subtotal->total = snapshot_get_varint(heads);
		source->load.cells +=
		        (n_lines - entry->birth) *
		        block_subtotal_cells(&source->load, named ? subtotal->name : NULL);
		r = table_reader_open(&entry->table, source->streams, SUBTOTAL_COLUMNS,
		                      n_lines - entry->birth, &source->arena);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_breakdown(struct value_reader *value, size_t n_lines, struct row_source *source)
{
	struct breakdown_reader *reader = arena_new(&source->arena, 1, sizeof(*reader));
	int r;

	if (!reader)
		return -ENOMEM;
	value->breakdown = reader;
	r = open_subtotals(&reader->parts, &reader->lent.parts, true, n_lines, source);
	if (r < 0)
		return r;
	return open_subtotals(&reader->buckets, &reader->lent.buckets, false, n_lines, source);
}

/* Returns the size of its texts. */
static size_t get_identity(struct sample_row *row, struct snapshot *heads)
{
	size_t size_before;
	uint64_t mask;

	row->serial = snapshot_get_varint(heads);
	row->id = snapshot_get_varint(heads);
	mask = snapshot_get_varint(heads);
	size_before = heads->size;
	row->key = block_get_text(heads);
	row->name = mask & 1 ? block_get_text(heads) : NULL;
	for (size_t label = 0; (mask >>= 1) != 0; label++) {
		const char *text = mask & 1 ? block_get_text(heads) : NULL;

		if (label < LABEL_COUNT)
			row->labels[label] = text;
	}
	return size_before - heads->size;
}

int row_reader_open(struct row_reader *reader, struct row_source *source, size_t most_lines)
{
	const struct layout *layout = source->head->layout;
	struct snapshot *heads = &source->streams[STREAM_HEADS];
	struct row_summary *summary = &reader->summary;
	struct arena *arena = &source->arena;
	struct sample_row *row = &reader->row;
	int r;

	reader->n_lines = block_get_at_most(heads, most_lines);
	source->load.cells += reader->n_lines * block_row_cells(&source->load, source->head,
	                                                        get_identity(row, heads));
	if (heads->failed || reader->n_lines == 0)
		return -EBADMSG;
	reader->values = arena_new(arena, layout->n_events, sizeof(*reader->values));
	row->values = arena_new(arena, layout->n_events, sizeof(*row->values));
	row->metrics = arena_new(arena, layout->n_metrics, sizeof(*row->metrics));
	if (source->head->tier != TIER_TICKS) {
		summary->values = arena_new(arena, layout->n_events, sizeof(*summary->values));
		summary->metrics = arena_new(arena, layout->n_metrics, sizeof(*summary->metrics));
		row->summary = summary;
	}
	if (arena->failed)
		return -ENOMEM;
	for (size_t i = 0; i < layout->n_events; i++)
		reader->values[i].total = snapshot_get_varint(heads);
	r = table_reader_open(&reader->table, source->streams, block_row_columns(source->head),
	                      reader->n_lines, arena);
	for (size_t i = 0; r == 0 && layout->has_breakdowns && i < layout->n_events; i++)
		r = open_breakdown(&reader->values[i], reader->n_lines, source);
	return r;
}

static bool next_subtotals(struct subtotal_list *list, size_t line_number, struct subtotal *changed,
                           size_t *n_changed)
{
	*n_changed = 0;
	for (size_t i = 0; i < list->count; i++) {
		struct subtotal_reader *entry = &list->entries[i];
		struct subtotal *subtotal = &entry->subtotal;
		const uint64_t *line = entry->table.line;

		if (line_number < entry->birth)
			continue;
		if (!table_reader_next(&entry->table))
			return false;
		subtotal->delta = line[SUBTOTAL_DELTA];
		if (subtotal->delta == 0)
			continue;
		subtotal->total =
		        block_add_difference(block_next_total(subtotal->total, subtotal->delta),
		                             line[SUBTOTAL_SURPRISE]);
		changed[(*n_changed)++] = *subtotal;
	}
	return true;
}

/* For a keyed event it corrects the delta, too. */
static bool get_breakdown(struct value *value, struct breakdown_reader *reader, size_t line_number,
                          const uint64_t *line, bool keyed)
{
	struct breakdown *lent = &reader->lent;
	uint64_t parts_sum = 0;

	if (!next_subtotals(&reader->parts, line_number, lent->parts, &lent->n_parts) ||
	    !next_subtotals(&reader->buckets, line_number, lent->buckets, &lent->n_buckets))
		return false;
	lent->sampled = line[VALUE_FLAGS] & VALUE_PARTS_SAMPLED;
	lent->estimated = line[VALUE_FLAGS] & VALUE_PARTS_ESTIMATED;
	value->breakdown = lent->n_parts + lent->n_buckets > 0 ? lent : NULL;
	for (size_t i = 0; i < lent->n_parts; i++)
		parts_sum += lent->parts[i].delta;
	if (keyed)
		value->delta = block_add_difference(parts_sum, line[VALUE_DELTA]);
	return true;
}

static bool get_value(struct row_reader *reader, size_t index, const uint64_t *line,
                      const struct layout *layout)
{
	struct value_reader *state = &reader->values[index];
	struct value *value = &reader->row.values[index];
	uint32_t coverage = BITS_OF_FLOAT_ONE - (uint32_t)line[VALUE_UNCOVERED];
	uint64_t flags = line[VALUE_FLAGS];

	value->delta = line[VALUE_DELTA];
	value->reason = flags & VALUE_REASON_MASK;
	value->has_total = !(flags & VALUE_NO_TOTAL);
	value->estimated = flags & VALUE_ESTIMATED;
	value->incomplete = flags & VALUE_INCOMPLETE;
	memcpy(&value->coverage, &coverage, sizeof(coverage));
	if (state->breakdown && !get_breakdown(value, state->breakdown, reader->table.n_read - 1,
	                                       line, layout->events[index].keyed))
		return false;
	if (value->has_total)
		state->total = block_add_difference(block_next_total(state->total, value->delta),
		                                    line[VALUE_SURPRISE]);
	value->total = value->has_total ? state->total : 0;
	/* The floats from 0 to 1 are in the order of their bits. */
	return value->reason < REASON_COUNT && coverage <= BITS_OF_FLOAT_ONE;
}

static bool get_value_summary(struct row_reader *reader, size_t index, const uint64_t *line,
                              const struct row_context *context)
{
	struct value_summary *summary = &reader->summary.values[index];
	struct peak_tick tick = { 0 };

	if (line[VALUE_PEAK_TICK] > context->n_peak_ticks)
		return false;
	if (line[VALUE_PEAK_TICK] > 0)
		tick = context->peak_ticks[line[VALUE_PEAK_TICK] - 1];
	summary->wanted_usec = block_add_difference(index > 0 ? summary[-1].wanted_usec
	                                                      : context->sample->duration_usec,
	                                            line[VALUE_WANTED]);
	summary->counted_usec = block_add_difference(
	        reader->row.values[index].reason ? 0 : summary->wanted_usec, line[VALUE_COUNTED]);
	summary->late_delta = line[VALUE_LATE];
	summary->peak_delta = line[VALUE_PEAK];
	summary->peak_duration_usec = tick.duration_usec;
	summary->peak_time_usec = tick.time_usec;
	summary->peak_estimated = line[VALUE_FLAGS] & VALUE_PEAK_ESTIMATED;
	summary->largest_time_usec =
	        block_time_ago(line[VALUE_LARGEST_AGO], context->sample->time_usec);
	return true;
}

static bool get_metric_summary(struct metric_summary *summary, const uint64_t *line,
                               uint64_t time_usec)
{
	memcpy(&summary->peak, &line[METRIC_PEAK], sizeof(summary->peak));
	if (line[METRIC_FLAGS] & METRIC_NO_PEAK)
		summary->peak = NAN;
	summary->peak_time_usec = block_time_ago(line[METRIC_PEAK_AGO], time_usec);
	summary->peak_estimated = line[METRIC_FLAGS] & METRIC_PEAK_ESTIMATED;
	return !isinf(summary->peak);
}

bool row_reader_is_constant(const struct row_reader *reader, size_t n_events)
{
	const uint64_t *line = reader->table.line + ROW_TICK_COLUMNS;

	for (size_t i = 0; i < n_events; i++, line += VALUE_TICK_COLUMNS) {
		const struct breakdown_reader *breakdown = reader->values[i].breakdown;

		if (line[VALUE_DELTA] || line[VALUE_SURPRISE] ||
		    (breakdown && breakdown->parts.count + breakdown->buckets.count > 0))
			return false;
	}
	return reader->table.n_varying == 0;
}

bool row_reader_next(struct row_reader *reader, const struct row_context *context)
{
	const struct layout *layout = context->head->layout;
	uint64_t time_usec = context->sample->time_usec;
	const uint64_t *line = reader->table.line;
	bool summaries = reader->row.summary;

	if (!table_reader_next(&reader->table))
		return false;
	reader->row.gone = line[ROW_FLAGS] & ROW_IS_GONE;
	reader->row.cut_short = line[ROW_FLAGS] & ROW_IS_CUT_SHORT;
	if (summaries) {
		reader->summary.since_usec =
		        block_add_difference(context->since_usec, line[ROW_SINCE]);
		reader->summary.until_usec = block_add_difference(time_usec, line[ROW_UNTIL]);
	}
	line += summaries ? ROW_SUMMARY_COLUMNS : ROW_TICK_COLUMNS;
	for (size_t i = 0; i < layout->n_events; i++) {
		if (!get_value(reader, i, line, layout) ||
		    (summaries && !get_value_summary(reader, i, line, context)))
			return false;
		line += summaries ? VALUE_SUMMARY_COLUMNS : VALUE_TICK_COLUMNS;
	}
	for (size_t i = 0; summaries && i < layout->n_metrics; i++, line += METRIC_COLUMNS)
		if (!get_metric_summary(&reader->summary.metrics[i], line, time_usec))
			return false;
	return true;
}
