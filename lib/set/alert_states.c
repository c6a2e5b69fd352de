#include "set/alert_states.h"

#include <math.h>
#include <sys/param.h>

static void tell(const struct alert_states *states, const struct alert_row *row, size_t rule,
                 const struct alert_listener *listener)
{
	const struct alert_state *state = &row->by_rule[rule];
	const struct alert alert = {
		.set = states->table.config->name,
		.rule = states->table.rules[rule].config,
		.key = row->key,
		.row_name = row->name,
		.labels = (const char *const *)row->labels,
		.firing = state->firing,
		.value = state->value,
		.time_usec = state->since_usec,
	};

	if (listener->callback)
		listener->callback(listener->userdata, &alert);
}

static struct alert_record make_record(const struct alert_states *states,
                                       const struct alert_row *row, size_t rule,
                                       enum alert_event event, uint64_t time_usec)
{
	const struct alert_config *config = states->table.rules[rule].config;
	const struct alert_state *state = &row->by_rule[rule];
	struct alert_record record = {
		.firing = state->history.number,
		.event = event,
		.time_usec = time_usec,
		.value = state->value,
		.since_usec = state->since_usec,
		.since_offset_usec = state->history.offset_usec,
		.first_value = state->history.value,
		.name = config->name,
		.rule = config->text,
		.key = row->key,
		.unit = config->unit,
		.row_name = row->name,
	};

	memcpy(record.labels, row->labels, sizeof(record.labels));
	alert_ring_stamp(states->ring, &record);
	return record;
}

static void add_record(const struct alert_states *states, struct alert_row *row, size_t rule,
                       enum alert_event event, uint64_t time_usec)
{
	struct alert_record record = make_record(states, row, rule, event, time_usec);

	row->by_rule[rule].history.number = record.firing;
	row->by_rule[rule].history.last_record = record.number;
	alert_ring_add(states->ring, &record);
}

static void resolve(const struct alert_states *states, struct alert_row *row, size_t rule,
                    double value, const struct alert_listener *listener)
{
	bool was_firing = row->by_rule[rule].firing;

	if (was_firing) {
		row->by_rule[rule].value = value;
		add_record(states, row, rule, ALERT_RESOLVED, listener->time_usec);
	}
	row->by_rule[rule] =
	        (struct alert_state){ .since_usec = listener->time_usec, .value = value };
	if (was_firing)
		tell(states, row, rule, listener);
}

static void remove_row(struct alert_states *states, struct alert_row *row,
                       const struct alert_listener *listener)
{
	for (size_t i = 0; i < states->table.n_rules; i++)
		resolve(states, row, i, NAN, listener);
	alert_table_remove(&states->table, row);
}

void alert_states_record_new(struct alert_states *states, uint64_t time_usec)
{
	for (struct alert_row *row = states->table.rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->table.n_rules; i++) {
			struct alert_state *state = &row->by_rule[i];

			if (!state->firing || state->history.number != 0)
				continue;
			state->history.offset_usec = alert_ring_clock(states->ring).offset_usec;
			state->history.value = NAN;
			add_record(states, row, i, ALERT_ONGOING, time_usec);
		}
}

HOT void alert_states_checkpoint(struct alert_states *states, uint64_t time_usec)
{
	uint64_t begin = alert_ring_begin_checkpoint(states->ring, time_usec);

	if (begin == 0)
		return;
	for (struct alert_row *row = states->table.rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->table.n_rules; i++) {
			if (!row->by_rule[i].firing || row->by_rule[i].history.last_record >= begin)
				continue;
			/* It must not push out a change that waits for the disk. */
			if (alert_ring_is_filling(states->ring))
				return;
			add_record(states, row, i, ALERT_ONGOING, time_usec);
		}
	alert_ring_end_checkpoint(states->ring);
}

