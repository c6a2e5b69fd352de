#include "set/alert_table.h"

#include <errno.h>

#include "base/text.h"

int alert_table_init(struct alert_table *table, const struct set_config *config, size_t max_retired)
{
	*table = (struct alert_table){
		.config = config,
		.rules = calloc(config->n_alerts + max_retired + 1, sizeof(*table->rules)),
	};
	if (!table->rules)
		return -ENOMEM;
	for (size_t i = 0; i < config->n_alerts; i++) {
		struct alert_rule *rule = &table->rules[table->n_rules++];
		struct buffer identity = { 0 };

		alert_config_identity(&config->alerts[i], &identity);
		rule->config = &config->alerts[i];
		rule->identity = buffer_take_string(&identity);
		if (!rule->identity)
			return -ENOMEM;
	}
	return 0;
}

static void rule_clear(struct alert_rule *rule)
{
	free(rule->identity);
	free(rule->retired.name);
	free(rule->retired.text);
	free(rule->retired_unit);
}

void alert_table_clear(struct alert_table *table)
{
	struct alert_row *row, *next;

	HASH_ITER (hh, table->rows, row, next)
		alert_table_remove(table, row);
	for (size_t i = 0; i < table->n_rules; i++)
		rule_clear(&table->rules[i]);
	free(table->rules);
	*table = (struct alert_table){ 0 };
}

struct alert_row *alert_table_find(const struct alert_table *table, uint64_t serial)
{
	struct alert_row *row;

	HASH_FIND(hh, table->rows, &serial, sizeof(serial), row);
	return row;
}

struct alert_row *alert_table_add(struct alert_table *table, uint64_t serial, const char *key)
{
	size_t states_size = table->n_rules * sizeof(struct alert_state),
	       key_size = strlen(key) + 1;
	AUTO_FREE struct alert_row *row = calloc(1, sizeof(*row) + states_size + key_size);

	if (!row)
		return NULL;
	row->serial = serial;
	row->key = memcpy((char *)row->by_rule + states_size, key, key_size);
	HASH_ADD(hh, table->rows, serial, sizeof(serial), row);
	return HASH_ADDED(row) ? TAKE_PTR(row) : NULL;
}

void alert_row_keep_names(struct alert_row *row, const struct sample_row *measured)
{
	text_replace(&row->name, measured->name);
	for (enum label label = 0; label < LABEL_COUNT; label++)
		text_replace(&row->labels[label], measured->labels[label]);
}

void alert_table_remove(struct alert_table *table, struct alert_row *row)
{
	/* The analyser cannot see that a table with an element has a head. */
	if (table->rows)
		HASH_DEL(table->rows, row);
	alert_row_keep_names(row, &(struct sample_row){ 0 });
	free(row);
}

void alert_table_drop_retired_rules(struct alert_table *table)
{
	while (table->n_rules > table->config->n_alerts)
		rule_clear(&table->rules[--table->n_rules]);
}
