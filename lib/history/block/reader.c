#include <errno.h>
#include <sys/param.h>

#include "history/block/layout.h"
#include "history/block/row_reader.h"

/* What the table of samples says of one. */
struct block_sample {
	struct sample sample;
	uint64_t since_usec;
	size_t n_peak_ticks;
};

struct block_reader {
	struct block_head head;
	/* What head.layout was made from. Those who print samples cache by the layout. */
	struct buffer layout_bytes;
	struct envelope_reader envelope;
	struct row_source source;

	struct block_sample *samples;
	size_t n_unread;
	struct table_reader peak_table;
	struct peak_tick *peak_ticks;

	/* In the order of birth, from the first that has not begun. */
	struct row_reader *unborn;
	size_t n_unborn;
	/* Those of the last sample, and room for those of the next. */
	struct row_reader **live, **spare;
	size_t n_live;
	struct sample_row *lent_rows;
	/* Until the sample with this number, no row begins or ends. */
	size_t steady_until;

	/* The live rows that are not idle, and those that have just begun. */
	size_t *indexes;
	struct sample_changes changes;
};

int block_reader_new(struct block_reader **ret)
{
	struct block_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	*ret = reader;
	return 0;
}

void block_reader_free(struct block_reader *reader)
{
	if (!reader)
		return;
	layout_unref(reader->head.layout);
	buffer_clear(&reader->layout_bytes);
	envelope_reader_clear(&reader->envelope);
	arena_clear(&reader->source.arena);
	free(reader);
}

static int get_layout(struct block_reader *reader, struct snapshot *heads)
{
	size_t size = block_get_at_most(heads, BLOCK_LAYOUT_LIMIT);
	struct snapshot in = { heads->data, size };
	struct buffer *known = &reader->layout_bytes;

	if (size == 0 || size > heads->size)
		return -EBADMSG;
	heads->data += size;
	heads->size -= size;
	if (reader->head.layout && known->size == size && memcmp(known->data, in.data, size) == 0)
		return 0;
	layout_unref(TAKE_PTR(reader->head.layout));
	buffer_reset(known);
	buffer_add(known, in.data, size);
	return known->failed ? -ENOMEM : block_layout_read(&in, &reader->head.layout);
}

/* The range ends with the sample before, and is made to end with this one. */
static void get_sample(struct block_sample *ret, const uint64_t *line, struct block_head *head)
{
	uint64_t start_usec = block_add_difference(head->range.until_usec, line[SAMPLE_GAP]);

	ret->sample = (struct sample){
		.layout = head->layout,
		.first_seq = head->range.last_seq + 1,
		.seq = head->range.last_seq + 1 + line[SAMPLE_MORE_TICKS],
		.time_usec = start_usec + line[SAMPLE_DURATION],
		.duration_usec = line[SAMPLE_DURATION],
		.partial = line[SAMPLE_FLAGS] & SAMPLE_PARTIAL,
		.is_summary = head->tier != TIER_TICKS,
		.has_remainder = line[SAMPLE_FLAGS] & SAMPLE_HAS_REMAINDER,
		.omitted_rows = line[SAMPLE_OMITTED],
		.incomplete = line[SAMPLE_FLAGS] & SAMPLE_INCOMPLETE,
		.has_targets = line[SAMPLE_FLAGS] & SAMPLE_HAS_TARGETS,
		.targets = line[SAMPLE_TARGETS],
		.clock = head->clock,
	};
	ret->since_usec = block_add_difference(start_usec, line[SAMPLE_SINCE]);
	ret->n_peak_ticks = line[SAMPLE_PEAK_TICKS];
	head->range.last_seq = ret->sample.seq;
	head->range.until_usec = ret->sample.time_usec;
}

