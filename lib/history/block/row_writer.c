#include "history/block/row_writer.h"

#include <errno.h>
#include <math.h>

#include "base/array.h"
#include "history/block/layout.h"

/* The key, the name and the labels. */
#define N_TEXTS (2 + LABEL_COUNT)

struct subtotal_writer {
	/* NULL for a bucket. */
	char *name;
	uint64_t bound;
	size_t birth;
	uint64_t first_total, total;
	struct table table;
};

struct subtotal_list {
	struct subtotal_writer *entries;
	size_t count, capacity;
};

struct value_writer {
	uint64_t first_total, total;
	/* Its VALUE_FLAGS in the last line. */
	uint64_t flags;
	struct subtotal_list parts, buckets;
};

struct row_writer {
	uint64_t serial, id;
	/* They lie behind the values. */
	const char *texts[N_TEXTS];
	size_t n_text_bytes;
	size_t n_lines;
	uint64_t line_cells;
	/* Idle lines of ticks are put into it only before another line, or at the end. */
	struct table table;
	/* It has a line that is not the same idle one as its first. */
	bool varies;
	size_t n_values;
	struct value_writer values[];
};

int peak_tick_compare(const void *a, const void *b)
{
	const struct peak_tick *one = a, *other = b;

	if (one->time_usec != other->time_usec)
		return one->time_usec < other->time_usec ? -1 : 1;
	return (one->duration_usec > other->duration_usec) -
	       (one->duration_usec < other->duration_usec);
}

static const char *text_of(const struct sample_row *row, size_t index)
{
	return index == 0 ? row->key : index == 1 ? row->name : row->labels[index - 2];
}

static uint64_t delta_of(const struct value *value)
{
	return value->reason ? 0 : value->delta;
}

struct row_writer *row_writer_new(const struct block_head *head, const struct sample_row *row)
{
	size_t n_values = head->layout->n_events, n_text_bytes = 0;
	struct row_writer *writer;
	char *end;

	for (size_t i = 0; i < N_TEXTS; i++)
		n_text_bytes += text_of(row, i) ? strlen(text_of(row, i)) + 1 : 0;
	writer = calloc(1, sizeof(*writer) + n_values * sizeof(*writer->values) + n_text_bytes);
	if (!writer)
		return NULL;
	writer->serial = row->serial;
	writer->id = row->id;
	writer->n_values = n_values;
	writer->n_text_bytes = n_text_bytes;
	end = (char *)(writer->values + n_values);
	for (size_t i = 0; i < N_TEXTS; i++)
		if (text_of(row, i))
			writer->texts[i] = TAKE(end, stpcpy(end, text_of(row, i)) + 1);
	for (size_t i = 0; i < n_values; i++)
		if (row->values[i].has_total)
			writer->values[i].first_total = writer->values[i].total =
			        block_next_total(row->values[i].total, -delta_of(&row->values[i]));
	return writer;
}

static void subtotal_list_clear(struct subtotal_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->entries[i].name);
		table_clear(&list->entries[i].table);
	}
	free(list->entries);
}

void row_writer_free(struct row_writer *writer)
{
	if (!writer)
		return;
	for (size_t i = 0; i < writer->n_values; i++) {
		subtotal_list_clear(&writer->values[i].parts);
		subtotal_list_clear(&writer->values[i].buckets);
	}
	table_clear(&writer->table);
	free(writer);
}

bool row_writer_matches(const struct row_writer *writer, const struct sample_row *row)
{
	for (size_t i = 0; i < N_TEXTS; i++) {
		const char *ours = writer->texts[i], *theirs = text_of(row, i);

		if (ours && theirs ? strcmp(ours, theirs) != 0 : ours != theirs)
			return false;
	}
	return writer->serial == row->serial && writer->id == row->id;
}

static int compare_subtotal(const struct subtotal_writer *ours, const struct subtotal *theirs)
{
	if (ours->name)
		return strcmp(ours->name, theirs->name);
	return (ours->bound > theirs->bound) - (ours->bound < theirs->bound);
}

