#include "base/array.h"
#include "set/history_record.h"

static void get_bytes(struct snapshot *in, void *bytes, size_t size)
{
	if (size > in->size) {
		in->failed = true;
		return;
	}
	memcpy(bytes, in->data, size);
	in->data += size;
	in->size -= size;
}

static uint64_t get_difference(struct snapshot *in)
{
	uint64_t zigzag = snapshot_get_varint(in);

	return zigzag >> 1 ^ -(zigzag & 1);
}

bool record_peek(const char *data, size_t size, struct record_head *ret)
{
	struct snapshot in = { data, size };
	uint64_t rest = snapshot_get_varint(&in), advance_usec;
	uint32_t checksum;
	size_t front;

	get_bytes(&in, &checksum, sizeof(checksum));
	front = size - in.size;
	advance_usec = snapshot_get_varint(&in);
	if (in.failed || rest > SIZE_MAX / 2)
		return false;
	*ret = (struct record_head){ front + rest, advance_usec };
	return true;
}

static void get_value(struct snapshot *in, struct value *value)
{
	uint64_t flags = snapshot_get_varint(in), surprise = 0;

	value->delta = flags >> 1;
	if (flags & VALUE_UNUSUAL) {
		if (flags & VALUE_STATE) {
			uint64_t state = snapshot_get_varint(in);
			uint64_t reason =
			        (state & ~(uint64_t)STATE_INCOMPLETE) >> STATE_REASON_SHIFT;

			in->failed |= reason >= REASON_COUNT;
			value->reason = (uint8_t)reason;
			value->incomplete = state & STATE_INCOMPLETE;
			value->has_total = state & STATE_HAS_TOTAL;
			value->estimated = state & STATE_ESTIMATED;
		}
		if (flags & VALUE_COVERAGE)
			get_bytes(in, &value->coverage, sizeof(float));
		if (flags & VALUE_TOTAL)
			surprise = get_difference(in);
		value->delta = snapshot_get_varint(in);
	}
	value->total =
	        value->has_total ? ((value->total + value->delta) & TOTAL_MASK) + surprise : 0;
}

static int get_labels(struct snapshot *in, struct record_row *row)
{
	const char *labels[LABEL_COUNT];
	uint64_t mask = snapshot_get_varint(in);

	in->failed |= mask >> LABEL_COUNT != 0;
	for (enum label label = 0; label < LABEL_COUNT; label++)
		labels[label] = mask >> label & 1 ? snapshot_get_bare_string(in) : NULL;
	return record_row_relabel(row, labels);
}

static void get_targets(struct snapshot *in, struct sample *sample)
{
	uint64_t number = snapshot_get_varint(in);

	sample->has_targets = number > 0;
	sample->targets = number - sample->has_targets;
}

static int get_row(struct record_reader *reader, struct snapshot *in, uint64_t flags,
                   struct record_row *row)
{
	if (flags & ROW_IDENTITY) {
		uint64_t id = snapshot_get_varint(in);
		const char *key = snapshot_get_bare_string(in),
		           *name = flags & ROW_NAMED ? snapshot_get_bare_string(in) : NULL;

		if (record_row_rename(row, id, key, name) < 0)
			return -ENOMEM;
	}
	if ((flags & ROW_LABELS) && get_labels(in, row) < 0)
		return -ENOMEM;
	row->row.gone = flags & ROW_GONE;
	row->mark = reader->sample.seq;
	for (size_t i = 0; i < reader->sample.layout->n_events; i++)
		get_value(in, &row->values[i]);
	if (!row->row.key)
		return -EBADMSG;
	if (!(flags & ROW_BREAKDOWNS))
		return 0;
	return breakdowns_read(&reader->breakdowns, row->lists, reader->sample.layout, row->values,
	                       in);
}

static void drop_rows(struct record_reader *reader, size_t count)
{
	struct record_rows *rows = &reader->rows;

	for (size_t i = rows->cursor; i < rows->cursor + count; i++)
		if (!rows->old[i]->row.gone)
			reader->made_seq = 0;
	reader->rows_moved |= count > 0;
	record_rows_drop(rows, count);
}

static int get_step(struct record_reader *reader, struct snapshot *in)
{
	struct record_rows *rows = &reader->rows;
	uint64_t number = snapshot_get_varint(in), argument = number >> STEP_BITS;
	enum record_step step = number & ((1 << STEP_BITS) - 1);
	uint64_t count = step == STEP_IDLE || step == STEP_DROP ? argument : 1;

	if (step == STEP_IDLE && count == 0) {
		get_targets(in, &reader->sample);
		return 0;
	}
	if (step == STEP_DROP && count == 0) {
		reader->sample.incomplete = true;
		return 0;
	}
	if (step != STEP_NEW && count > rows->n_old - rows->cursor)
		return -EBADMSG;
	reader->rows_moved |= step == STEP_NEW;
	if (step == STEP_CHANGE && !reader->rows_moved && rows->cursor < reader->due_capacity)
		reader->due[rows->cursor] = true;
	if (step == STEP_DROP) {
		drop_rows(reader, count);
		return 0;
	}
	if (ARRAY_RESERVE(rows->new, rows->new_capacity, rows->n_new + count) < 0)
		return -ENOMEM;
	if (step == STEP_NEW) {
		rows->new[rows->n_new] =
		        record_row_new(reader->sample.layout, snapshot_get_varint(in));
		if (!rows->new[rows->n_new++])
			return -ENOMEM;
	} else {
		record_rows_keep(rows, count);
	}
	return step == STEP_IDLE ? 0 : get_row(reader, in, argument, rows->new[rows->n_new - 1]);
}

