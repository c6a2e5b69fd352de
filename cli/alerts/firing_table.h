/* Firings for people: a line for each under its day, and then the rules that they fired under. */
#pragma once

#include <jansson.h>

#include "output/human.h"
#include "output/table.h"

/* Start from { 0 }. */
struct firing_table {
	struct table table;
	/* Of the last line. */
	struct human day;
	/* Its keys are the rules so far. */
	json_t *rules;
	bool has_unknown;
};

void firing_table_clear(struct firing_table *table);

/* An array of Firings. More may follow. 0 or -ENOMEM. */
int firing_table_print(struct firing_table *table, const json_t *firings);

/* After the last line. */
int firing_table_print_notes(const struct firing_table *table);
