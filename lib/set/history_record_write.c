#include <sys/param.h>

#include "base/array.h"
#include "set/history_record.h"

/* Room for SIZE and CHECKSUM, which are known last. */
#define FRONT (SNAPSHOT_VARINT_MAX + sizeof(uint32_t))
/* The most that a record with no rows takes beside its layout. */
#define ROWLESS_MAX (FRONT + sizeof(uint64_t) + 8 * SNAPSHOT_VARINT_MAX)
#define VALUE_MAX (2 + sizeof(float) + 2 * SNAPSHOT_VARINT_MAX)

/* Small differences of either sign become small numbers. */
static uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static void add_step(struct buffer *out, enum record_step step, uint64_t argument)
{
	snapshot_put_varint(out, argument << STEP_BITS | step);
}

static unsigned state_of(const struct value *value)
{
	return (unsigned)value->reason << STATE_REASON_SHIFT |
	       (value->has_total ? STATE_HAS_TOTAL : 0) | (value->estimated ? STATE_ESTIMATED : 0) |
	       (value->incomplete ? STATE_INCOMPLETE : 0);
}

static uint64_t delta_of(const struct value *value)
{
	return value->reason ? 0 : value->delta;
}

/* How far the total is from what the delta makes of the one before. */
static uint64_t total_surprise(const struct value *before, const struct value *value)
{
	return value->has_total ? value->total - ((before->total + delta_of(value)) & TOTAL_MASK)
	                        : 0;
}

static unsigned surprises(const struct value *before, const struct value *value)
{
	return (state_of(value) != state_of(before) ? VALUE_STATE : 0) |
	       (!value->reason && value->coverage != before->coverage ? VALUE_COVERAGE : 0) |
	       (total_surprise(before, value) ? VALUE_TOTAL : 0);
}

/* Leaves `before` as a reader will have it. */
static char *put_value(char *out, struct value *before, const struct value *value)
{
	unsigned flags = surprises(before, value);
	uint64_t delta = delta_of(value);

	if (flags == 0 && delta <= TOTAL_MASK) {
		out = snapshot_write_varint(out, delta << 1);
	} else {
		*out++ = (char)(flags | VALUE_UNUSUAL);
		if (flags & VALUE_STATE)
			*out++ = (char)state_of(value);
		if (flags & VALUE_COVERAGE)
			out = mempcpy(out, &value->coverage, sizeof(float));
		if (flags & VALUE_TOTAL)
			out = snapshot_write_varint(out, zigzag(total_surprise(before, value)));
		out = snapshot_write_varint(out, delta);
	}
	*before = (struct value){
		.total = value->has_total ? value->total : 0,
		.coverage = value->reason ? before->coverage : value->coverage,
		.reason = value->reason,
		.has_total = value->has_total,
		.estimated = value->estimated,
		.incomplete = value->incomplete,
	};
	return out;
}

/* Either may be NULL. */
static bool differ(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) != 0 : a != b;
}

static bool is_renamed(const struct sample_row *before, const struct sample_row *row)
{
	return before->id != row->id || differ(before->key, row->key) ||
	       differ(before->name, row->name);
}

static bool is_relabelled(const struct sample_row *before, const struct sample_row *row)
{
	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (differ(before->labels[label], row->labels[label]))
			return true;
	return false;
}

static uint64_t label_mask(const struct sample_row *row)
{
	uint64_t mask = 0;

	for (enum label label = 0; label < LABEL_COUNT; label++)
		mask |= (uint64_t)(row->labels[label] != NULL) << label;
	return mask;
}

static void add_labels(struct buffer *out, const struct sample_row *row)
{
	snapshot_put_varint(out, label_mask(row));
	for (enum label label = 0; label < LABEL_COUNT; label++)
		if (row->labels[label])
			buffer_add(out, row->labels[label], strlen(row->labels[label]) + 1);
}

static bool is_idle(const struct sample_row *before, const struct sample_row *row, size_t n_events)
{
	for (size_t i = 0; i < n_events; i++)
		if (delta_of(&row->values[i]) || surprises(&before->values[i], &row->values[i]))
			return false;
	return before->gone == row->gone && !is_renamed(before, row) && !is_relabelled(before, row);
}

