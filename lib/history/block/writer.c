#include <errno.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/hash.h"
#include "history/block/layout.h"
#include "history/block/row_writer.h"

/*
 * When a block is full. 100 busy rows of 5 events reach FULL_CELLS in about 500 ticks, by when
 * their names and totals are 2% of it. A far wider set may go on to WIDE_SAMPLES for the same
 * reason.
 */
#define FULL_SAMPLES 1024
#define FULL_CELLS (1 << 20)
#define WIDE_SAMPLES 16
#define WIDE_CELLS (1 << 23)

struct block_row {
	struct row_writer *writer;
	uint64_t serial;
	/* The sample that it began in, its place there, and its latest place. */
	size_t birth, first_index, index;
	struct block_row *prev, *next;
	UT_hash_handle hh;
};

struct row_list {
	struct block_row **rows;
	size_t count, capacity;
};

struct block_writer {
	struct block_head head;
	/* Without its rows. */
	struct sample last;
	uint64_t start_usec;
	struct block_load load;
	struct table samples, peak_ticks;
	size_t n_peak_ticks;
	/* All of them in the order of birth, and the newest of each serial. */
	struct block_row *rows, *by_serial;
	size_t n_rows;
	/* Those of the last sample, and of the one that is being added. */
	struct row_list old, new;
	/* What the rows of the last sample were charged for it. */
	struct line_cells line_cells;
	struct peak_tick *sample_peak_ticks;
	size_t sample_peak_ticks_capacity;
};

int block_writer_new(struct block_writer **ret)
{
	struct block_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return -ENOMEM;
	*ret = writer;
	return 0;
}

/* An empty writer keeps no memory, since it may wait long for its next block. */
static void empty(struct block_writer *writer)
{
	HASH_CLEAR(hh, writer->by_serial);
	while (writer->rows) {
		row_writer_free(writer->rows->writer);
		free(TAKE(writer->rows, writer->rows->next));
	}
	table_clear(&writer->samples);
	table_clear(&writer->peak_ticks);
	layout_unref(writer->head.layout);
	free(writer->old.rows);
	free(writer->new.rows);
	free(writer->sample_peak_ticks);
	*writer = (struct block_writer){ 0 };
}

void block_writer_free(struct block_writer *writer)
{
	if (writer)
		empty(writer);
	free(writer);
}

const struct block_head *block_writer_head(const struct block_writer *writer)
{
	return writer->head.range.n_samples > 0 ? &writer->head : NULL;
}

bool block_writer_accepts(const struct block_writer *writer, const struct sample *sample)
{
	return writer->head.range.n_samples == 0 || sample_follows(sample, &writer->last);
}

bool block_writer_is_full(const struct block_writer *writer)
{
	uint64_t n_samples = writer->head.range.n_samples;

	return n_samples >= FULL_SAMPLES ||
	       writer->load.varying_cells >= (n_samples < WIDE_SAMPLES ? WIDE_CELLS : FULL_CELLS) ||
	       writer->load.cells >= BLOCK_CELL_LIMIT / 4 ||
	       writer->load.columns >= BLOCK_COLUMN_LIMIT / 4 ||
	       writer->load.text_bytes >= BLOCK_UNPACKED_LIMIT / 8;
}

/* Fills in the context, and adds the ticks to their table. */
static int add_peak_ticks(struct block_writer *writer, struct row_context *context)
{
	const struct sample *sample = context->sample;
	size_t n_events = sample->layout->n_events, n_all = 0, n_distinct = 0;
	uint64_t last_usec = sample->time_usec - sample->duration_usec;
	struct peak_tick *ticks;

	if (ARRAY_RESERVE(writer->sample_peak_ticks, writer->sample_peak_ticks_capacity,
	                  sample_n_entries(sample) * n_events + 1) < 0)
		return -ENOMEM;
	ticks = writer->sample_peak_ticks;
	for (size_t r = 0; r < sample_n_entries(sample); r++) {
		const struct row_summary *row = sample->rows[r].summary;

		if (!row)
			return -EINVAL;
		if (r == 0 || row->since_usec < context->since_usec)
			context->since_usec = row->since_usec;
		for (const struct value_summary *v = row->values; v < row->values + n_events; v++)
			if (v->peak_time_usec || v->peak_duration_usec)
				ticks[n_all++] = (struct peak_tick){ v->peak_time_usec,
					                             v->peak_duration_usec };
	}
	qsort(ticks, n_all, sizeof(*ticks), peak_tick_compare);
	for (size_t i = 0; i < n_all; i++) {
		struct peak_tick tick = ticks[i];
		const uint64_t line[PEAK_TICK_COLUMNS] = {
			[PEAK_TICK_DURATION] = tick.duration_usec,
			[PEAK_TICK_GAP] =
			        block_difference(tick.time_usec - tick.duration_usec, last_usec),
		};

		if (n_distinct > 0 && peak_tick_compare(&tick, &ticks[n_distinct - 1]) == 0)
			continue;
		table_add_line(&writer->peak_ticks, line, PEAK_TICK_COLUMNS);
		ticks[n_distinct++] = tick;
		last_usec = tick.time_usec;
	}
	context->peak_ticks = ticks;
	context->n_peak_ticks = n_distinct;
	writer->n_peak_ticks += n_distinct;
	writer->load.cells += n_distinct * PEAK_TICK_COLUMNS;
	writer->load.varying_cells += n_distinct * PEAK_TICK_COLUMNS;
	return 0;
}

