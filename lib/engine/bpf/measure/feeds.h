/*
 * The measurements that feed a set's columns, and how far the set has read each cell. That is saved
 * with the rows' totals, so a kill at any instant neither loses a gain nor repeats one.
 */
#pragma once

#include "engine/bpf/binding_table.h"
#include "engine/bpf/measure/ended_owners.h"
#include "engine/bpf/measure/pool.h"

/* The sums of a table's cells, as far as they are in the rows. */
struct cell_readings {
	uint64_t *last;
	size_t count, capacity;
	/* They are saved in chunks: for each, whether it has changed since the last save. */
	bool *unsaved;
	size_t unsaved_capacity;
	bool has_been_saved;
};

struct measure_feed {
	size_t column;
	struct measurement *measurement;
	struct measurement_reader reader;

	/* All of the tables before this one is in the rows. */
	uint64_t first_table;
	struct cell_readings readings[TABLE_PLACES];
	/* The measurement's, as of the last reading. */
	uint64_t n_losses;

	/* Its gains go to the rows. */
	bool counting;
	/* It has a total from other programs, or began late, so there is a gap. */
	bool replaced;
};

/* Start from { 0 }. */
struct measure_feeds {
	const struct binding_table *members;
	struct measure_feed *feeds;
	size_t count;
	struct ended_owners ended;
	/* How long those are kept. */
	uint64_t linger_usec;
	/* Some part is named after whoever held a CPU. */
	bool has_causes;
};

/* Gives a column that the set cannot have its reason. Clear it even on failure. */
int measure_feeds_init(struct measure_feeds *feeds, const struct binding_table *members,
                       struct measurement_pool *pool);
void measure_feeds_clear(struct measure_feeds *feeds);

/* Those whose measurements are the saved ones go on counting. */
int measure_feeds_restore(struct measure_feeds *feeds, const struct backend_restore *restore);

void measure_feeds_start(struct measure_feeds *feeds);
bool measure_feeds_are_settled(const struct measure_feeds *feeds);

/* Copies to the set's plan why a measurement is not running. */
void measure_feeds_describe(const struct measure_feeds *feeds);

/* Those that are not counting yet, and can, do so from now on. Call it just after a reading. */
void measure_feeds_begin(struct measure_feeds *feeds);

/* Adds the cells' gains to the rows. Call it just after the accounts have been judged. */
void measure_feeds_read(struct measure_feeds *feeds);

/* Call it between that and finishing the bindings of the accounts that have ended. */
void measure_feeds_note_ended(struct measure_feeds *feeds);
void measure_feeds_note_owner(struct measure_feeds *feeds, const struct row_binding *binding);

/* Whether a table waits only to be read one last time; and then, for the state to be saved. */
bool measure_feeds_must_read(const struct measure_feeds *feeds);
bool measure_feeds_must_save(const struct measure_feeds *feeds);

/* The state has been saved. */
void measure_feeds_saved(struct measure_feeds *feeds);

/* Tries again what could not be attached, and lets what has been since begin. */
void measure_feeds_retry(struct measure_feeds *feeds);

/* NULL if the column has none. */
const struct measure_feed *measure_feeds_find(const struct measure_feeds *feeds, size_t column);

size_t measure_feeds_n_fds(const struct measure_feeds *feeds);
void measure_feeds_save(struct measure_feeds *feeds, struct journal *journal);
