#include "engine/readout.h"

#include "base/array.h"

void readout_clear(struct readout *readout)
{
	free(readout->rows);
	free(readout->values);
	*readout = (struct readout){ 0 };
}

/*
 * Listed targets, unlike those of a glob, are all that the set has: with none open it has failed.
 */
static bool lacks_room(const struct engine *engine)
{
	return engine->n_omitted > 0 && engine->n_fds == 0 && !engine_follows_globs(engine);
}

static const char *back_end_note(const struct engine *engine)
{
	return engine->data && engine->ops->note ? engine->ops->note(engine) : NULL;
}

/* Why no row has the column in the interval that is ending, if that is so. */
static enum reason interval_reason(const struct engine *engine, const struct column *column)
{
	if (engine_has_failed(engine))
		return REASON_FAILED;
	if (column->refusal)
		return column->refusal;
	if (column->fresh)
		return REASON_PENDING;
	if (!engine->was_enabled)
		return REASON_DISABLED;
	if (!engine->was_unpaused && engine->plan.units[column->unit].n_counters > 0)
		return REASON_PAUSED;
	return lacks_room(engine) ? REASON_FAILED : REASON_NONE;
}

static HOT int list_rows(struct readout *readout, const struct engine *engine)
{
	size_t count = engine->rows.count;
	struct row *row;

	if (ARRAY_RESERVE(readout->rows, readout->rows_capacity, count) < 0 ||
	    ARRAY_RESERVE(readout->values, readout->values_capacity,
	                  count * engine->plan.n_columns) < 0)
		return -ENOMEM;
	readout->n_rows = 0;
	DL_FOREACH (engine->rows.list, row)
		if (!row->hidden)
			readout->rows[readout->n_rows++] = row;
	return 0;
}

static void review_column(struct column *column, bool starved, bool ran)
{
	column->starved = starved;
	if (ran && TAKE(column->stuck, false))
		free(TAKE_PTR(column->note));
}

/* What an event says in a row where no counter served it. */
static enum reason absence_in(const struct engine *engine, const struct row *row)
{
	if (row->absence)
		return row->absence;
	if (!engine->ready)
		return REASON_PENDING;
	return engine->data && engine->ops->absence ? engine->ops->absence(engine) : REASON_NONE;
}

static HOT void fill_values(struct readout *readout, struct engine *engine, bool commit)
{
	size_t n_columns = engine->plan.n_columns;
	struct value *value = readout->values;
	struct {
		enum reason reason;
		bool fresh, stuck, starved, ran;
	} columns[n_columns + 1];

	for (size_t i = 0; i < n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];

		columns[i].reason = interval_reason(engine, column);
		columns[i].fresh = column->fresh;
		columns[i].stuck = column->stuck;
		columns[i].starved = columns[i].ran = false;
	}
	for (size_t r = 0; r < readout->n_rows; r++) {
		struct row *row = readout->rows[r];

		for (size_t i = 0; i < n_columns; i++, value++) {
			struct tally *tally = &row->tallies[i];
			enum reason reason = columns[i].reason;

			if (columns[i].fresh)
				tally_restart(tally);
			if (!reason && !tally->served)
				reason = absence_in(engine, row);
			/* An idle task would otherwise give a 0 for a group that cannot run. */
			if (!reason && columns[i].stuck && tally->measured == 0)
				reason = REASON_UNSCHEDULED;
			columns[i].ran |= tally->measured > 0;
			*value = commit ? tally_close(tally, reason) : tally_peek(tally, reason);
			columns[i].starved |= value->reason == REASON_UNSCHEDULED;
		}
		/* It is being shown for the last time, which is what a saved state must say. */
		row->hidden = commit && row->gone;
	}
	for (size_t i = 0; commit && i < n_columns; i++)
		review_column(&engine->plan.columns[i], columns[i].starved, columns[i].ran);
}

static void begin_interval(struct engine *engine)
{
	engine->was_enabled = engine->enabled;
	engine->was_unpaused = engine->enabled && !engine->paused;
}

