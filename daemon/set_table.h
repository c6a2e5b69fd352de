/* The running sets, with their config and all that it takes to make another. */
#pragma once

#include "config/config.h"
#include "set/set.h"

struct set_table {
	/* Not owned. They are passed to set_new(). */
	struct host *host;
	const struct set_ops *ops;
	void *userdata;

	struct config *config;
	/* One for each set of the config, in its order. NULL where it has not been made yet. */
	struct set **sets;
};

/* Frees the sets and the config. */
void set_table_clear(struct set_table *table);

static inline size_t set_table_count(const struct set_table *table)
{
	return table->config->n_sets;
}

/* NULL if there is none. */
struct set *set_table_find(const struct set_table *table, const char *name);

/* set_new() with the table's host and callbacks. The set is not put in the table. */
int set_table_make_set(const struct set_table *table, struct set_config *config,
                       const struct saved_set *saved, struct set **ret);
