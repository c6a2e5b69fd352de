/*
 * A set's samples as time series, one for each row and track (an event or a metric).
 *
 * Its places are those of time_axis.h. Equal neighbours share a span: idle rows are cheap. Of a
 * summary, the peak tick is a span at its own place, and the time around it has the mean of the
 * rest.
 */
#pragma once

#include "base/clock.h"
#include "base/hash.h"
#include "engine/breakdown.h"
#include "view/reading.h"
#include "view/selection.h"
#include "view/time_axis.h"

/* About 400 MB. */
#define TIMELINE_SPANS_MAX ((size_t)1 << 24)

/* On one that is longer, times need a date. "--since 24h" may come to a little under a day. */
#define TIMELINE_DATED_USEC (23 * USEC_PER_HOUR)

struct span {
	uint64_t start;
	uint64_t end;
	float value;
	bool estimated;
};

struct track {
	char *name;
	struct unit unit;
	bool is_metric;
	/* An event that the set has no more, whose unit and scale are unknown. */
	bool removed;
	bool histogram;
	/* Another track has its name since then, with another unit; or 0. */
	uint64_t replaced_usec;
	/* Why a row last had no value, or "". */
	struct human reason;
};

/* How often a bucket was hit, for each second from one place to another. */
struct bucket_span {
	uint64_t start;
	uint64_t end;
	float rate;
	/* As in distribution.h. */
	unsigned bucket;
};

struct series {
	struct span *spans;
	size_t n_spans;
	size_t capacity;
	uint64_t count;
	uint64_t measured_usec;
	/* The sum of value x microseconds. */
	double area;
	double low;
	/* As in a reading, of any sample. */
	bool estimated;
	bool incomplete;
	/* The first tick with the highest value. */
	struct reading peak;
	uint64_t peak_time_usec;
	uint64_t peak_duration_usec;
	/* The middle of that tick. */
	uint64_t peak_place;

	/* If the timeline sums them: the deltas of all samples. */
	struct breakdown breakdown;
	/* The highest bucket that was hit, and the first tick that did so. */
	uint64_t max_bound;
	uint64_t max_time_usec;
	/* If the timeline keeps them. */
	struct bucket_span *bucket_spans;
	size_t n_bucket_spans;
	size_t bucket_span_capacity;

	/* Of the row's last sample, to which a reason in it belongs. */
	struct reading latest;
	bool has_total;
	uint64_t total;
	/* Time without a counter, which the total has yet to make up for. */
	uint64_t owed_usec;
};

/* Where a row's first tick began, or its last one ended. */
struct trace_edge {
	uint64_t place;
	uint64_t time_usec;
	/* As the axis counts them. */
	uint64_t epoch;
};

/* One row, from its first sample until it is gone. */
struct trace {
	/* Its latest title, which is the row's for all of its time. */
	char *label;
	char *identity;
	/* Within the identity. */
	const char *key;
	/* How many traces there were before it. */
	size_t index;
	bool is_task;
	bool is_remainder;
	bool gone;
	struct trace_edge first, last;
	/* 1, unless lives.h has joined others to it. */
	size_t n_lives;
	uint64_t last_sample;
	struct series *series;
	size_t n_series;
	UT_hash_handle hh;
};

/* Start from { 0 }, and set the first seven if wanted. */
struct timeline {
	bool sums_breakdowns;
	/* They count as spans, and timeline_trim() is not for such a timeline. */
	bool keeps_bucket_spans;
	/* A sample's remainder is one more row, behind the others. */
	bool takes_remainder;
	/* It ranks only if no other row is active: the rest of the machine would lead most lists.
	 */
	bool remainder_apart;
	/* An event or metric whose unit changes becomes another track. */
	bool splits_units;
	/* A summary counts as one long tick. */
	bool flattens;
	/* Only these events and metrics get a track. */
	const struct globs *names;

	struct track *tracks;
	size_t n_tracks;
	size_t track_capacity;
	struct trace **traces;
	size_t n_traces;
	size_t trace_capacity;
	/* Those not gone, by identity. */
	struct trace *open;
	/* The trace of each row of the last sample. */
	struct trace **latest;
	size_t latest_capacity;

	struct time_axis axis;
	uint64_t n_samples;
	/* The same, but with a summary counted as all its ticks. */
	uint64_t n_ticks;
	size_t n_spans;
	/* The place where the last sample ended, and the wall clock then. */
	uint64_t end;
	uint64_t end_time_usec;
	/* The most that any sample left out. */
	uint64_t omitted_rows;
	/* Some sample may lack rows. */
	bool incomplete;
	uint64_t seq;
	uint64_t generation;
	/* The last sample followed the one before it directly, with the same events. */
	bool continuous;
	/* The samples' lengths together, which is `end` without the gaps. */
	uint64_t sampled_usec;
};

void timeline_clear(struct timeline *timeline);

/* set gives the units. -E2BIG past TIMELINE_SPANS_MAX. After a failure, only clear it. */
int timeline_add(struct timeline *timeline, const struct catalog_set *set,
                 const struct counterd_sample *sample);

/* Frees the rows that the last sample lacked, and some of what is older than keep_usec. */
void timeline_trim(struct timeline *timeline, uint64_t keep_usec);

/* Frees the rows that `keep` refuses. No sample may be added afterwards. */
void timeline_select(struct timeline *timeline, bool (*keep)(const struct trace *, const void *),
                     const void *userdata);

/* The index of a track that is not replaced, or n_tracks. */
size_t timeline_find(const struct timeline *timeline, const char *name, bool is_metric);

/* Never NULL: a series that was never measured is empty. */
const struct series *trace_series(const struct trace *trace, size_t track);

enum row_order {
	/*
	 * The highest peak first, then those nearest to the top by either peak or sum, so that
	 * neither bursts nor steady loads crowd out the other.
	 */
	ORDER_MIXED,
	ORDER_PEAK,
	ORDER_TOTAL,
};

/* Whether it ever had a value other than 0. */
bool series_is_active(const struct series *series);

/*
 * Picks up to `max` rows that were measured. Idle rows come only if there are no others. Returns
 * how many, and in *ret_active how many there were.
 */
size_t timeline_busiest(const struct timeline *timeline, size_t track, enum row_order order,
                        const struct trace **out, size_t max, size_t *ret_active);

/* Extremes, never means: a burst shorter than a bin keeps its height. */
struct bin {
	float min;
	float max;
	float last;
	bool measured;
	bool estimated;
};

/* Adds the series to n bins that divide the places from `from`, which may be negative, to `to`. */
void series_bin(const struct series *series, double from, double to, struct bin *bins, size_t n);

/* The same for one span. */
void bins_add(struct bin *bins, size_t n, double from, double to, const struct span *span);