static int insert_subtotal(struct subtotal_list *list, size_t index, const struct subtotal *from,
                           bool named, size_t birth)
{
	uint64_t total = block_next_total(from->total, -from->delta);
	char *name = NULL;

	if (ARRAY_RESERVE(list->entries, list->capacity, list->count + 1) < 0 ||
	    (named && !(name = strdup(from->name))))
		return -ENOMEM;
	memmove(list->entries + index + 1, list->entries + index,
	        (list->count++ - index) * sizeof(*list->entries));
	list->entries[index] =
	        (struct subtotal_writer){ name, named ? 0 : from->bound, birth, total, total };
	return 0;
}

/* `number` is that of the row's line. */
static void add_subtotal_line(struct subtotal_writer *writer, const struct subtotal *from,
                              size_t number)
{
	const uint64_t line[SUBTOTAL_COLUMNS] = {
		[SUBTOTAL_DELTA] = from->delta,
		[SUBTOTAL_SURPRISE] =
		        block_difference(from->total, block_next_total(writer->total, from->delta)),
	};

	writer->total = from->total;
	table_add_zeros(&writer->table, number - writer->birth, SUBTOTAL_COLUMNS);
	table_add_line(&writer->table, line, SUBTOTAL_COLUMNS);
}

/* Both lists are in order, so it walks them side by side. Returns how many changed. */
static int add_subtotals(struct row_writer *writer, struct subtotal_list *list,
                         const struct subtotal *from, size_t count, bool named,
                         struct block_load *load)
{
	int n_changed = 0;

	for (size_t i = 0, next = 0; i < count; i++) {
		if (from[i].delta == 0)
			continue;
		while (next < list->count && compare_subtotal(&list->entries[next], &from[i]) < 0)
			next++;
		if (next == list->count || compare_subtotal(&list->entries[next], &from[i]) > 0) {
			if (insert_subtotal(list, next, &from[i], named, writer->n_lines) < 0)
				return -ENOMEM;
			writer->line_cells += block_subtotal_cells(load, list->entries[next].name);
			load->columns += BLOCK_SUBTOTAL_MEMORY;
			load->text_bytes += named ? strlen(from[i].name) + 1 : 0;
		}
		add_subtotal_line(&list->entries[next++], &from[i], writer->n_lines);
		n_changed++;
	}
	return n_changed;
}

/* Returns 1 if any subtotal changed. */
static int add_breakdowns(struct row_writer *writer, const struct sample_row *row,
                          struct block_load *load)
{
	bool changed = false;

	for (size_t i = 0; i < writer->n_values; i++) {
		const struct breakdown *from = row->values[i].breakdown;
		int n_parts, n_buckets;

		if (!from)
			continue;
		n_parts = add_subtotals(writer, &writer->values[i].parts, from->parts,
		                        from->n_parts, true, load);
		n_buckets = add_subtotals(writer, &writer->values[i].buckets, from->buckets,
		                          from->n_buckets, false, load);
		if (n_parts < 0 || n_buckets < 0)
			return -ENOMEM;
		changed |= n_parts + n_buckets > 0;
	}
	return changed;
}

static void fill_value(uint64_t *line, struct value_writer *writer, const struct value *value,
                       bool keyed)
{
	const struct breakdown *breakdown = value->breakdown;
	uint64_t delta = delta_of(value), parts_sum = 0;
	uint32_t coverage;

	for (size_t i = 0; keyed && breakdown && i < breakdown->n_parts; i++)
		parts_sum += breakdown->parts[i].delta;
	memcpy(&coverage, &value->coverage, sizeof(coverage));
	line[VALUE_FLAGS] = value->reason | (value->has_total ? 0 : VALUE_NO_TOTAL) |
	                    (value->estimated ? VALUE_ESTIMATED : 0) |
	                    (value->incomplete ? VALUE_INCOMPLETE : 0) |
	                    (breakdown && breakdown->sampled ? VALUE_PARTS_SAMPLED : 0) |
	                    (breakdown && breakdown->estimated ? VALUE_PARTS_ESTIMATED : 0);
	line[VALUE_UNCOVERED] = value->reason ? 0 : BITS_OF_FLOAT_ONE - coverage;
	line[VALUE_DELTA] = keyed ? block_difference(delta, parts_sum) : delta;
	line[VALUE_SURPRISE] = 0;
	if (value->has_total)
		line[VALUE_SURPRISE] = block_difference(
		        value->total, block_next_total(TAKE(writer->total, value->total), delta));
}