/* Keeps the layout in hand if it is the same, since those who print samples cache by it. */
static int get_layout(struct record_reader *reader, struct snapshot *in)
{
	struct snapshot section = snapshot_get_section(in);
	struct buffer *known = &reader->layout_bytes;

	if (section.size == 0)
		return -EBADMSG;
	if (reader->sample.layout && known->size == section.size &&
	    memcmp(known->data, section.data, section.size) == 0)
		return 0;
	layout_unref(TAKE_PTR(reader->sample.layout));
	buffer_reset(known);
	buffer_add(known, section.data, section.size);
	return layout_load(&section, &reader->sample.layout);
}

int record_read(struct record_reader *reader, const char *data, size_t size, uint64_t seq,
                bool whole)
{
	struct sample *sample = &reader->sample;
	struct snapshot in = { data, size };
	uint64_t rest = snapshot_get_varint(&in), advance_usec;
	uint32_t checksum = 0;
	int r = 0;

	get_bytes(&in, &checksum, sizeof(checksum));
	if (in.failed || rest != in.size || checksum != record_checksum(seq, in.data, in.size))
		return -EBADMSG;
	advance_usec = snapshot_get_varint(&in);
	breakdown_reader_begin_record(&reader->breakdowns, whole);
	if (whole) {
		record_rows_clear(&reader->rows);
		reader->made_seq = 0;
		sample->time_usec = 0;
		sample->has_targets = false;
		sample->targets = 0;
		r = get_layout(reader, &in);
	}
	sample->first_seq = sample->seq = seq;
	sample->duration_usec = advance_usec + get_difference(&in);
	sample->time_usec += advance_usec + get_difference(&in);
	sample->omitted_rows = snapshot_get_varint(&in);
	sample->incomplete = false;
	while (r == 0 && in.size > 0 && !in.failed)
		r = get_step(reader, &in);
	drop_rows(reader, reader->rows.n_old - reader->rows.cursor);
	record_rows_turn(&reader->rows);
	return r == 0 && in.failed ? -EBADMSG : r;
}

/* Lists the rows to be made anew, and takes what is left of an earlier record out of them. */
static void list_due_rows(struct record_reader *reader, bool all)
{
	struct sample *sample = &reader->sample;
	size_t n_rows = reader->rows.n_old, count = 0;

	for (size_t r = 0; (all || reader->rows_moved) && r < n_rows; r++) {
		const struct record_row *row = reader->rows.old[r];

		reader->due[r] = all || !row->was_idle || row->mark == sample->seq;
		sample->rows[r] = row->row;
		sample->rows[r].metrics = reader->idle->row.metrics;
	}
	for (size_t r = 0; r < n_rows; r++) {
		const bool *next = memchr(reader->due + r, true, n_rows - r);
		struct record_row *row;

		if (!next)
			break;
		r = reader->indexes[count++] = (size_t)(next - reader->due);
		row = reader->rows.old[r];
		for (size_t i = 0; i < sample->layout->n_events; i++) {
			row->values[i].breakdown = NULL;
			if (row->mark != sample->seq)
				row->values[i].delta = 0;
		}
		sample->rows[r] = row->row;
	}
	reader->changes = (struct sample_changes){ reader->indexes, count, reader->idle->row };
}

const struct sample *record_reader_sample(struct record_reader *reader)
{
	struct sample *sample = &reader->sample;
	bool all = reader->made_seq == 0 || TAKE(reader->made_seq, 0) + 1 != sample->seq;
	size_t n_rows = reader->rows.n_old;

	if (all)
		record_row_free(TAKE(reader->idle, record_row_new(sample->layout, 0)));
	if (!reader->idle || ARRAY_RESERVE(sample->rows, reader->rows_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(reader->due, reader->due_capacity, n_rows) < 0 ||
	    ARRAY_RESERVE(reader->indexes, reader->indexes_capacity, n_rows) < 0)
		return NULL;
	list_due_rows(reader, all);
	sample->has_remainder = n_rows > 0 && sample->rows[n_rows - 1].serial == REMAINDER_SERIAL;
	sample->n_rows = n_rows - sample->has_remainder;
	breakdown_reader_lend(&reader->breakdowns);
	if (all)
		sample_choose_idle_values(sample, reader->idle->values);
	sample_row_compute_metrics(sample, &reader->changes.idle);
	for (size_t i = 0; i < reader->changes.count; i++) {
		size_t r = reader->indexes[i];
		struct record_row *row = reader->rows.old[r];

		row->was_idle = sample_row_is_idle(&row->row, reader->idle->values,
		                                   sample->layout->n_events);
		reader->due[r] = !row->was_idle;
		if (row->was_idle)
			sample->rows[r].metrics = reader->idle->row.metrics;
		else
			sample_row_compute_metrics(sample, &sample->rows[r]);
	}
	sample->changed = all ? NULL : &reader->changes;
	reader->made_seq = sample->seq;
	reader->rows_moved = false;
	return sample;
}

void record_reader_clear(struct record_reader *reader)
{
	record_rows_clear(&reader->rows);
	breakdown_reader_clear(&reader->breakdowns);
	buffer_clear(&reader->layout_bytes);
	layout_unref(reader->sample.layout);
	free(reader->sample.rows);
	free(reader->due);
	free(reader->indexes);
	record_row_free(reader->idle);
	*reader = (struct record_reader){ 0 };
}
