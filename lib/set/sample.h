/* One interval of one set. A sample is lent: it is good until its maker is next called. */
#pragma once

#include "engine/label.h"
#include "engine/value.h"
#include "set/layout.h"
#include "set/summary.h"

struct sample_row {
	/* Valid UTF-8, but with any characters. name is NULL unless the row is a task. */
	const char *key;
	const char *name;
	/* Valid UTF-8, or NULL where unknown. They can change from one sample to the next. */
	const char *labels[LABEL_COUNT];
	/* 0 if the row has none. */
	uint64_t id;
	/*
	 * Never reused within an epoch, unlike a key. Rows keep their order from sample to sample.
	 */
	uint64_t serial;
	bool gone;
	/* It was counted for only a part of the interval: it came or went, or was stopped or
	 * started. */
	bool cut_short;
	/* One for each event of the layout. */
	struct value *values;
	/* One for each metric of the layout; NAN where it is absent. */
	double *metrics;
	/* NULL unless the sample is a summary. */
	const struct row_summary *summary;
};

/* The wall clock between two steps of it, within one boot. */
struct wall_clock {
	/* The first 64 bits of the kernel's boot id. */
	uint64_t boot;
	/* CLOCK_REALTIME minus CLOCK_BOOTTIME, which only a step changes. */
	int64_t offset_usec;
};

/* Two clocks are not read at one instant, so a smaller disagreement is not a step. */
#define CLOCK_STEP_USEC 100000

static inline bool wall_clock_equal(struct wall_clock a, struct wall_clock b)
{
	uint64_t difference = (uint64_t)a.offset_usec - (uint64_t)b.offset_usec;

	return a.boot == b.boot &&
	       (difference <= CLOCK_STEP_USEC || -difference <= CLOCK_STEP_USEC);
}

/*
 * What a tick knows of how it differs from the tick before it, so that a reader of both need
 * not look at every row. A row that is not listed was in that tick too, and is idle in both: it is
 * neither gone nor cut short, and has the same names, labels and totals. Its deltas are 0, also in
 * its parts and buckets, none is an estimate or incomplete, and its reasons and metrics are those
 * of `idle`. A listed row may be new, or turn out to be idle as well. The only rows to have left
 * are those that the tick before showed as gone.
 */
struct sample_changes {
	/* Into `rows`, rising. A remainder is always listed. */
	const size_t *indexes;
	size_t count;
	/* It has only values, without totals, and metrics. The metrics can differ with each tick.
	 */
	struct sample_row idle;
};

struct sample {
	struct layout *layout;
	/* Below seq in a sample merged from several ticks, and otherwise equal to it. */
	uint64_t first_seq;
	uint64_t seq;
	uint64_t time_usec;
	uint64_t duration_usec;
	/* Of a live tick: how many of the set's intervals it stands for besides, if that is slowed.
	 */
	uint64_t extra_intervals;
	bool partial;
	/* Each of its rows has a `summary`. */
	bool is_summary;
	struct sample_row *rows;
	size_t n_rows;
	/* rows[n_rows] is what the rows leave over of the machine. */
	bool has_remainder;
	/* NULL if any row may have changed. A copy that is given other rows must clear it. */
	const struct sample_changes *changed;
	size_t omitted_rows;
	/* Rows may be missing, beyond the omitted ones. */
	bool incomplete;
	/* How many targets match now; not for the whole machine, nor while they are being found. */
	bool has_targets;
	size_t targets;
	/* Only from history: the clock that its times are on, and how far that was stepped since.
	 */
	struct wall_clock clock;
	int64_t clock_step_usec;
};

/*
 * Whether a sample goes on directly from another: in its numbers, epoch, generation and clock, and
 * with no time between them, as a suspend would leave. Of `last` it reads no rows.
 */
bool sample_follows(const struct sample *sample, const struct sample *last);

/* When its interval began. */
static inline uint64_t sample_since_usec(const struct sample *sample)
{
	return sample->time_usec > sample->duration_usec ? sample->time_usec - sample->duration_usec
	                                                 : 0;
}

/*
 * Nothing was missed in time that was not meant to be counted, on a CPU that did not run, or before
 * there was a target.
 */
static inline bool reason_is_intended(enum reason reason)
{
	return reason == REASON_DISABLED || reason == REASON_PAUSED || reason == REASON_OFFLINE ||
	       reason == REASON_UNMATCHED;
}

/* For a loop that treats the remainder as one more row. */
static inline size_t sample_n_entries(const struct sample *sample)
{
	return sample->n_rows + sample->has_remainder;
}

/*
 * For a loop over the entries that `changed` lists, or over all if that is NULL: how many there
 * are, and the index in `rows` of each. A remainder is the last.
 */
static inline size_t sample_n_listed(const struct sample *sample,
                                     const struct sample_changes *changed)
{
	return changed ? changed->count : sample_n_entries(sample);
}

static inline size_t sample_listed_index(const struct sample_changes *changed, size_t i)
{
	return changed ? changed->indexes[i] : i;
}

/*
 * For a reader of consecutive samples, which keeps *last_was_tick: the changes since the last one.
 * NULL if that was merged, since it can hold rows that its last tick no longer had.
 */
static inline const struct sample_changes *sample_changes_since(const struct sample *sample,
                                                                bool *last_was_tick)
{
	bool is_tick = sample->first_seq == sample->seq && !sample->is_summary;

	return TAKE(*last_was_tick, is_tick) ? sample->changed : NULL;
}

/*
 * For whoever makes a sample's `changed` from stored rows: whether a tick's row has nothing to tell
 * but its totals, and its reasons are those of `idle`.
 */
bool sample_row_is_idle(const struct sample_row *row, const struct value *idle, size_t n_events);

/* Fills `idle` with the reasons of the first row that can be idle. */
void sample_choose_idle_values(const struct sample *sample, struct value *idle);

/* Fills inputs with what expressions see of a row: an entry for each event, then each metric. */
void sample_row_inputs(const struct sample *sample, const struct sample_row *row, double *inputs);

/*
 * The same, but as if each unmatched event had counted 0, in the metrics too. Returns false, with
 * inputs untouched, if the row has no unmatched event.
 */
bool sample_row_unmatched_inputs(const struct sample *sample, const struct sample_row *row,
                                 double *inputs);

/* The value of an expression for a row, with the inputs that either of those gave. */
double sample_row_evaluate(const struct sample *sample, const struct sample_row *row,
                           const double *inputs, const struct expr *expr);

/*
 * Computes every row's metrics from its values, and from the deltas of their buckets. In a summary
 * they are those of a mean tick, in which each event has the rate that it had while it was counted.
 */
void sample_compute_metrics(struct sample *sample);
void sample_row_compute_metrics(const struct sample *sample, struct sample_row *row);
