/*
 * The keys `metric.NAME` and `alert.NAME`. They are collected as they come, and compiled once all
 * of the set's events are known.
 */
#pragma once

#include "config/lost_names.h"
#include "config/preset.h"
#include "config/set_config.h"

/* A metric or an alert as it was written. */
struct formula {
	const char *name;
	const struct ini_entry *entry;
	const struct preset *preset;
};

struct formula_list {
	struct formula *formulas;
	size_t count;
	size_t capacity;
};

/* Start with the first three, which it does not own. */
struct formula_reader {
	/* Has the events, and gets the metrics and alerts. */
	struct set_config *config;
	struct report *report;
	const struct lost_names *lost;

	struct formula_list metrics;
	struct formula_list alerts;
};

void formula_reader_clear(struct formula_reader *reader);

/* preset is NULL for the set's own keys. It and the entry must last until they are compiled. */
void formula_reader_add_metric(struct formula_reader *reader, const struct ini_entry *entry,
                               const struct preset *preset);
void formula_reader_add_alert(struct formula_reader *reader, const struct ini_entry *entry,
                              const struct preset *preset);

void formula_reader_compile(struct formula_reader *reader);
