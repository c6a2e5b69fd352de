/*
 * How a set's events become kernel groups, what is known of each on this machine, and which are to
 * be counting now.
 *
 * A column is one of the set's events, and a part one of its kernel events. Columns that must count
 * at the same time form a sched_group, which is what takes turns under `slots`. A sched_group is
 * one kernel group, or one for each PMU where its parts are uncore boxes or hybrid cores.
 */
#pragma once

#include "config/set_config.h"
#include "counter/evlist.h"
#include "engine/value.h"
#include "state/set_state.h"

/* An evsel's tag is the index of its part, or one of these. */
enum {
	/* A leader that is there only to lead. */
	TAG_NONE = -1,
	/*
	 * A dummy event that is never rotated: it tells how long the target wanted the others. For
	 * a task's event of one core type there is one for each CPU of that type.
	 */
	TAG_CLOCK = -2,
};

struct column {
	const struct event_spec *event;
	size_t sched_group;
	size_t first_part;

	/* Digests. The same identity keeps its total; the same binding, its fds too. */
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
	/* It was refused whatever the target, so no target tries it. */
	bool blocked;
	/* A bit for each part whose core type lacks the event, while another type has it. */
	unsigned refused_parts;
	/* Its group did not run when tried, which the note says until it does. */
	bool stuck;
	/* In the last interval, it wanted a counter in some row and got none. */
	bool starved;
	/* At the last look, another tool's BPF program was on its tracepoint. */
	bool hidden;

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

enum sched_kind {
	/* Events that need no hardware counter, together only to be read in one call. */
	SCHED_AUTOMATIC,
	/* One event, the inputs of a metric, or a weak group: split if it cannot run whole. */
	SCHED_LOOSE,
	/* A {group}. */
	SCHED_STRICT,
};

struct sched_group {
	enum sched_kind kind;
	/* Of a written group, its first event, whose :D and :e stand for all. May be NULL. */
	const struct perf_event_attr *head;
	unsigned size;
	/* Members that need a hardware counter. */
	unsigned n_counters;
	/* It has top-down metric events, which stay together behind `slots` even if it is split. */
	bool has_topdown;
	/* A digest of its members. */
	uint64_t identity;
	/* It has had its trial run, maybe in an earlier set; and it has never had counters. */
	bool tried;
	bool never_ran;
	/* It did not fit or could not be tried, and each member is a group of its own. */
	bool split;
	/* It is not waiting for its turn. */
	bool active;
};

struct plan {
	struct set_config *config;
	/* Its events are opened on tasks, and not on CPUs. */
	bool on_tasks;
	bool enabled;
	/* Hardware counters are lent to another tool. */
	bool paused;

	struct column *columns;
	size_t n_columns;
	/* In the order of their columns. */
	struct plan_part *parts;
	size_t n_parts;
	struct sched_group *sched_groups;
	size_t n_sched_groups;
	size_t n_groups;
	/* The events do not all fit in `slots`. */
	bool rotating;
	/* Some event has a measure, whether or not it can be counted now. */
	bool has_measures;
};

void plan_clear(struct plan *plan);

void plan_save_columns(const struct plan *plan, struct buffer *out);

/* Takes over what the trial of an earlier set found out about a column. */
void plan_restore_trial(struct plan *plan, size_t column, const struct column_state *saved);

/* The index of the column that counts what a saved one did, or -1. */
int plan_find_column(const struct plan *plan, const struct column_state *saved);

/* Whether perf events can count it. */
static inline bool column_is_countable(const struct column *column)
{
	return !column->event->unavailable && column->event->n_parts > 0 && !column->event->measure;
}

/* Whether it needs programs of its own: see measure.h. */
static inline bool column_is_measured(const struct column *column)
{
	return !column->event->unavailable && column->event->measure;
}

/* Whether its parts are those of a hybrid CPU's core types. */
static inline bool column_is_hybrid(const struct column *column)
{
	return column->event->kind == EVENT_CORE && column->event->n_parts > 0 &&
	       column->event->parts[0].cpus;
}

/* Whether some of those core types do not count it. */
static inline bool column_is_confined(const struct column *column)
{
	return column_is_hybrid(column) && (column->event->one_pmu || column->refused_parts);
}

/* Whether the event's part of that index is to be opened on a CPU, which may be CPU_ANY. */
bool column_part_counts_on(const struct column *column, size_t part, int cpu);

/* Whether a pause stops it. */
static inline bool plan_takes_counter(const struct plan *plan, const struct column *column)
{
	return plan->sched_groups[column->sched_group].n_counters > 0;
}

/* Whether the group should be counting now. */
bool plan_wants_group(const struct plan *plan, const struct evgroup *group);

/* Whether a group is stopped only because it is not its turn. */
static inline bool plan_group_is_waiting(const struct plan *plan, const struct evgroup *group)
{
	return !group->enabled && plan->enabled && !(plan->paused && group->hardware);
}

/* Records that the kernel would not open an event, and returns what its values should say. */
enum reason plan_note_refusal(struct plan *plan, const struct evsel *evsel, const char *sysfs);

/* Records why a column is not counted; with REASON_NONE, only a note. */
void column_set_note(struct column *column, enum reason refusal, const char *format, ...)
        PRINTF(3, 4);

/* The column that an evsel counts, or NULL. */
static inline struct column *plan_column_of(const struct plan *plan, const struct evsel *evsel)
{
	return evsel->tag >= 0 ? &plan->columns[plan->parts[evsel->tag].column] : NULL;
}

/* An evlist's clock, which is its last group; NULL if it needs none. */
static inline struct evgroup *plan_clock_of(const struct evlist *evlist)
{
	struct evgroup *last = evlist->groups ? evlist->groups->prev : NULL;

	return last && last->members && last->members->tag == TAG_CLOCK ? last : NULL;
}

/*
 * Adds parts to a group, as optional members. Top-down metric events get `slots` in front: the one
 * among the parts, or else one that is there only to lead.
 */
int plan_add_members(const struct plan *plan, const size_t *parts, size_t n_parts,
                     struct evgroup *group);