static void add_sample_line(struct block_writer *writer, const struct row_context *context)
{
	const struct sample *sample = context->sample;
	uint64_t start_usec = sample->time_usec - sample->duration_usec;
	const uint64_t line[SAMPLE_COLUMNS] = {
		[SAMPLE_FLAGS] = (sample->partial ? SAMPLE_PARTIAL : 0) |
		                 (sample->incomplete ? SAMPLE_INCOMPLETE : 0) |
		                 (sample->has_targets ? SAMPLE_HAS_TARGETS : 0) |
		                 (sample->has_remainder ? SAMPLE_HAS_REMAINDER : 0),
		[SAMPLE_MORE_TICKS] = sample->seq - sample->first_seq,
		[SAMPLE_DURATION] = sample->duration_usec,
		[SAMPLE_GAP] = block_difference(start_usec, writer->last.time_usec),
		[SAMPLE_OMITTED] = sample->omitted_rows,
		[SAMPLE_TARGETS] = sample->targets,
		[SAMPLE_SINCE] = block_difference(context->since_usec, start_usec),
		[SAMPLE_PEAK_TICKS] = context->n_peak_ticks,
	};

	table_add_line(&writer->samples, line, SAMPLE_COLUMNS);
}

/* The row that this one goes on from, among the old ones from `cursor` on; or NULL. */
static struct block_row *find_row(const struct block_writer *writer, const struct sample_row *row,
                                  size_t cursor)
{
	const struct row_list *old = &writer->old;
	struct block_row *found = cursor < old->count ? old->rows[cursor] : NULL;

	if (!found || found->serial != row->serial) {
		HASH_FIND(hh, writer->by_serial, &row->serial, sizeof(row->serial), found);
		if (!found || found->index < cursor || found->index >= old->count ||
		    old->rows[found->index] != found)
			return NULL;
	}
	return row_writer_matches(found->writer, row) ? found : NULL;
}

static struct block_row *start_row(struct block_writer *writer, const struct sample_row *from,
                                   size_t index)
{
	struct block_row *row = calloc(1, sizeof(*row)), *replaced;

	if (!row)
		return NULL;
	*row = (struct block_row){
		.writer = row_writer_new(&writer->head, from),
		.serial = from->serial,
		.birth = writer->head.range.n_samples,
		.first_index = index,
	};
	DL_APPEND(writer->rows, row);
	writer->n_rows++;
	HASH_REPLACE(hh, writer->by_serial, serial, sizeof(row->serial), row, replaced);
	return row->writer && HASH_ADDED(row) ? row : NULL;
}

/* Gives a row of the last sample the lines of those samples in which it was passed over. */
static void catch_up(const struct block_writer *writer, const struct block_row *row)
{
	row_writer_rest(row->writer, writer->head.range.n_samples - row->birth);
}

static void catch_up_all(const struct block_writer *writer)
{
	for (size_t i = 0; i < writer->old.count; i++)
		catch_up(writer, writer->old.rows[i]);
}

static int add_row(struct block_writer *writer, const struct row_context *context,
                   struct block_row *row)
{
	int r = row_writer_add(row->writer, context, &context->sample->rows[row->index],
	                       &writer->load);
	struct line_cells cells = row_writer_line_cells(row->writer);

	writer->line_cells.all += cells.all;
	writer->line_cells.varying += cells.varying;
	return r ?: block_load_is_allowed(writer->load) ? 0 : -E2BIG;
}

/* Whether it tells which rows have changed, and all are those of the last sample. */
static bool has_same_rows(const struct block_writer *writer, const struct sample *sample)
{
	if (!sample->changed || writer->head.range.n_samples == 0 ||
	    writer->old.count != sample_n_entries(sample))
		return false;
	for (size_t i = 0; i < sample->changed->count; i++) {
		size_t index = sample->changed->indexes[i];

		if (!row_writer_matches(writer->old.rows[index]->writer, &sample->rows[index]))
			return false;
	}
	return true;
}

static int add_changed_rows(struct block_writer *writer, const struct row_context *context)
{
	const struct sample_changes *changed = context->sample->changed;
	int r = 0;

	for (size_t i = 0; i < changed->count; i++) {
		const struct block_row *row = writer->old.rows[changed->indexes[i]];
		struct line_cells cells = row_writer_line_cells(row->writer);

		writer->line_cells.all -= cells.all;
		writer->line_cells.varying -= cells.varying;
		catch_up(writer, row);
	}
	writer->load.cells += writer->line_cells.all;
	writer->load.varying_cells += writer->line_cells.varying;
	for (size_t i = 0; r == 0 && i < changed->count; i++)
		r = add_row(writer, context, writer->old.rows[changed->indexes[i]]);
	return r ?: block_load_is_allowed(writer->load) ? 0 : -E2BIG;
}

