/* The three saved sections of an alert table. Each is a released format. */
#include <errno.h>

#include "base/text.h"
#include "set/alert_table.h"

static bool is_held(const struct alert_state *state)
{
	return state->firing || state->held_usec > 0;
}

HOT void alert_table_save(const struct alert_table *table, struct buffer *out)
{
	size_t n_rules = table->rows ? table->n_rules : 0, section;

	snapshot_put(out, n_rules);
	snapshot_put_string(out, table->epoch);
	for (size_t i = 0; i < n_rules; i++) {
		const struct alert_config *config = table->rules[i].config;

		snapshot_put_string(out, table->rules[i].identity);
		snapshot_put_string(out, config->name);
		snapshot_put_string(out, config->text);
		snapshot_put(out, config->above);
		snapshot_put_double(out, config->threshold);
		snapshot_put(out, config->for_usec);
	}
	section = snapshot_begin_section(out);
	for (const struct alert_row *row = table->rows; row; row = row->hh.next)
		for (size_t i = 0; i < n_rules; i++) {
			const struct alert_state *state = &row->by_rule[i];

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

/* Returns the index of the rule that takes over a saved one's states. */
static int load_rule(struct alert_table *table, struct snapshot *in)
{
	const char *identity = snapshot_get_string(in), *name = snapshot_get_string(in);
	const char *text = snapshot_get_string(in);
	struct alert_config retired = { .above = snapshot_get(in) };
	struct alert_rule *rule = &table->rules[table->n_rules];

	retired.threshold = snapshot_get_double(in);
	retired.for_usec = snapshot_get(in);
	if (!identity || !name || !text)
		return -EBADMSG;
	for (size_t i = 0; i < table->config->n_alerts; i++)
		if (strcmp(table->rules[i].identity, identity) == 0)
			return (int)i;

	retired.name = strdup(name);
	retired.text = strdup(text);
	*rule = (struct alert_rule){ &rule->retired, strdup(identity), .retired = retired };
	table->n_rules++;
	return rule->identity && retired.name && retired.text ? (int)table->n_rules - 1 : -ENOMEM;
}

static int load_state(struct alert_table *table, struct snapshot *in, const int *rules,
                      size_t n_rules)
{
	uint64_t serial = snapshot_get(in);
	const char *key = snapshot_get_string(in);
	size_t rule = snapshot_get_below(in, n_rules);
	struct alert_state state = { .held_usec = snapshot_get(in) };
	struct alert_row *row;

	state.firing = snapshot_get(in);
	state.since_usec = snapshot_get(in);
	state.value = snapshot_get_double(in);
	if (!key || in->failed)
		return -EBADMSG;
	row = alert_table_find(table, serial) ?: alert_table_add(table, serial, key);
	if (!row)
		return -ENOMEM;
	row->by_rule[rules[rule]] = state;
	table->rules[rules[rule]].retired.of_set = serial == ALERT_SET_SERIAL;
	return 0;
}

int alert_table_load(struct alert_table *table, const struct set_config *config,
                     struct snapshot *in)
{
	size_t n_rules = snapshot_get_count(in);
	AUTO_FREE int *rules = calloc(n_rules + 1, sizeof(*rules));
	struct snapshot held;
	int r = 0;

	if (!rules || alert_table_init(table, config, n_rules) < 0)
		return -ENOMEM;
	snprintf(table->epoch, sizeof(table->epoch), "%s", snapshot_get_string(in) ?: "");
	for (size_t i = 0; r >= 0 && i < n_rules; i++)
		if ((r = rules[i] = load_rule(table, in)) >= 0)
			table->rules[r].saved_place = i + 1;
	held = snapshot_get_section(in);
	while (r >= 0 && held.size > 0)
		r = load_state(table, &held, rules, n_rules);
	if (r < 0)
		return r;
	return in->failed ? -EBADMSG : 0;
}

HOT void alert_table_save_names(const struct alert_table *table, struct buffer *out)
{
	for (const struct alert_row *row = table->rows; row; row = row->hh.next) {
		bool held = false;

		for (size_t i = 0; i < table->n_rules; i++)
			held |= is_held(&row->by_rule[i]);
		if (!held)
			continue;
		SNAPSHOT_PUT(out, row->serial, LABEL_COUNT);
		snapshot_put_string(out, row->name);
		for (enum label label = 0; label < LABEL_COUNT; label++)
			snapshot_put_string(out, row->labels[label]);
	}
}

static void load_names(struct alert_table *table, struct snapshot *in)
{
	struct alert_row *row = alert_table_find(table, snapshot_get(in));
	size_t n_labels = snapshot_get_count(in);
	struct sample_row saved = { .name = snapshot_get_string(in) };

	for (size_t i = 0; i < n_labels; i++) {
		const char *text = snapshot_get_string(in);

		if (i < LABEL_COUNT)
			saved.labels[i] = text;
	}
	if (row)
		alert_row_keep_names(row, &saved);
}

int alert_table_load_names(struct alert_table *table, struct snapshot *in)
{
	while (in->size > 0 && !in->failed)
		load_names(table, in);
	return in->failed ? -EBADMSG : 0;
}

HOT void alert_table_save_firings(const struct alert_table *table, struct buffer *out)
{
	for (const struct alert_row *row = table->rows; row; row = row->hh.next)
		for (size_t i = 0; i < table->n_rules; i++) {
			const struct alert_firing *firing = &row->by_rule[i].history;

			if (!row->by_rule[i].firing)
				continue;
			SNAPSHOT_PUT(out, row->serial, i + 1, firing->number, firing->last_record,
			             (uint64_t)firing->offset_usec);
			snapshot_put_double(out, firing->value);
			snapshot_put_string(out, table->rules[i].config->unit);
		}
}

static void load_firing(struct alert_table *table, struct snapshot *in)
{
	struct alert_row *row = alert_table_find(table, snapshot_get(in));
	uint64_t place = snapshot_get(in);
	struct alert_firing firing = { .number = snapshot_get(in) };
	const char *unit;

	firing.last_record = snapshot_get(in);
	firing.offset_usec = (int64_t)snapshot_get(in);
	firing.value = snapshot_get_double(in);
	unit = snapshot_get_string(in);
	for (size_t i = 0; row && i < table->n_rules; i++) {
		struct alert_rule *rule = &table->rules[i];

		if (rule->saved_place != place)
			continue;
		row->by_rule[i].history = firing;
		if (rule->config == &rule->retired && text_replace(&rule->retired_unit, unit))
			rule->retired.unit = rule->retired_unit;
	}
}

int alert_table_load_firings(struct alert_table *table, struct snapshot *in)
{
	while (in->size > 0 && !in->failed)
		load_firing(table, in);
	return in->failed ? -EBADMSG : 0;
}