static void fill_value_summary(uint64_t *line, const struct row_context *context,
                               const struct sample_row *row, size_t index)
{
	const struct value_summary *summary = &row->summary->values[index];
	struct peak_tick tick = { summary->peak_time_usec, summary->peak_duration_usec };
	const struct peak_tick *found = NULL;

	if (tick.time_usec || tick.duration_usec)
		found = bsearch(&tick, context->peak_ticks, context->n_peak_ticks, sizeof(tick),
		                peak_tick_compare);
	line[VALUE_FLAGS] |= summary->peak_estimated ? VALUE_PEAK_ESTIMATED : 0;
	line[VALUE_WANTED] =
	        block_difference(summary->wanted_usec, index > 0 ? summary[-1].wanted_usec
	                                                         : context->sample->duration_usec);
	line[VALUE_COUNTED] = block_difference(
	        summary->counted_usec, row->values[index].reason ? 0 : summary->wanted_usec);
	line[VALUE_LATE] = summary->late_delta;
	line[VALUE_PEAK] = summary->peak_delta;
	line[VALUE_PEAK_TICK] = found ? (uint64_t)(found - context->peak_ticks) + 1 : 0;
	line[VALUE_LARGEST_AGO] =
	        block_time_ago(summary->largest_time_usec, context->sample->time_usec);
}

static void fill_metric_summary(uint64_t *line, const struct metric_summary *summary,
                                uint64_t time_usec)
{
	line[METRIC_FLAGS] = (isnan(summary->peak) ? METRIC_NO_PEAK : 0) |
	                     (summary->peak_estimated ? METRIC_PEAK_ESTIMATED : 0);
	line[METRIC_PEAK] = 0;
	if (!isnan(summary->peak))
		memcpy(&line[METRIC_PEAK], &summary->peak, sizeof(summary->peak));
	line[METRIC_PEAK_AGO] = block_time_ago(summary->peak_time_usec, time_usec);
}

struct line_cells row_writer_line_cells(const struct row_writer *writer)
{
	return (struct line_cells){ writer->line_cells, writer->varies ? writer->line_cells : 0 };
}

void row_writer_rest(struct row_writer *writer, size_t n_lines)
{
	writer->n_lines = n_lines;
}

static size_t tick_columns(const struct row_writer *writer)
{
	return ROW_TICK_COLUMNS + writer->n_values * VALUE_TICK_COLUMNS;
}

/* An idle line has nothing but the flags of the values, as they were in the line before. */
static void fill_idle_line(const struct row_writer *writer, uint64_t *line)
{
	memset(line, 0, tick_columns(writer) * sizeof(*line));
	for (size_t i = 0; i < writer->n_values; i++)
		line[ROW_TICK_COLUMNS + i * VALUE_TICK_COLUMNS + VALUE_FLAGS] =
		        writer->values[i].flags;
}

static bool is_idle_line(const struct row_writer *writer, const uint64_t *line)
{
	uint64_t idle[tick_columns(writer)];

	fill_idle_line(writer, idle);
	return memcmp(idle, line, sizeof(idle)) == 0;
}

static void add_idle_lines(struct row_writer *writer)
{
	uint64_t line[tick_columns(writer)];

	fill_idle_line(writer, line);
	while (writer->table.n_lines < writer->n_lines)
		table_add_line(&writer->table, line, tick_columns(writer));
}

/* Returns whether it is an idle line. */
static bool add_tick_line(struct row_writer *writer, const uint64_t *line)
{
	if (writer->n_lines > 0 && is_idle_line(writer, line))
		return true;
	add_idle_lines(writer);
	table_add_line(&writer->table, line, tick_columns(writer));
	for (size_t i = 0; i < writer->n_values; i++)
		writer->values[i].flags =
		        line[ROW_TICK_COLUMNS + i * VALUE_TICK_COLUMNS + VALUE_FLAGS];
	return writer->n_lines == 0 && is_idle_line(writer, line);
}