static int add_row(struct record_writer *writer, enum record_step step, struct record_row *before,
                   const struct sample_row *row, bool with_breakdowns)
{
	bool renamed = is_renamed(&before->row, row), identify = renamed || step == STEP_NEW;
	bool relabelled = is_relabelled(&before->row, row);
	bool with_labels = step == STEP_NEW ? label_mask(row) != 0 : relabelled;
	size_t n_events = writer->layout->n_events;
	struct buffer *out = &writer->bytes;
	char *end;

	add_step(out, step,
	         (row->gone ? ROW_GONE : 0) | (identify ? ROW_IDENTITY : 0) |
	                 (identify && row->name ? ROW_NAMED : 0) | (with_labels ? ROW_LABELS : 0) |
	                 (with_breakdowns ? ROW_BREAKDOWNS : 0));
	if (step == STEP_NEW) {
		snapshot_put_varint(out, row->serial);
		record_row_reset(before, writer->layout);
	}
	if (identify) {
		snapshot_put_varint(out, row->id);
		buffer_add(out, row->key, strlen(row->key) + 1);
		if (row->name)
			buffer_add(out, row->name, strlen(row->name) + 1);
	}
	if (with_labels)
		add_labels(out, row);
	before->row.gone = row->gone;

	end = buffer_reserve(out, n_events * VALUE_MAX);
	if (!end)
		return -ENOMEM;
	for (size_t i = 0; i < n_events; i++)
		end = put_value(end, &before->values[i], &row->values[i]);
	out->size = (size_t)(end - out->data);
	if (with_breakdowns &&
	    breakdowns_write(before->lists, writer->layout, row->values, &writer->names, out) < 0)
		return -ENOMEM;
	if (relabelled && record_row_relabel(before, row->labels) < 0)
		return -ENOMEM;
	return renamed ? record_row_rename(before, row->id, row->key, row->name) : 0;
}

/* The index of a row among the old ones that are still ahead, or n_old. */
static size_t find_old(const struct record_writer *writer, uint64_t serial)
{
	const struct record_rows *rows = &writer->rows;
	const struct record_row *row;

	if (rows->cursor < rows->n_old && rows->old[rows->cursor]->row.serial == serial)
		return rows->cursor;
	HASH_FIND(hh, writer->by_serial, &serial, sizeof(serial), row);
	if (row && row->mark >= rows->cursor && row->mark < rows->n_old &&
	    rows->old[row->mark] == row)
		return row->mark;
	return rows->n_old;
}

static void drop_old(struct record_writer *writer, size_t end)
{
	struct record_rows *rows = &writer->rows;

	for (size_t i = rows->cursor; i < end && writer->by_serial; i++)
		HASH_DEL(writer->by_serial, rows->old[i]);
	record_rows_drop(rows, end - rows->cursor);
}

static struct record_row *start_row(struct record_writer *writer, uint64_t serial)
{
	struct record_row *row = record_row_new(writer->layout, serial);

	if (!row)
		return NULL;
	writer->rows.new[writer->rows.n_new++] = row;
	HASH_ADD(hh, writer->by_serial, row.serial, sizeof(serial), row);
	return HASH_ADDED(row) ? row : NULL;
}

static void end_idle_run(struct buffer *out, size_t *n_idle)
{
	if (*n_idle > 0)
		add_step(out, STEP_IDLE, TAKE(*n_idle, 0));
}

/* What a record has yet to say of the rows that are behind the cursor. */
struct walk {
	struct record_writer *writer;
	bool whole;
	size_t n_idle;
};

/* Drops the old rows up to that index. */
static void drop_until(struct walk *walk, size_t index)
{
	struct record_writer *writer = walk->writer;

	if (!walk->whole && index > writer->rows.cursor) {
		end_idle_run(&writer->bytes, &walk->n_idle);
		add_step(&writer->bytes, STEP_DROP, index - writer->rows.cursor);
	}
	drop_old(writer, index);
}

/* A row that is `known` is the old one at the cursor. */
static int take_row(struct walk *walk, const struct sample_row *row, bool known)
{
	struct record_writer *writer = walk->writer;
	struct record_rows *rows = &writer->rows;
	struct record_row *before =
	        known ? rows->old[rows->cursor] : start_row(writer, row->serial);
	bool goes_on = known && !walk->whole, with_breakdowns;

	if (!before)
		return -ENOMEM;
	if (known)
		record_rows_keep(rows, 1);
	before->mark = rows->n_new - 1;
	if (row->gone) {
		before->next_gone = NULL;
		*TAKE(writer->gone_end, &before->next_gone) = before;
	}
	with_breakdowns =
	        before->lists && breakdowns_observe(before->lists, writer->layout, row->values);
	if (goes_on && !with_breakdowns && is_idle(&before->row, row, writer->layout->n_events)) {
		walk->n_idle++;
		return 0;
	}
	end_idle_run(&writer->bytes, &walk->n_idle);
	return add_row(writer, goes_on ? STEP_CHANGE : STEP_NEW, before, row, with_breakdowns);
}

/*
 * A whole record matches rows up like any other, so as to keep their memory, but tells them anew.
 */
static int take_all_rows(struct walk *walk, const struct sample *sample)
{
	struct record_rows *rows = &walk->writer->rows;
	int r = 0;

	for (size_t i = 0; i < rows->n_old; i++)
		rows->old[i]->mark = i;
	for (size_t i = 0; r == 0 && i < sample_n_entries(sample); i++) {
		size_t index = find_old(walk->writer, sample->rows[i].serial);

		if (index < rows->n_old)
			drop_until(walk, index);
		r = take_row(walk, &sample->rows[i], index < rows->n_old);
	}
	return r;
}

