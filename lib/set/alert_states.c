#include "set/alert_states.h"

#include <math.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

struct rule {
	const struct alert_config *config;
	char *identity;
	/* Stands in for a rule that a reload took away, until what it fired has resolved. */
	struct alert_config retired;
	char *retired_unit;
	/* Its place among the rules that were loaded, from 1; or 0. */
	size_t saved_place;
};

struct firing {
	/* Of its first record and its last. */
	uint64_t number, last_record;
	/* The clock's offset and the value when it began. */
	int64_t offset_usec;
	double value;
};

struct state {
	/* For how long the condition has held. */
	uint64_t held_usec;
	bool firing;
	uint64_t since_usec;
	double value;
	struct firing history;
};

/* Made when a condition first holds and kept until the row goes, so flapping allocates nothing. */
struct alert_row {
	uint64_t serial;
	char *key;
	/* Copies, since an alert may resolve after its row has gone. */
	char *name;
	char *labels[LABEL_COUNT];
	bool present;
	UT_hash_handle hh;
	struct state by_rule[];
};

struct alert_states {
	const struct set_config *config;
	struct alert_ring *ring;
	/* The config's rules, then the retired ones. */
	struct rule *rules;
	size_t n_rules;
	char epoch[EPOCH_SIZE];
	struct alert_row *rows;
};

static struct alert_row *find_row(const struct alert_states *states, uint64_t serial)
{
	struct alert_row *row;

	HASH_FIND(hh, states->rows, &serial, sizeof(serial), row);
	return row;
}

static struct alert_row *add_row(struct alert_states *states, uint64_t serial, const char *key)
{
	size_t states_size = states->n_rules * sizeof(struct state), key_size = strlen(key) + 1;
	AUTO_FREE struct alert_row *row = calloc(1, sizeof(*row) + states_size + key_size);

	if (!row)
		return NULL;
	row->serial = serial;
	row->key = memcpy((char *)row->by_rule + states_size, key, key_size);
	HASH_ADD(hh, states->rows, serial, sizeof(serial), row);
	return HASH_ADDED(row) ? TAKE_PTR(row) : NULL;
}

/* Out of memory, the old text stays until the next tick. */
static void keep_names(struct alert_row *row, const struct sample_row *measured)
{
	text_replace(&row->name, measured->name);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		text_replace(&row->labels[label], measured->labels[label]);
}

