/*
 * Turns one [set] section into a set_config. The set's own keys are read first, then its presets,
 * and metrics and alerts last, so the order in which keys are written does not matter.
 */
#pragma once

#include "config/preset.h"
#include "config/set_builder.h"

/* NULL if the section has a mistake; the report has them all. */
struct set_config *set_reader_read(const struct ini_section *section, struct event_catalog *catalog,
                                   struct report *report);

/* Whether a [set] takes the key. */
bool set_reader_has_key(const char *key);

/* The rest is shared with set_events.c and set_formulas.c alone. */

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

struct set_reader {
	struct set_builder builder;
	struct set_config *config;
	struct event_catalog *catalog;
	struct report *report;

	struct preset *presets;
	/* The one being read, or NULL for the set's own keys. */
	const struct preset *preset;

	/* The items of every `cpus` line, with commas; empty for "all". */
	struct buffer cpus;
	size_t n_cpu_items;

	struct formula_list metrics;
	struct formula_list alerts;

	/*
	 * One mistake should give one message. These are the events that could not be read, each
	 * with its NUL, and whether something was lost that may have held any name at all.
	 */
	struct buffer lost_names;
	bool lost_anything;
};

/* `events` and `event.NAME` */
void set_reader_add_events(struct set_reader *reader, const struct ini_entry *entry);
void set_reader_add_named_event(struct set_reader *reader, const struct ini_entry *entry);

/* `metric.NAME` and `alert.NAME`; they are compiled once all events are there. */
void set_reader_add_metric(struct set_reader *reader, const struct ini_entry *entry);
void set_reader_add_alert(struct set_reader *reader, const struct ini_entry *entry);
void set_reader_compile_formulas(struct set_reader *reader);

/* What follows the first dot of the key. */
static inline const char *entry_name(const struct ini_entry *entry)
{
	return strchr(entry->key, '.') + 1;
}
