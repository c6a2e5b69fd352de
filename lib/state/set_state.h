/*
 * Saved state as plain structs, whichever version it was written in. Each object writes its own
 * section, and is built again from its struct here. Strings and snapshots point into the encoded
 * state, and arrays into the arena.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "counter/counts.h"
#include "state/format.h"

struct column_state {
	uint64_t identity;
	uint64_t binding;
	uint64_t probe_offset;
	uint64_t probe_version;
	/* Of the program that watches its tracepoint, or 0. Columns may share one. */
	uint64_t foreign_token;
	uint32_t foreign_key;
	bool hidden;
	/* As in struct event_spec and struct column. */
	unsigned shift;
	unsigned refused_parts;
	/* A digest of its group's members, if that has been tried; and whether it never ran. */
	uint64_t tried_group;
	bool never_ran;
};

struct online_cpu_state {
	int cpu;
	/* See cpu_watch_stay(). */
	uint64_t stay;
};

/* As it is encoded. */
struct slot_state {
	/* The kernel's id, and so the fd's token; 0 if the slot was closed. */
	uint64_t id;
	struct counts base;
	uint64_t owed;
};

struct member_state {
	/* An index into the saved columns, MEMBER_LEADER or MEMBER_CLOCK. */
	uint64_t column;
	uint64_t part;
	/* CPUs x threads. */
	struct slot_state *slots;
};

struct group_state {
	int *cpus;
	size_t n_cpus;
	unsigned flags;
	struct member_state *members;
	size_t n_members;
};

struct evlist_state {
	size_t n_threads;
	struct group_state *groups;
	size_t n_groups;
};

struct target_state {
	/* Of the row that it adds to, or NULL for the rows of CPUs. */
	const char *row_key;
	/* The fields of struct target_id. */
	uint64_t kind, number;
	pid_t pid, tid;
	unsigned role;
	bool unsure;
	struct evlist_state *evlists;
	size_t n_evlists;
	struct target_state *next;
};

/* Open perf events, and what they count. */
struct counters_state {
	struct column_state *columns;
	size_t n_columns;
	struct online_cpu_state *cpus;
	size_t n_cpus;
	struct target_state *targets;
};

/* A part has a name, and a bucket a bound. The total includes the delta. */
struct subtotal_state {
	const char *name;
	uint64_t bound;
	uint64_t delta, total;
};

/* Both lists are in order, and the parts add up to their tally. */
struct breakdown_state {
	struct subtotal_state *parts, *buckets;
	size_t n_parts, n_buckets;
	uint64_t flags;
};

struct tally_state {
	uint64_t total, flags;
	uint64_t raw, extra, late, wanted, measured;
	/* Or NULL. */
	struct breakdown_state *breakdown;
};

struct label_state {
	uint64_t label;
	const char *text;
};

struct row_state {
	const char *key, *name;
	uint64_t flags, id, serial, absence;
	struct label_state *labels;
	size_t n_labels;
	/* One for each saved column. */
	struct tally_state *tallies;
};

struct cpu_row_state {
	int cpu;
	const char *key;
	struct cpu_row_state *next;
};

/* Where one column of a view was counted. */
struct feed_state {
	/* Of the shared counter; 0 if the column was not being counted. */
	uint64_t instance;
	uint64_t n_gaps;
	/* How many of a binding's `last` values are the column's. */
	uint64_t n_values;
};

struct binding_state {
	uint64_t account;
	uint64_t role;
	uint64_t n_blurred;
	/* Of a task. */
	pid_t pid, tid;
	uint64_t start_nsec;
	/* Of a process, since when its children are members; of a thread, its process's start. */
	uint64_t since_nsec;
	uint64_t *last;
};

/* The sums of a table's first cells, as far as they are in the rows. */
struct cells_state {
	uint64_t table;
	uint64_t *last;
	size_t n_cells;
};

