/*
 * How a set's events become kernel groups, and what is known of each on this machine.
 *
 * A column is one of the set's events, and a part one of its kernel events. Columns that must count
 * at the same time form a unit, which is what takes turns under `slots`. A unit is one kernel
 * group, or one for each PMU where its parts are uncore boxes or hybrid cores.
 */
#pragma once

#include "config/set_config.h"
#include "counter/evlist.h"
#include "engine/value.h"

/* An evsel's tag is the index of its part, or one of these. */
enum {
	/* A leader that is there only to lead. */
	TAG_NONE = -1,
	/* A dummy event that is never rotated: it tells how long the target wanted the others. */
	TAG_CLOCK = -2,
};

struct column {
	const struct event_spec *event;
	size_t unit;
	size_t first_part;

	/*
	 * Digests. With the same identity it keeps its total; with the same binding, its fds too.
	 */
	uint64_t identity;
	uint64_t binding;

	/* Why it is not counted at all, or REASON_NONE. */
	enum reason refusal;
	/* A sentence on the refusal or on another shortcoming, or NULL. */
	char *note;
	/* It is new, and nothing of it counts until the engine is ready and an interval begins. */
	bool fresh;
	/* The kernel has taken it for some target. */
	bool opened;
	/* It was refused whatever the target, so no source tries it. */
	bool blocked;
	/* Its group did not run when tried, which the note says until it does. */
	bool stuck;
	/* In the last interval, it wanted a counter in some row and got none. */
	bool starved;

	/* For a uprobe. The version is 0 until the symbol has been found. */
	uint64_t probe_offset;
	uint64_t probe_version;

	/* Scratch, for summing a task's parts. */
	struct counts sum;
	uint64_t *owed;
};

struct plan_part {
	size_t column;
	const struct event_part *part;
	size_t group;
};

enum unit_kind {
	/* Events that need no hardware counter, together only to be read in one call. */
	UNIT_AUTOMATIC,
	/* One event, the inputs of a metric, or a weak group: split if it cannot run whole. */
	UNIT_LOOSE,
	/* A {group}. */
	UNIT_STRICT,
};

struct unit {
	enum unit_kind kind;
	/* Of a written group, its first event, whose :D and :e stand for all. May be NULL. */
	const struct perf_event_attr *head;
	unsigned size;
	/* Members that need a hardware counter. */
	unsigned n_counters;
	/* It did not fit, and each member is a group of its own. */
	bool split;
	/* It is not waiting for its turn. */
	bool active;
};

struct plan {
	struct column *columns;
	size_t n_columns;
	/* In the order of their columns. */
	struct plan_part *parts;
	size_t n_parts;
	struct unit *units;
	size_t n_units;
	size_t n_groups;
	/* The events do not all fit in `slots`. */
	bool rotating;
};

/* config must outlive the plan. */
int plan_init(struct plan *plan, const struct set_config *config);
void plan_clear(struct plan *plan);

/* Records why a column is not counted; with REASON_NONE, only a note. */
void column_set_note(struct column *column, enum reason refusal, const char *format, ...)
        PRINTF(3, 4);

/* The column that an evsel counts, or NULL. */
static inline struct column *plan_column_of(const struct plan *plan, const struct evsel *evsel)
{
	return evsel->tag >= 0 ? &plan->columns[plan->parts[evsel->tag].column] : NULL;
}

/* The unit that an open group serves; NULL for the clock. */
struct unit *plan_unit_of(const struct plan *plan, const struct evgroup *group);

/* Adds a part to a group, as an optional member. NULL when out of memory. */
struct evsel *plan_add_member(const struct plan *plan, size_t part, struct evgroup *group);