HOT int readout_tick(struct readout *readout, struct engine *engine)
{
	if (list_rows(readout, engine) < 0)
		return -ENOMEM;
	fill_values(readout, engine, true);
	begin_interval(engine);
	return 0;
}

HOT void readout_done(struct engine *engine)
{
	struct row *row;

	DL_FOREACH (engine->rows.list, row)
		row->cut_short = row->hidden;
	rows_sweep(&engine->rows);
	ENGINE_CALL(engine, ticked, engine);
}

int readout_peek(struct readout *readout, struct engine *engine, uint64_t now_usec)
{
	size_t size = engine->plan.n_columns * sizeof(struct tally);
	const char *saved;
	struct row *row;

	buffer_reset(&engine->scratch);
	DL_FOREACH (engine->rows.list, row)
		buffer_add(&engine->scratch, row->tallies, size);
	if (engine->scratch.failed || list_rows(readout, engine) < 0)
		return -ENOMEM;
	engine_collect(engine, now_usec, false);
	fill_values(readout, engine, false);
	saved = engine->scratch.data;
	DL_FOREACH (engine->rows.list, row) {
		memcpy(row->tallies, saved, size);
		saved += size;
	}
	return 0;
}

bool readout_has_fresh(const struct engine *engine)
{
	for (size_t i = 0; i < engine->plan.n_columns; i++)
		if (engine->plan.columns[i].fresh && !engine->plan.columns[i].refusal)
			return !engine_has_failed(engine);
	return false;
}

void readout_begin(struct engine *engine, bool first)
{
	struct row *row;

	for (size_t i = 0; i < engine->plan.n_columns; i++)
		if (TAKE(engine->plan.columns[i].fresh, false) || first)
			DL_FOREACH (engine->rows.list, row)
				tally_restart(&row->tallies[i]);
	if (!first)
		return;
	DL_FOREACH (engine->rows.list, row)
		row->cut_short = row->hidden;
	begin_interval(engine);
}

bool readout_failure(const struct engine *engine, struct error *why, struct origin *origin)
{
	const struct column *culprit = NULL;

	if (engine_has_failed(engine)) {
		*why = engine->failure;
		*origin = engine->failure_origin;
		return true;
	}
	*origin = engine->config->origin;
	for (size_t i = 0; i < engine->plan.n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];

		if (!column->refusal) {
			culprit = NULL;
			break;
		}
		/* An event that the machine lacks is nobody's mistake. */
		if (!culprit && column->refusal != REASON_UNSUPPORTED)
			culprit = column;
	}
	if (culprit) {
		error_format(why, "%s", culprit->note ?: reason_name(culprit->refusal));
		*origin = engine->config->event_origins[culprit - engine->plan.columns];
	} else if (lacks_room(engine)) {
		error_format(why, "%s", back_end_note(engine) ?: "no target could be opened");
	}
	return culprit || lacks_room(engine);
}

void readout_note(const struct engine *engine, struct error *note)
{
	const char *fallback = engine->fallback.message, *other = back_end_note(engine);

	error_format(note, "%s%s%s%s", fallback[0] ? "not using BPF: " : "", fallback,
	             fallback[0] && other ? "; " : "", other ?: "");
}

enum reason readout_column(const struct engine *engine, size_t index, const char **ret_note)
{
	const struct column *column = &engine->plan.columns[index];

	*ret_note = column->note;
	if (column->refusal)
		return column->refusal;
	if (engine_has_failed(engine) || lacks_room(engine))
		return REASON_FAILED;
	if (engine->n_omitted > 0 && !column->opened && column->event->n_parts > 0) {
		*ret_note = back_end_note(engine);
		return REASON_FAILED;
	}
	if (!engine->enabled)
		return REASON_DISABLED;
	if (engine->paused && engine->plan.units[column->unit].n_counters > 0)
		return REASON_PAUSED;
	if (column->stuck)
		return REASON_UNSCHEDULED;
	if (column->starved && !engine->plan.rotating)
		*ret_note =
		        "it got no hardware counter in the last interval: other users hold them";
	return REASON_NONE;
}
