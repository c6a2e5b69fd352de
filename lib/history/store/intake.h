/* The ticks and alerts that were added and are not committed yet, as records in memory. */
#pragma once

#include "history/store/catalog.h"

/* Start from { 0 }. */
struct intake {
	/* Where each set's ticks, and its alerts, have got to. */
	struct intake_cursor *cursors;
	size_t n_cursors, cursors_capacity;
	/* The block that is being made, and its cursor. */
	struct block_writer *writer;
	size_t writing;
	uint64_t n_numbers;

	struct intake_record *records;
	size_t n_records, records_capacity;
	struct buffer data;
};

/* Forgets all that is not committed. */
void intake_clear(struct intake *intake);

/*
 * Both pass over what they or the catalog have. -EMSGSIZE if a tick is too large ever to be stored.
 * After any other failure, clear the intake.
 */
int intake_add_tick(struct intake *intake, struct catalog *catalog, const struct sample *tick);
int intake_add_alert(struct intake *intake, struct catalog *catalog,
                     const struct stored_alert *alert);

/* Whether it holds as much as should wait in memory. */
bool intake_is_full(const struct intake *intake, const struct folder *folder);

/* Writes it all, making room as it goes, and leaves it empty whatever the outcome. */
int intake_commit(struct intake *intake, struct catalog *catalog, struct error *error);