static int add_rows(struct block_writer *writer, const struct row_context *context)
{
	size_t count = sample_n_entries(context->sample), cursor = 0;
	struct row_list *new = &writer->new;

	if (ARRAY_RESERVE(new->rows, new->capacity, count) < 0)
		return -ENOMEM;
	catch_up_all(writer);
	writer->line_cells = (struct line_cells){ 0 };
	for (size_t i = 0; i < count; i++) {
		const struct sample_row *from = &context->sample->rows[i];
		struct block_row *row = find_row(writer, from, cursor);
		int r;

		if (row)
			cursor = row->index + 1;
		else if (!(row = start_row(writer, from, i)))
			return -ENOMEM;
		row->index = i;
		new->rows[i] = row;
		r = add_row(writer, context, row);
		if (r < 0)
			return r;
	}
	new->count = count;
	writer->old = TAKE(writer->new, writer->old);
	return 0;
}

static int add_sample(struct block_writer *writer, enum tier tier, const struct sample *sample)
{
	struct row_context context = { &writer->head, sample,
		                       sample->time_usec - sample->duration_usec };
	struct sample_range *range = &writer->head.range;
	int r;

	if (range->n_samples == 0) {
		writer->head = (struct block_head){
			tier,
			layout_ref(sample->layout),
			sample->clock,
			{ .first_seq = sample->first_seq, .since_usec = sample_since_usec(sample) },
		};
		writer->load = block_load_start(sample->layout);
		writer->last.time_usec = writer->start_usec = context.since_usec;
	}
	if (tier != writer->head.tier || !block_writer_accepts(writer, sample))
		return -EINVAL;
	if (range->n_samples == BLOCK_SAMPLE_LIMIT)
		return -E2BIG;
	r = tier == TIER_TICKS ? 0 : add_peak_ticks(writer, &context);
	if (r == 0)
		r = (has_same_rows(writer, sample) ? add_changed_rows : add_rows)(writer, &context);
	if (r < 0)
		return r;
	add_sample_line(writer, &context);

	range->n_samples++;
	range->last_seq = sample->seq;
	range->until_usec = sample->time_usec;
	/* With the block's clock, so that small disagreements cannot add up to a step. */
	writer->last = (struct sample){ .layout = writer->head.layout,
		                        .seq = sample->seq,
		                        .time_usec = sample->time_usec,
		                        .clock = writer->head.clock };
	return 0;
}

int block_writer_add(struct block_writer *writer, enum tier tier, const struct sample *sample)
{
	int r = add_sample(writer, tier, sample);

	if (r < 0)
		empty(writer);
	return r;
}

static int write_streams(struct block_writer *writer, struct table_output *output)
{
	struct buffer *heads = &output->streams[STREAM_HEADS];
	const struct block_head *head = &writer->head;
	AUTO_CLEAR(buffer) layout = { 0 };
	struct block_row *row;
	size_t birth = 0;

	block_layout_write(head->layout, &layout);
	if (layout.failed || layout.size > BLOCK_LAYOUT_LIMIT)
		return layout.failed ? -ENOMEM : -E2BIG;
	snapshot_put_varint(heads, head->tier);
	snapshot_put_varint(heads, layout.size);
	buffer_add(heads, layout.data, layout.size);
	snapshot_put_varint(heads, head->clock.boot);
	snapshot_put_varint(heads, (uint64_t)head->clock.offset_usec);
	snapshot_put_varint(heads, head->range.first_seq);
	snapshot_put_varint(heads, writer->start_usec);
	snapshot_put_varint(heads, head->range.n_samples);
	table_write(&writer->samples, SAMPLE_COLUMNS, head->range.n_samples, output);
	table_write(&writer->peak_ticks, PEAK_TICK_COLUMNS, writer->n_peak_ticks, output);
	snapshot_put_varint(heads, writer->n_rows);
	catch_up_all(writer);
	DL_FOREACH (writer->rows, row) {
		snapshot_put_varint(heads, row->birth - TAKE(birth, row->birth));
		snapshot_put_varint(heads, row->first_index);
		row_writer_write(row->writer, head, output);
		/* The streams can then grow into its memory. */
		row_writer_free(TAKE_PTR(row->writer));
	}
	return 0;
}

int block_writer_take(struct block_writer *writer, bool quick, struct buffer *out)
{
	AUTO_CLEAR(table_output) output = { .quick = quick };
	int r = block_writer_head(writer) ? write_streams(writer, &output) : -ENODATA;

	empty(writer);
	buffer_clear(&output.scratch);
	return r < 0 ? r : envelope_seal(output.streams, out);
}