/* All at once, since the head has their range. */
static int get_samples(struct block_reader *reader)
{
	struct row_source *source = &reader->source;
	struct snapshot *heads = &source->streams[STREAM_HEADS];
	struct sample_range *range = &reader->head.range;
	size_t n_peak_ticks = 0, most_peak_ticks = 0;
	struct table_reader table;
	int r;

	range->first_seq = snapshot_get_varint(heads);
	range->last_seq = range->first_seq - 1;
	range->until_usec = snapshot_get_varint(heads);
	range->n_samples = block_get_at_most(heads, BLOCK_SAMPLE_LIMIT);
	if (range->n_samples == 0)
		return -EBADMSG;
	reader->samples = arena_new(&source->arena, range->n_samples, sizeof(*reader->samples));
	r = table_reader_open(&table, source->streams, SAMPLE_COLUMNS, range->n_samples,
	                      &source->arena);
	if (r < 0)
		return r;
	for (size_t i = 0; i < range->n_samples; i++) {
		struct block_sample *next = &reader->samples[i];

		if (!table_reader_next(&table) ||
		    table.line[SAMPLE_PEAK_TICKS] > BLOCK_COLUMN_LIMIT)
			return -EBADMSG;
		get_sample(next, table.line, &reader->head);
		/* Those who walk through blocks count on numbers that only rise. */
		if (next->sample.seq < next->sample.first_seq || next->sample.seq == UINT64_MAX)
			return -EBADMSG;
		n_peak_ticks += next->n_peak_ticks;
		most_peak_ticks = MAX(most_peak_ticks, next->n_peak_ticks);
	}
	range->since_usec = sample_since_usec(&reader->samples->sample);

	source->load.cells += n_peak_ticks * PEAK_TICK_COLUMNS;
	reader->peak_ticks =
	        arena_new(&source->arena, most_peak_ticks, sizeof(*reader->peak_ticks));
	if (!reader->peak_ticks)
		return -ENOMEM;
	return table_reader_open(&reader->peak_table, source->streams, PEAK_TICK_COLUMNS,
	                         n_peak_ticks, &source->arena);
}

static int get_rows(struct block_reader *reader)
{
	struct row_source *source = &reader->source;
	struct snapshot *heads = &source->streams[STREAM_HEADS];
	size_t n_rows = block_get_at_most(heads, MIN(heads->size, BLOCK_COLUMN_LIMIT));
	size_t n_samples = reader->head.range.n_samples, birth = 0;
	const struct layout *layout = reader->head.layout;

	source->load.columns += n_rows * block_row_memory(&reader->head);
	if (!block_load_is_allowed(source->load))
		return -EBADMSG;
	reader->unborn = arena_new(&source->arena, n_rows, sizeof(*reader->unborn));
	reader->live = arena_new(&source->arena, n_rows, sizeof(struct row_reader *));
	reader->spare = arena_new(&source->arena, n_rows, sizeof(struct row_reader *));
	reader->lent_rows = arena_new(&source->arena, n_rows, sizeof(*reader->lent_rows));
	reader->indexes = arena_new(&source->arena, n_rows, sizeof(*reader->indexes));
	reader->changes = (struct sample_changes){
		.indexes = reader->indexes,
		.idle.values = arena_new(&source->arena, layout->n_events, sizeof(struct value)),
		.idle.metrics = arena_new(&source->arena, layout->n_metrics, sizeof(double)),
	};
	if (source->arena.failed)
		return -ENOMEM;
	reader->n_unborn = n_rows;
	reader->n_live = reader->steady_until = 0;
	for (struct row_reader *row = reader->unborn; row < reader->unborn + n_rows; row++) {
		int r;

		birth += block_get_at_most(heads, n_samples - 1 - birth);
		row->birth = birth;
		row->index = block_get_at_most(heads, n_rows);
		r = row_reader_open(row, source, n_samples - birth);
		if (r < 0)
			return r;
	}
	return heads->failed || !block_load_is_allowed(source->load) ? -EBADMSG : 0;
}

int block_reader_open(struct block_reader *reader, const void *data, size_t size,
                      const struct block_head **ret)
{
	struct row_source *source = &reader->source;
	struct snapshot *heads = &source->streams[STREAM_HEADS];
	int r;

	reader->n_unread = 0;
	arena_clear(&source->arena);
	*source = (struct row_source){ .head = &reader->head };
	r = envelope_open(&reader->envelope, data, size, source->streams);
	if (r < 0)
		return r;
	reader->head.tier = (enum tier)block_get_at_most(heads, TIER_COUNT - 1);
	r = get_layout(reader, heads);
	if (r < 0)
		return r;
	source->load = block_load_start(reader->head.layout);
	reader->head.clock.boot = snapshot_get_varint(heads);
	reader->head.clock.offset_usec = (int64_t)snapshot_get_varint(heads);
	r = get_samples(reader);
	if (r == 0)
		r = get_rows(reader);
	if (r < 0)
		return r;
	reader->n_unread = reader->head.range.n_samples;
	*ret = &reader->head;
	return 0;
}

static bool next_peak_ticks(struct block_reader *reader, const struct block_sample *next)
{
	uint64_t time_usec = next->sample.time_usec - next->sample.duration_usec;
	const uint64_t *line = reader->peak_table.line;

	for (size_t i = 0; i < next->n_peak_ticks; i++) {
		if (!table_reader_next(&reader->peak_table))
			return false;
		time_usec = block_add_difference(time_usec, line[PEAK_TICK_GAP]) +
		            line[PEAK_TICK_DURATION];
		reader->peak_ticks[i] = (struct peak_tick){ time_usec, line[PEAK_TICK_DURATION] };
	}
	return true;
}

