#include "engine/readout.h"

#include "base/array.h"
#include "engine/remainder.h"
#include "engine/rows/tally_breakdown.h"

/* How one column's tallies become values in the interval. */
struct column_rule {
	/* Why no row has it; and why one that no counter served does not. */
	enum reason reason, absence;
	/* Nothing of it was meant to be counted, so nothing can be lacking. */
	bool unwanted;
	/* It has no counters, so what its row says of those does not apply. */
	bool from_files;
	bool fresh, stuck;
};

struct column_readout {
	struct column_rule rule;
	bool starved, ran;
};

static void free_copies(struct readout *readout)
{
	while (readout->n_copies > 0)
		tally_breakdown_free(readout->copies[--readout->n_copies]);
}

void readout_clear(struct readout *readout)
{
	free_copies(readout);
	free(readout->copies);
	free(readout->rows);
	free(readout->idle_values);
	free(readout->rules);
	buffer_clear(&readout->scratch);
	*readout = (struct readout){ 0 };
}

HOT int readout_reserve(struct readout *readout, const struct rows *rows)
{
	size_t n_columns = rows->n_columns + 1;

	readout->rules = readout->rules ?: calloc(n_columns, sizeof(*readout->rules));
	readout->idle_values = readout->idle_values ?: calloc(n_columns, sizeof(struct value));
	if (!readout->rules || !readout->idle_values)
		return -ENOMEM;
	return ARRAY_RESERVE(readout->rows, readout->rows_capacity, rows->n_with[ROW_SHOWN]);
}

/* Not so duration_time, nor an event that this machine does not have. */
static bool column_can_lack_counts(const struct column *column)
{
	return column_is_countable(column) || column_is_measured(column) ||
	       column->event->kind == EVENT_CGROUP;
}

static enum reason interval_reason(const struct interval *interval, const struct plan *plan,
                                   const struct column *column)
{
	if (column->refusal)
		return column->refusal;
	if (interval->failed)
		return REASON_FAILED;
	if (column->fresh)
		return REASON_PENDING;
	if (!interval->was_enabled)
		return REASON_DISABLED;
	if (!interval->was_unpaused && plan_takes_counter(plan, column))
		return REASON_PAUSED;
	return interval->unmatched ? REASON_UNMATCHED : REASON_NONE;
}

static HOT enum reason absence_of(const struct plan *plan, const struct backend *backend,
                                  size_t column)
{
	if (!backend)
		return REASON_FAILED;
	if (plan->columns[column].event->kind == EVENT_CGROUP)
		return plan->enabled ? REASON_PENDING : REASON_DISABLED;
	return backend->ops->absence(backend, column);
}

/* Putting a tally back brings back its own breakdown, but would not undo a change to that. */
static int protect_breakdown(struct readout *readout, const struct column_rule *rule,
                             struct tally *tally)
{
	struct breakdown *copy;

	if (!tally->has_deltas ||
	    (!rule->reason && !rule->fresh && tally->served && !tally_wraps(tally)))
		return 0;
	if (ARRAY_RESERVE(readout->copies, readout->copies_capacity, readout->n_copies + 1) < 0)
		return -ENOMEM;
	copy = tally_breakdown_copy(tally->breakdown);
	if (!copy)
		return -ENOMEM;
	tally->breakdown = readout->copies[readout->n_copies++] = copy;
	return 0;
}

static inline struct value read_tally(struct column_readout *column, const struct row *row,
                                      struct tally *tally, bool commit)
{
	const struct column_rule *rule = &column->rule;
	enum reason reason = rule->reason;
	struct value value;

	if (rule->fresh)
		tally_restart(tally);
	if (!reason && !tally->served)
		reason = tally->absence ?: (rule->from_files ? REASON_NONE : row->absence) ?: rule->absence;
	if (rule->unwanted || (reason == REASON_UNSUPPORTED && !tally->has_total))
		tally->incomplete = false;
	/* An idle task would otherwise give a 0 for a group that cannot run. */
	if (!reason && rule->stuck && tally->measured == 0)
		reason = REASON_UNSCHEDULED;
	if (reason == REASON_UNMATCHED)
		tally_drop_counts(tally);
	column->ran |= tally->measured > 0;
	value = commit ? tally_close(tally, reason) : tally_peek(tally, reason);
	value.incomplete &= value.reason != REASON_FAILED || value.has_total;
	column->starved |= value.reason == REASON_UNSCHEDULED;
	return value;
}

static void review_column(struct column *column, const struct column_readout *readout)
{
	column->starved = readout->starved;
	if (readout->ran && TAKE(column->stuck, false))
		free(TAKE_PTR(column->note));
}