void alert_states_copy_current(const struct alert_states *states, struct wall_clock clock,
                               uint64_t time_usec, struct buffer *out)
{
	uint64_t count = 0;

	for (const struct alert_row *row = states->table.rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->table.n_rules; i++) {
			struct alert_record record;

			if (!row->by_rule[i].firing)
				continue;
			record = make_record(states, row, i, ALERT_CURRENT, time_usec);
			record.number += count++;
			if (!wall_clock_equal(record.clock, clock))
				record.clock = clock;
			alert_record_save(&record, out);
		}
}

HOT bool alert_states_sweep(struct alert_states *states, const struct sample *sample,
                            const struct alert_listener *listener)
{
	bool same_epoch = strcmp(states->table.epoch, sample->layout->epoch) == 0;
	struct alert_row *row, *next;

	/* The only rows to have left were gone, and have been removed. */
	if (same_epoch && sample->changed)
		return true;
	for (size_t i = 0; same_epoch && states->table.rows && i < sample->n_rows; i++)
		if ((row = alert_table_find(&states->table, sample->rows[i].serial)))
			row->present = true;
	if (same_epoch && (row = alert_table_find(&states->table, ALERT_SET_SERIAL)))
		row->present = true;
	HASH_ITER (hh, states->table.rows, row, next) {
		for (size_t i = states->table.config->n_alerts; i < states->table.n_rules; i++)
			resolve(states, row, i, NAN, listener);
		if (!TAKE(row->present, false))
			remove_row(states, row, listener);
	}
	alert_table_drop_retired_rules(&states->table);
	memcpy(states->table.epoch, sample->layout->epoch, sizeof(states->table.epoch));
	return same_epoch;
}

void alert_states_update_names(struct alert_states *states, const struct sample_row *measured)
{
	struct alert_row *row = alert_table_find(&states->table, measured->serial);

	if (row)
		alert_row_keep_names(row, measured);
}

void alert_states_hold(struct alert_states *states, const struct sample *sample,
                       const struct sample_row *measured, size_t rule, double value,
                       const struct alert_listener *listener)
{
	uint64_t for_usec = states->table.rules[rule].config->for_usec;
	/* Three ticks of a second may add up to a hair under three seconds. */
	uint64_t slack_usec = MIN(sample->layout->interval_usec, for_usec) / 10;
	struct alert_row *row = alert_table_find(&states->table, measured->serial);
	struct alert_state *state;

	if (!row && (row = alert_table_add(&states->table, measured->serial, measured->key)))
		alert_row_keep_names(row, measured);
	/* Out of memory, it is tried again on the next tick. */
	if (!row)
		return;
	state = &row->by_rule[rule];
	state->value = value;
	state->held_usec += sample->duration_usec;
	if (state->firing || state->held_usec < for_usec - slack_usec)
		return;
	state->firing = true;
	state->since_usec = sample->time_usec;
	state->history =
	        (struct alert_firing){ .offset_usec = alert_ring_clock(states->ring).offset_usec,
		                       .value = value };
	add_record(states, row, rule, ALERT_FIRED, sample->time_usec);
	tell(states, row, rule, listener);
}

void alert_states_resolve(struct alert_states *states, const struct sample_row *measured,
                          size_t rule, double value, const struct alert_listener *listener)
{
	struct alert_row *row = alert_table_find(&states->table, measured->serial);

	if (row)
		resolve(states, row, rule, value, listener);
}

void alert_states_remove(struct alert_states *states, const struct sample_row *measured,
                         const struct alert_listener *listener)
{
	struct alert_row *row = alert_table_find(&states->table, measured->serial);

	if (row)
		remove_row(states, row, listener);
}

void alert_states_remove_all(struct alert_states *states, const struct alert_listener *listener)
{
	struct alert_row *row, *next;

	HASH_ITER (hh, states->table.rows, row, next)
		remove_row(states, row, listener);
}

void alert_states_tell_firing(const struct alert_states *states,
                              const struct alert_listener *listener)
{
	for (const struct alert_row *row = states->table.rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->table.n_rules; i++)
			if (row->by_rule[i].firing)
				tell(states, row, i, listener);
}