/* Keeps old rows as they are until there are so many new ones, and drops the gone on the way. */
static HOT void pass_over(struct walk *walk, size_t n_new, struct record_row **gone)
{
	struct record_rows *rows = &walk->writer->rows;

	for (;;) {
		size_t count = n_new - rows->n_new, end;

		if (*gone)
			count = MIN(count, (*gone)->mark - rows->cursor);
		if (count > 0)
			record_rows_keep(rows, count);
		walk->n_idle += count;
		for (end = rows->cursor; *gone && (*gone)->mark == end; end++)
			*gone = (*gone)->next_gone;
		if (end == rows->cursor)
			return;
		drop_until(walk, end);
	}
}

static HOT int take_changed_rows(struct walk *walk, const struct sample *sample,
                                 struct record_row *gone)
{
	const struct record_rows *rows = &walk->writer->rows;

	for (size_t i = 0; i < sample->changed->count; i++) {
		const struct sample_row *row = &sample->rows[sample->changed->indexes[i]];
		int r;

		pass_over(walk, sample->changed->indexes[i], &gone);
		r = take_row(walk, row,
		             rows->cursor < rows->n_old &&
		                     rows->old[rows->cursor]->row.serial == row->serial);
		if (r < 0)
			return r;
	}
	pass_over(walk, sample_n_entries(sample), &gone);
	return 0;
}

static HOT int add_rows(struct record_writer *writer, const struct sample *sample, bool whole)
{
	struct record_row *gone = TAKE_PTR(writer->gone);
	struct walk walk = { writer, whole };
	int r;

	writer->gone_end = &writer->gone;
	r = sample->changed && !whole ? take_changed_rows(&walk, sample, gone)
	                              : take_all_rows(&walk, sample);
	if (r < 0)
		return r;
	end_idle_run(&writer->bytes, &walk.n_idle);
	drop_old(writer, writer->rows.n_old);
	record_rows_turn(&writer->rows);
	return 0;
}

static void add_times(struct record_writer *writer, const struct sample *sample,
                      uint64_t advance_usec, bool whole)
{
	uint64_t before_usec = whole ? 0 : writer->time_usec;
	struct buffer *out = &writer->bytes;

	snapshot_put_varint(out, advance_usec);
	if (whole) {
		size_t section = snapshot_begin_section(out);

		layout_save(sample->layout, out);
		snapshot_end_section(out, section);
	}
	snapshot_put_varint(out, zigzag(sample->duration_usec - advance_usec));
	snapshot_put_varint(out, zigzag(sample->time_usec - before_usec - advance_usec));
	snapshot_put_varint(out, sample->omitted_rows);
}

static void add_targets(struct record_writer *writer, uint64_t targets, bool whole)
{
	if (targets != (whole ? 0 : writer->targets)) {
		add_step(&writer->bytes, STEP_IDLE, 0);
		snapshot_put_varint(&writer->bytes, targets);
	}
}

static void forget_rows(struct record_writer *writer)
{
	HASH_CLEAR(hh, writer->by_serial);
	writer->gone = NULL;
	record_rows_clear(&writer->rows);
	name_table_clear(&writer->names);
}

int record_write(struct record_writer *writer, const struct sample *sample, uint64_t advance_usec,
                 bool whole, struct snapshot *ret)
{
	struct buffer *out = &writer->bytes;
	uint64_t targets = sample->has_targets ? sample->targets + 1 : 0;
	char front[FRONT] = { 0 };
	size_t size, front_size;
	uint32_t checksum;

	if (writer->layout != sample->layout) {
		forget_rows(writer);
		layout_unref(TAKE(writer->layout, layout_ref(sample->layout)));
	}
	if (whole)
		name_table_reset(&writer->names);
	buffer_reset(out);
	buffer_add(out, front, FRONT);
	add_times(writer, sample, advance_usec, whole);
	add_targets(writer, targets, whole);
	if (sample->incomplete)
		add_step(out, STEP_DROP, 0);
	if (ARRAY_RESERVE(writer->rows.new, writer->rows.new_capacity, sample_n_entries(sample)) <
	            0 ||
	    add_rows(writer, sample, whole) < 0 || out->failed) {
		forget_rows(writer);
		return -ENOMEM;
	}
	writer->time_usec = sample->time_usec;
	writer->targets = targets;

	size = out->size - FRONT;
	checksum = record_checksum(sample->seq, out->data + FRONT, size);
	front_size = (size_t)((char *)mempcpy(snapshot_write_varint(front, size), &checksum,
	                                      sizeof(checksum)) -
	                      front);
	*ret = (struct snapshot){
		.data = memcpy(out->data + FRONT - front_size, front, front_size),
		.size = front_size + size,
	};
	return 0;
}

int record_writer_reserve(struct record_writer *writer, const struct layout *layout)
{
	buffer_reset(&writer->bytes);
	layout_save(layout, &writer->bytes);
	return buffer_reserve(&writer->bytes, ROWLESS_MAX) && !writer->bytes.failed ? 0 : -ENOMEM;
}

void record_writer_clear(struct record_writer *writer)
{
	forget_rows(writer);
	buffer_clear(&writer->bytes);
	layout_unref(TAKE_PTR(writer->layout));
}