/*
 * Lists the rows of the sample with that number. Returns -EBADMSG if a new one has no place, and 1
 * if one has left without having gone, as one does that is renamed.
 */
static int next_rows(struct block_reader *reader, size_t number)
{
	struct row_reader **rows = reader->spare;
	bool has_lost_row = false;
	size_t count = 0;

	for (size_t old = 0;;) {
		bool begins = reader->n_unborn > 0 && reader->unborn->birth == number;

		if (begins && reader->unborn->index == count) {
			rows[count++] = reader->unborn++;
			reader->n_unborn--;
		} else if (old == reader->n_live) {
			reader->spare = TAKE(reader->live, rows);
			reader->n_live = count;
			return begins ? -EBADMSG : has_lost_row;
		} else if (number < row_reader_end(reader->live[old++])) {
			rows[count++] = reader->live[old - 1];
		} else {
			has_lost_row |= !reader->live[old - 1]->row.gone;
		}
	}
}

/* Lends the idle rows, and lists the others. */
static void sort_rows(struct block_reader *reader)
{
	reader->steady_until = reader->n_unborn > 0 ? reader->unborn->birth : SIZE_MAX;
	reader->changes.count = 0;
	for (size_t i = 0; i < reader->n_live; i++) {
		const struct row_reader *row = reader->live[i];

		reader->steady_until = MIN(reader->steady_until, row_reader_end(row));
		if (row->is_idle)
			reader->lent_rows[i] = row->row;
		else
			reader->indexes[reader->changes.count++] = i;
	}
}

static bool read_listed_rows(struct block_reader *reader, const struct row_context *context)
{
	for (size_t i = 0; i < reader->changes.count; i++) {
		struct row_reader *row = reader->live[reader->indexes[i]];

		if (!row_reader_next(row, context))
			return false;
		sample_row_compute_metrics(context->sample, &row->row);
		reader->lent_rows[reader->indexes[i]] = row->row;
	}
	return true;
}

/* Of the rows that began in the tick with that number. */
static void find_idle_rows(struct block_reader *reader, size_t number)
{
	size_t n_events = reader->head.layout->n_events;

	for (size_t i = 0; i < reader->changes.count; i++) {
		struct row_reader *row = reader->live[reader->indexes[i]];

		if (row->birth != number || !row_reader_is_constant(row, n_events) ||
		    !sample_row_is_idle(&row->row, reader->changes.idle.values, n_events))
			continue;
		row->is_idle = true;
		row->row.metrics = reader->changes.idle.metrics;
		reader->steady_until = number + 1;
	}
}

/* It does, unless the block is damaged. */
static bool lists_remainder(const struct block_reader *reader, const struct sample *sample)
{
	return !sample->has_remainder || !reader->live[sample->n_rows]->is_idle;
}

int block_reader_next(struct block_reader *reader, const struct sample **ret)
{
	/* After a failure there are no more. */
	size_t n_unread = TAKE(reader->n_unread, 0), number;
	struct row_context context;
	struct block_sample *next;
	int has_lost_row = 0;

	if (n_unread == 0)
		return 0;
	number = reader->head.range.n_samples - n_unread;
	next = &reader->samples[number];
	context = (struct row_context){ &reader->head, &next->sample, next->since_usec,
		                        reader->peak_ticks, next->n_peak_ticks };
	if (number == reader->steady_until) {
		has_lost_row = next_rows(reader, number);
		sort_rows(reader);
	}
	if (has_lost_row < 0 || !next_peak_ticks(reader, next) ||
	    reader->n_live < next->sample.has_remainder || !read_listed_rows(reader, &context))
		return -EBADMSG;
	next->sample.rows = reader->lent_rows;
	next->sample.n_rows = reader->n_live - next->sample.has_remainder;
	if (reader->head.tier == TIER_TICKS) {
		if (number == 0)
			sample_choose_idle_values(&next->sample, reader->changes.idle.values);
		find_idle_rows(reader, number);
		sample_row_compute_metrics(&next->sample, &reader->changes.idle);
		if (number > 0 && !has_lost_row && lists_remainder(reader, &next->sample))
			next->sample.changed = &reader->changes;
	}
	reader->n_unread = n_unread - 1;
	*ret = &next->sample;
	return 1;
}
