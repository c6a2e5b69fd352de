/*
 * The state of each rule on each row of a set, and its saved form for a reload or restart. What
 * changes a state is in alert_states.h.
 */
#pragma once

#include "base/hash.h"
#include "set/sample.h"

/* Stands for the set among the rows, whose serials begin at 1. */
#define ALERT_SET_SERIAL 0

struct alert_rule {
	const struct alert_config *config;
	char *identity;
	/* Stands in for a rule that a reload took away, until what it fired has resolved. */
	struct alert_config retired;
	char *retired_unit;
	/* Its place among the rules that were loaded, from 1; or 0. */
	size_t saved_place;
};

struct alert_firing {
	/* Of its first record and its last. */
	uint64_t number, last_record;
	/* The clock's offset and the value when it began. */
	int64_t offset_usec;
	double value;
};

struct alert_state {
	/* For how long the condition has held. */
	uint64_t held_usec;
	bool firing;
	uint64_t since_usec;
	double value;
	struct alert_firing history;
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
	struct alert_state by_rule[];
};

struct alert_table {
	const struct set_config *config;
	/* The config's rules, then the retired ones. */
	struct alert_rule *rules;
	size_t n_rules;
	char epoch[EPOCH_SIZE];
	struct alert_row *rows;
};

/* With room for so many retired rules. Clear it even on failure. */
int alert_table_init(struct alert_table *table, const struct set_config *config,
                     size_t max_retired);
void alert_table_clear(struct alert_table *table);

/* Both can return NULL. */
struct alert_row *alert_table_find(const struct alert_table *table, uint64_t serial);
struct alert_row *alert_table_add(struct alert_table *table, uint64_t serial, const char *key);
void alert_table_remove(struct alert_table *table, struct alert_row *row);

void alert_table_drop_retired_rules(struct alert_table *table);

/* Out of memory, the old text stays. */
void alert_row_keep_names(struct alert_row *row, const struct sample_row *measured);

/* The rules, and the states that are pending or firing. Loading takes the place of the init. */
void alert_table_save(const struct alert_table *table, struct buffer *out);
int alert_table_load(struct alert_table *table, const struct set_config *config,
                     struct snapshot *in);

/* The names of the rows that have a state. Loading them takes all that is left of `in`. */
void alert_table_save_names(const struct alert_table *table, struct buffer *out);
int alert_table_load_names(struct alert_table *table, struct snapshot *in);

/* Likewise, what records need to know of each firing. */
void alert_table_save_firings(const struct alert_table *table, struct buffer *out);
int alert_table_load_firings(struct alert_table *table, struct snapshot *in);
