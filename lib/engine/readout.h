/* What an engine has to say: the values of its rows, and why any are missing. */
#pragma once

#include "engine/engine.h"

/* Start from { 0 }. Its memory is reused from one readout to the next. */
struct readout {
	struct row **rows;
	size_t n_rows;
	/* A row's worth for each row. */
	struct value *values;
	size_t rows_capacity;
	size_t values_capacity;
};

void readout_clear(struct readout *readout);

/* Ends the interval, after engine_collect(). The rows are good until readout_done(). */
int readout_tick(struct readout *readout, struct engine *engine);
void readout_done(struct engine *engine);

/* Reads the counters, and leaves the interval as it was. */
int readout_peek(struct readout *readout, struct engine *engine, uint64_t now_usec);

/* Whether there are new events, which need an interval that begins after they were opened. */
bool readout_has_fresh(const struct engine *engine);

/*
 * Such an interval has begun. If it is the set's first, all that was collected before is forgotten.
 */
void readout_begin(struct engine *engine, bool first);

/* Whether the set as a whole counts nothing for a cause that someone must mend; and if so, why. */
bool readout_failure(const struct engine *engine, struct error *why, struct origin *origin);

/* What else people should know of the set, or an empty message. */
void readout_note(const struct engine *engine, struct error *note);

/* Why a column is not counting now, or REASON_NONE; and a sentence on it, or NULL. */
enum reason readout_column(const struct engine *engine, size_t index, const char **ret_note);