int row_writer_add(struct row_writer *writer, const struct row_context *context,
                   const struct sample_row *row, struct block_load *load)
{
	const struct layout *layout = context->head->layout;
	bool summaries = context->head->tier != TIER_TICKS;
	uint64_t line[block_row_columns(context->head)], *next = line;
	int changed;

	memset(line, 0, sizeof(line));
	if (summaries && !row->summary)
		return -EINVAL;
	changed = layout->has_breakdowns ? add_breakdowns(writer, row, load) : 0;
	if (changed < 0)
		return changed;
	line[ROW_FLAGS] = (row->gone ? ROW_IS_GONE : 0) | (row->cut_short ? ROW_IS_CUT_SHORT : 0);
	if (summaries) {
		line[ROW_SINCE] = block_difference(row->summary->since_usec, context->since_usec);
		line[ROW_UNTIL] =
		        block_difference(row->summary->until_usec, context->sample->time_usec);
	}
	next += summaries ? ROW_SUMMARY_COLUMNS : ROW_TICK_COLUMNS;
	for (size_t i = 0; i < writer->n_values; i++) {
		fill_value(next, &writer->values[i], &row->values[i], layout->events[i].keyed);
		if (summaries)
			fill_value_summary(next, context, row, i);
		next += summaries ? VALUE_SUMMARY_COLUMNS : VALUE_TICK_COLUMNS;
	}
	for (size_t i = 0; summaries && i < layout->n_metrics; i++, next += METRIC_COLUMNS)
		fill_metric_summary(next, &row->summary->metrics[i], context->sample->time_usec);
	if (summaries)
		table_add_line(&writer->table, line, (size_t)(next - line));
	changed |= summaries || !add_tick_line(writer, line);
	if (writer->n_lines == 0) {
		writer->line_cells += block_row_cells(load, context->head, writer->n_text_bytes);
		load->columns += block_row_memory(context->head);
		load->text_bytes += writer->n_text_bytes;
	}
	if (changed && !TAKE(writer->varies, true))
		load->varying_cells += writer->n_lines * writer->line_cells;
	load->varying_cells += writer->varies ? writer->line_cells : 0;
	load->cells += writer->line_cells;
	writer->n_lines++;
	return 0;
}

static void write_subtotals(const struct subtotal_list *list, size_t n_lines,
                            struct table_output *output)
{
	struct buffer *heads = &output->streams[STREAM_HEADS];

	snapshot_put_varint(heads, list->count);
	for (size_t i = 0; i < list->count; i++) {
		const struct subtotal_writer *subtotal = &list->entries[i];

		if (subtotal->name)
			block_put_text(heads, subtotal->name);
		else
			snapshot_put_varint(heads, subtotal->bound);
		snapshot_put_varint(heads, subtotal->birth);
		snapshot_put_varint(heads, subtotal->first_total);
		table_write(&subtotal->table, SUBTOTAL_COLUMNS, n_lines - subtotal->birth, output);
	}
}

void row_writer_write(struct row_writer *writer, const struct block_head *head,
                      struct table_output *output)
{
	struct buffer *heads = &output->streams[STREAM_HEADS];
	uint64_t mask = 0;

	for (size_t i = 1; i < N_TEXTS; i++)
		mask |= (uint64_t)(writer->texts[i] != NULL) << (i - 1);
	snapshot_put_varint(heads, writer->n_lines);
	snapshot_put_varint(heads, writer->serial);
	snapshot_put_varint(heads, writer->id);
	snapshot_put_varint(heads, mask);
	buffer_add(heads, writer->texts[0], writer->n_text_bytes);
	for (size_t i = 0; i < writer->n_values; i++)
		snapshot_put_varint(heads, writer->values[i].first_total);
	if (writer->varies && head->tier == TIER_TICKS)
		add_idle_lines(writer);
	/* Constant columns are written the same for any number of lines. */
	table_write(&writer->table, block_row_columns(head), writer->table.n_lines, output);
	for (size_t i = 0; head->layout->has_breakdowns && i < writer->n_values; i++) {
		write_subtotals(&writer->values[i].parts, writer->n_lines, output);
		write_subtotals(&writer->values[i].buckets, writer->n_lines, output);
	}
}