/* Where a column with a measure was counted. */
struct measure_feed_state {
	/* Its index among the saved columns. */
	size_t column;
	uint64_t instance;
	uint64_t n_losses;
	/* All of the tables before this one is in the rows. */
	uint64_t first_table;
	struct cells_state *tables;
	size_t n_tables;
	struct measure_feed_state *next;
};

/* As it is encoded: an account of the set that has ended, and where its late gains go. */
struct ended_owner_state {
	uint64_t account, role;
	uint64_t ended_usec;
	/* By cgroup, its parent's account. By process or thread, the key and id of its row. */
	uint64_t heir, row_id;
};

/* A set on the BPF core. */
struct view_state {
	uint64_t core_instance;
	uint64_t seen_serial;
	uint64_t seen_losses[2];
	bool has_members;
	/* One for each saved column. */
	struct feed_state *feeds;
	struct binding_state *bindings;
	size_t n_bindings;
	struct measure_feed_state *measure_feeds;
	struct ended_owner_state *ended_owners;
	size_t n_ended_owners;
};

/* One number from a cgroup's files, as it is encoded. */
struct cgroup_counter {
	/* An enum cgroup_stat. */
	uint64_t stat;
	/* For bytes, the block device; otherwise 0. */
	uint64_t device;
	/* Of a file that goes when its controller is turned off; or 0. */
	uint64_t inode;
	uint64_t value;
};

struct cgroup_state {
	uint64_t id, row_serial;
	/* A bit for each stat, as in struct baseline. */
	uint64_t known, absent;
	struct cgroup_counter *counters;
	size_t n_counters;
};

struct cgroup_stats_state {
	uint64_t counting, highest_id;
	struct cgroup_state *cgroups;
	size_t n_cgroups;
};

/* Version 1 had BPF maps for each set. A place is one event's sums in them. */
struct v1_place_state {
	uint64_t tag;
	size_t n_values;
};

struct v1_account_state {
	uint64_t key;
	unsigned slot;
	/* Its last counts are in the rows already. */
	bool retired;
	const char *row_key;
	uint64_t *last;
	struct v1_account_state *next;
};

struct v1_maps_state {
	uint64_t token;
	struct v1_place_state *places;
	size_t n_places;
	struct v1_account_state *accounts;
};

/* The numbers are part of the format. */
enum backend_kind {
	BACKEND_NONE,
	BACKEND_PERF,
	BACKEND_BPF,
	BACKEND_V1_BPF,
};

struct engine_state {
	unsigned version;
	uint64_t flags;
	uint64_t last_serial;
	uint64_t wall_mark_usec;
	uint64_t target_digest;
	uint64_t n_omitted_gone;
	struct row_state *rows;
	size_t n_rows;
	struct cpu_row_state *cpu_rows;

	enum backend_kind backend;
	/* Every back end has the columns. */
	struct counters_state counters;
	/* For watch_state_decode(): the set's targets, and their threads if it has uprobes. */
	struct snapshot watches[2];
	struct view_state view;
	struct cgroup_stats_state cgroup_stats;
	struct v1_maps_state v1_maps;
};

struct set_state {
	const char *epoch;
	uint64_t generation, config_digest;
	bool config_enabled;
	uint64_t interval_usec;
	uint64_t seq, since_usec, deadline_usec, late_ticks;

	struct engine_state engine;
	/* These are the same in every version, and their owners read them. Any may be empty. */
	struct snapshot alerts, alert_details, alert_firings, alert_ring, history;
	struct arena arena;
};

static inline void set_state_clear(struct set_state *state)
{
	arena_clear(&state->arena);
}

struct shared_counter_state {
	uint64_t identity, instance;
	uint64_t first_word;
	struct counters_state counters;
	struct shared_counter_state *next;
};

struct measurement_state {
	uint64_t identity, instance;
	struct measurement_state *next;
};

/* The BPF core, which is saved apart from the sets. */
struct core_state {
	uint64_t token;
	struct shared_counter_state *counters;
	struct measurement_state *measurements;
	struct arena arena;
};

static inline void core_state_clear(struct core_state *state)
{
	arena_clear(&state->arena);
}
