/*
 * What a merged sample can keep beside its sums, so that a burst in one tick is still found at its
 * true height. Such a sample is a *summary*. Summaries merge into the same as their ticks would.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct value_summary {
	/* The length of the ticks that had a delta, and of those that should have had one. */
	uint64_t counted_usec;
	uint64_t wanted_usec;
	/*
	 * What the total gained beyond the deltas, after the first tick that had one: the estimates
	 * for unscheduled ticks. It wraps as a total does.
	 */
	uint64_t late_delta;
	/* The first tick with the highest rate. All are 0 if no tick had a delta above 0. */
	uint64_t peak_delta;
	uint64_t peak_duration_usec;
	uint64_t peak_time_usec;
	/* That tick's delta was an estimate, or incomplete. */
	bool peak_estimated;
	/* Of a histogram: the end of the first tick that hit its highest bucket, or 0. */
	uint64_t largest_time_usec;
};

struct metric_summary {
	/* Its highest value in any tick, and the end of the first such tick; NAN and 0 for none. */
	double peak;
	uint64_t peak_time_usec;
	/* A value of the row was an estimate, or incomplete, in that tick. */
	bool peak_estimated;
};

struct row_summary {
	/* When the row's first tick in it began, and when its last one ended. */
	uint64_t since_usec;
	uint64_t until_usec;
	/* One for each event of the layout, and one for each metric. */
	struct value_summary *values;
	struct metric_summary *metrics;
};