static void tell(const struct alert_states *states, const struct alert_row *row, size_t rule,
                 const struct alert_listener *listener)
{
	const struct state *state = &row->by_rule[rule];
	const struct alert alert = {
		.set = states->config->name,
		.rule = states->rules[rule].config,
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
	const struct alert_config *config = states->rules[rule].config;
	const struct state *state = &row->by_rule[rule];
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
	row->by_rule[rule] = (struct state){ .since_usec = listener->time_usec, .value = value };
	if (was_firing)
		tell(states, row, rule, listener);
}

static void free_row(struct alert_states *states, struct alert_row *row)
{
	/* The analyser cannot see that a table with an element has a head. */
	if (states->rows)
		HASH_DEL(states->rows, row);
	keep_names(row, &(struct sample_row){ 0 });
	free(row);
}

static void remove_row(struct alert_states *states, struct alert_row *row,
                       const struct alert_listener *listener)
{
	for (size_t i = 0; i < states->n_rules; i++)
		resolve(states, row, i, NAN, listener);
	free_row(states, row);
}

static void rule_clear(struct rule *rule)
{
	free(rule->identity);
	free(rule->retired.name);
	free(rule->retired.text);
	free(rule->retired_unit);
}

/* Returns the index of the rule that takes over a saved one's states. */
static int load_rule(struct alert_states *states, struct snapshot *in)
{
	const char *identity = snapshot_get_string(in), *name = snapshot_get_string(in);
	const char *text = snapshot_get_string(in);
	struct alert_config retired = { .above = snapshot_get(in) };
	struct rule *rule = &states->rules[states->n_rules];

	retired.threshold = snapshot_get_double(in);
	retired.for_usec = snapshot_get(in);
	if (!identity || !name || !text)
		return -EBADMSG;
	for (size_t i = 0; i < states->config->n_alerts; i++)
		if (strcmp(states->rules[i].identity, identity) == 0)
			return (int)i;

	retired.name = strdup(name);
	retired.text = strdup(text);
	*rule = (struct rule){ &rule->retired, strdup(identity), .retired = retired };
	states->n_rules++;
	return rule->identity && retired.name && retired.text ? (int)states->n_rules - 1 : -ENOMEM;
}

static int load_state(struct alert_states *states, struct snapshot *in, const int *rules,
                      size_t n_rules)
{
	uint64_t serial = snapshot_get(in);
	const char *key = snapshot_get_string(in);
	size_t rule = snapshot_get_below(in, n_rules);
	struct state state = { .held_usec = snapshot_get(in) };
	struct alert_row *row;

	state.firing = snapshot_get(in);
	state.since_usec = snapshot_get(in);
	state.value = snapshot_get_double(in);
	if (!key || in->failed)
		return -EBADMSG;
	row = find_row(states, serial) ?: add_row(states, serial, key);
	if (!row)
		return -ENOMEM;
	row->by_rule[rules[rule]] = state;
	states->rules[rules[rule]].retired.of_set = serial == ALERT_SET_SERIAL;
	return 0;
}

static int load(struct alert_states *states, struct snapshot *in, size_t n_rules)
{
	AUTO_FREE int *rules = calloc(n_rules + 1, sizeof(*rules));
	struct snapshot held;
	int r = 0;

	if (!rules)
		return -ENOMEM;
	snprintf(states->epoch, sizeof(states->epoch), "%s", snapshot_get_string(in) ?: "");
	for (size_t i = 0; r >= 0 && i < n_rules; i++)
		if ((r = rules[i] = load_rule(states, in)) >= 0)
			states->rules[r].saved_place = i + 1;
	held = snapshot_get_section(in);
	while (r >= 0 && held.size > 0)
		r = load_state(states, &held, rules, n_rules);
	if (r < 0)
		return r;
	return in->failed ? -EBADMSG : 0;
}

DEFINE_AUTO(alert_states, alert_states_free)

int alert_states_new(const struct set_config *config, struct alert_ring *ring,
                     struct snapshot *saved, struct alert_states **ret)
{
	size_t n_saved = saved ? snapshot_get_count(saved) : 0;
	AUTO(alert_states) states = calloc(1, sizeof(*states));
	int r;

	if (!states)
		return -ENOMEM;
	states->config = config;
	states->ring = ring;
	states->rules = calloc(config->n_alerts + n_saved + 1, sizeof(*states->rules));
	if (!states->rules)
		return -ENOMEM;
	if ((config->n_alerts > 0 || n_saved > 0) && alert_ring_reserve(ring) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < config->n_alerts; i++) {
		struct rule *rule = &states->rules[states->n_rules++];
		struct buffer identity = { 0 };

		alert_config_identity(&config->alerts[i], &identity);
		rule->config = &config->alerts[i];
		rule->identity = buffer_take_string(&identity);
		if (!rule->identity)
			return -ENOMEM;
	}
	r = saved ? load(states, saved, n_saved) : 0;
	if (r < 0)
		return r;
	*ret = TAKE_PTR(states);
	return 0;
}

void alert_states_free(struct alert_states *states)
{
	struct alert_row *row, *next;

	if (!states)
		return;
	HASH_ITER (hh, states->rows, row, next)
		free_row(states, row);
	for (size_t i = 0; i < states->n_rules; i++)
		rule_clear(&states->rules[i]);
	free(states->rules);
	free(states);
}

static bool is_held(const struct state *state)
{
	return state->firing || state->held_usec > 0;
}

HOT void alert_states_save(const struct alert_states *states, struct buffer *out)
{
	size_t n_rules = states->rows ? states->n_rules : 0, section;

	snapshot_put(out, n_rules);
	snapshot_put_string(out, states->epoch);
	for (size_t i = 0; i < n_rules; i++) {
		const struct alert_config *config = states->rules[i].config;

		snapshot_put_string(out, states->rules[i].identity);
		snapshot_put_string(out, config->name);
		snapshot_put_string(out, config->text);
		snapshot_put(out, config->above);
		snapshot_put_double(out, config->threshold);
		snapshot_put(out, config->for_usec);
	}
	section = snapshot_begin_section(out);
	for (const struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < n_rules; i++) {
			const struct state *state = &row->by_rule[i];

			if (!is_held(state))
				continue;
			snapshot_put(out, row->serial);
			snapshot_put_string(out, row->key);
			snapshot_put(out, i);
			snapshot_put(out, state->held_usec);
			snapshot_put(out, state->firing);
			snapshot_put(out, state->since_usec);
			snapshot_put_double(out, state->value);
		}
	snapshot_end_section(out, section);
}

HOT void alert_states_save_names(const struct alert_states *states, struct buffer *out)
{
	for (const struct alert_row *row = states->rows; row; row = row->hh.next) {
		bool held = false;

		for (size_t i = 0; i < states->n_rules; i++)
			held |= is_held(&row->by_rule[i]);
		if (!held)
			continue;
		SNAPSHOT_PUT(out, row->serial, LABEL_COUNT);
		snapshot_put_string(out, row->name);
		for (enum label label = 0; label < LABEL_COUNT; label++)
			snapshot_put_string(out, row->labels[label]);
	}
}

static void load_names(struct alert_states *states, struct snapshot *in)
{
	struct alert_row *row = find_row(states, snapshot_get(in));
	size_t n_labels = snapshot_get_count(in);
	struct sample_row saved = { .name = snapshot_get_string(in) };

	for (size_t i = 0; i < n_labels; i++) {
		const char *text = snapshot_get_string(in);

		if (i < LABEL_COUNT)
			saved.labels[i] = text;
	}
	if (row)
		keep_names(row, &saved);
}

int alert_states_load_names(struct alert_states *states, struct snapshot *in)
{
	while (in->size > 0 && !in->failed)
		load_names(states, in);
	return in->failed ? -EBADMSG : 0;
}

HOT void alert_states_save_firings(const struct alert_states *states, struct buffer *out)
{
	for (const struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->n_rules; i++) {
			const struct firing *firing = &row->by_rule[i].history;

			if (!row->by_rule[i].firing)
				continue;
			SNAPSHOT_PUT(out, row->serial, i + 1, firing->number, firing->last_record,
			             (uint64_t)firing->offset_usec);
			snapshot_put_double(out, firing->value);
			snapshot_put_string(out, states->rules[i].config->unit);
		}
}

static void load_firing(struct alert_states *states, struct snapshot *in)
{
	struct alert_row *row = find_row(states, snapshot_get(in));
	uint64_t place = snapshot_get(in);
	struct firing firing = { .number = snapshot_get(in) };
	const char *unit;

	firing.last_record = snapshot_get(in);
	firing.offset_usec = (int64_t)snapshot_get(in);
	firing.value = snapshot_get_double(in);
	unit = snapshot_get_string(in);
	for (size_t i = 0; row && i < states->n_rules; i++) {
		struct rule *rule = &states->rules[i];

		if (rule->saved_place != place)
			continue;
		row->by_rule[i].history = firing;
		if (rule->config == &rule->retired && text_replace(&rule->retired_unit, unit))
			rule->retired.unit = rule->retired_unit;
	}
}

int alert_states_load_firings(struct alert_states *states, struct snapshot *in)
{
	while (in->size > 0 && !in->failed)
		load_firing(states, in);
	return in->failed ? -EBADMSG : 0;
}

void alert_states_record_new(struct alert_states *states, uint64_t time_usec)
{
	for (struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->n_rules; i++) {
			struct state *state = &row->by_rule[i];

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
	for (struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->n_rules; i++) {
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

	for (const struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->n_rules; i++) {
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
	bool same_epoch = strcmp(states->epoch, sample->layout->epoch) == 0;
	struct alert_row *row, *next;

	/* The only rows to have left were gone, and have been removed. */
	if (same_epoch && sample->changed)
		return true;
	for (size_t i = 0; same_epoch && states->rows && i < sample->n_rows; i++)
		if ((row = find_row(states, sample->rows[i].serial)))
			row->present = true;
	if (same_epoch && (row = find_row(states, ALERT_SET_SERIAL)))
		row->present = true;
	HASH_ITER (hh, states->rows, row, next) {
		for (size_t i = states->config->n_alerts; i < states->n_rules; i++)
			resolve(states, row, i, NAN, listener);
		if (!TAKE(row->present, false))
			remove_row(states, row, listener);
	}
	while (states->n_rules > states->config->n_alerts)
		rule_clear(&states->rules[--states->n_rules]);
	memcpy(states->epoch, sample->layout->epoch, sizeof(states->epoch));
	return same_epoch;
}

void alert_states_update_names(struct alert_states *states, const struct sample_row *measured)
{
	struct alert_row *row = find_row(states, measured->serial);

	if (row)
		keep_names(row, measured);
}

void alert_states_hold(struct alert_states *states, const struct sample *sample,
                       const struct sample_row *measured, size_t rule, double value,
                       const struct alert_listener *listener)
{
	uint64_t for_usec = states->rules[rule].config->for_usec;
	/* Three ticks of a second may add up to a hair under three seconds. */
	uint64_t slack_usec = MIN(sample->layout->interval_usec, for_usec) / 10;
	struct alert_row *row = find_row(states, measured->serial);
	struct state *state;

	if (!row && (row = add_row(states, measured->serial, measured->key)))
		keep_names(row, measured);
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
	state->history = (struct firing){ .offset_usec = alert_ring_clock(states->ring).offset_usec,
		                          .value = value };
	add_record(states, row, rule, ALERT_FIRED, sample->time_usec);
	tell(states, row, rule, listener);
}

void alert_states_resolve(struct alert_states *states, const struct sample_row *measured,
                          size_t rule, double value, const struct alert_listener *listener)
{
	struct alert_row *row = find_row(states, measured->serial);

	if (row)
		resolve(states, row, rule, value, listener);
}

void alert_states_remove(struct alert_states *states, const struct sample_row *measured,
                         const struct alert_listener *listener)
{
	struct alert_row *row = find_row(states, measured->serial);

	if (row)
		remove_row(states, row, listener);
}

void alert_states_remove_all(struct alert_states *states, const struct alert_listener *listener)
{
	struct alert_row *row, *next;

	HASH_ITER (hh, states->rows, row, next)
		remove_row(states, row, listener);
}

void alert_states_tell_firing(const struct alert_states *states,
                              const struct alert_listener *listener)
{
	for (const struct alert_row *row = states->rows; row; row = row->hh.next)
		for (size_t i = 0; i < states->n_rules; i++)
			if (row->by_rule[i].firing)
				tell(states, row, i, listener);
}