/* `columns` are those of the other rows. */
static HOT int read_remainder(struct readout *readout, const struct column_readout *columns,
                              const struct plan *plan, const struct backend *backend, bool commit)
{
	struct value *values = readout->remainder->values;

	for (size_t i = 0; i < plan->n_columns; i++) {
		struct tally *tally = &readout->remainder->tallies[i];
		struct column_readout column = columns[i];

		/* With no target, all of the machine is left over. */
		if (column.rule.reason == REASON_UNMATCHED)
			column.rule.reason = REASON_NONE;
		if (tally->withheld) {
			column.rule.reason = plan->columns[i].refusal ?: remainder_refusal(plan, backend, i) ?: column.rule.reason ?: REASON_PENDING;
			column.rule.unwanted = true;
		}
		if (!commit && protect_breakdown(readout, &column.rule, tally) < 0)
			return -ENOMEM;
		values[i] = read_tally(&column, readout->remainder, tally, commit);
	}
	return 0;
}

static HOT struct column_rule rule_of(const struct interval *interval, const struct plan *plan,
                                      const struct backend *backend, size_t index)
{
	const struct column *column = &plan->columns[index];
	enum reason reason = interval_reason(interval, plan, column);

	return (struct column_rule){
		.reason = reason,
		.absence = absence_of(plan, backend, index),
		.from_files = column->event->kind == EVENT_CGROUP,
		.unwanted = !column_can_lack_counts(column) || reason == REASON_DISABLED ||
		            reason == REASON_PAUSED,
		.fresh = column->fresh,
		.stuck = column->stuck,
	};
}

static bool rules_differ(const struct column_rule *a, const struct column_rule *b)
{
	return a->reason != b->reason || a->absence != b->absence || a->unwanted != b->unwanted ||
	       a->fresh != b->fresh || a->stuck != b->stuck;
}

static struct value idle_value(struct column_readout column)
{
	return read_tally(&column, &(struct row){ 0 }, &(struct tally){ 0 }, true);
}

/* Its value will have no delta and no mark, like that of a tally that nobody has touched. */
static inline bool is_blank(const struct tally *tally)
{
	return !(tally->raw | tally->extra | tally->wanted) && !tally->has_deltas &&
	       !tally->incomplete;
}

static HOT int read_row(struct readout *readout, struct column_readout *columns, size_t n_columns,
                        struct row *row, bool commit)
{
	bool is_idle = commit && !row->gone && !row->cut_short && !row->absence;

	for (size_t i = 0; i < n_columns; i++) {
		struct tally *tally = &row->tallies[i];

		if (!commit && protect_breakdown(readout, &columns[i].rule, tally) < 0)
			return -ENOMEM;
		is_idle &= is_blank(tally);
		row->values[i] = read_tally(&columns[i], row, tally, commit);
		is_idle &= row->values[i].reason == readout->idle_values[i].reason;
	}
	row->is_idle = is_idle;
	return 0;
}

/* Returns how many rows it has read. */
static HOT ssize_t read_active_rows(struct readout *readout, struct column_readout *columns,
                                    size_t n_columns, struct rows *rows, bool commit)
{
	ssize_t count = 0;
	struct row *row;

	DL_FOREACH2 (rows->active, row, next_active) {
		bool is_shown = row->visibility == ROW_SHOWN;

		journal_changes_note(&rows->unsaved, &row->unsaved);
		row->is_idle = row->visibility == ROW_PENDING;
		if (!is_shown && !(commit && row->visibility == ROW_OMITTED))
			continue;
		if (read_row(readout, columns, n_columns, row, commit) < 0)
			return -ENOMEM;
		count++;
		if (is_shown)
			readout->rows[readout->n_rows++] = row;
		if (is_shown && commit && row->gone)
			rows_set_reported(rows, row);
	}
	return count;
}

HOT int readout_fill(struct readout *readout, const struct interval *interval, struct plan *plan,
                     struct rows *rows, const struct backend *backend, bool commit)
{
	size_t n_counted = rows->n_with[ROW_SHOWN] + rows->n_with[ROW_OMITTED];
	struct column_readout columns[plan->n_columns + 1];
	bool rules_changed = false;
	ssize_t n_read;

	for (size_t i = 0; i < plan->n_columns; i++) {
		columns[i] = (struct column_readout){ rule_of(interval, plan, backend, i) };
		rules_changed |= rules_differ(&readout->rules[i], &columns[i].rule);
		readout->rules[i] = columns[i].rule;
	}
	if (!TAKE(readout->follows_tick, commit) || !commit || rules_changed) {
		for (size_t i = 0; i < plan->n_columns; i++)
			readout->idle_values[i] = idle_value(columns[i]);
		rows_touch_all(rows);
	}
	readout->is_whole = rows->all_active;
	readout->n_rows = 0;
	free_copies(readout);
	if (rows->remainder)
		rows_touch(rows, rows->remainder);
	rows_sort_active(rows);
	n_read = read_active_rows(readout, columns, plan->n_columns, rows, commit);
	if (n_read < 0)
		return (int)n_read;
	for (size_t i = 0; commit && i < plan->n_columns; i++) {
		columns[i].starved |= (size_t)n_read < n_counted &&
		                      readout->idle_values[i].reason == REASON_UNSCHEDULED;
		review_column(&plan->columns[i], &columns[i]);
	}
	readout->remainder = rows->remainder;
	return rows->remainder ? read_remainder(readout, columns, plan, backend, commit) : 0;
}
