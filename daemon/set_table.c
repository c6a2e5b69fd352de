#include "set_table.h"

void set_table_clear(struct set_table *table)
{
	for (size_t i = 0; table->sets && i < set_table_count(table); i++)
		set_free(table->sets[i]);
	free(TAKE_PTR(table->sets));
	config_free(TAKE_PTR(table->config));
}

struct set *set_table_find(const struct set_table *table, const char *name)
{
	for (size_t i = 0; i < set_table_count(table); i++)
		if (strcmp(table->config->sets[i]->name, name) == 0)
			return table->sets[i];
	return NULL;
}

int set_table_make_set(const struct set_table *table, struct set_config *config,
                       const struct saved_set *saved, struct set **ret)
{
	return set_new(table->host, config, table->ops, table->userdata, saved, ret);
}
