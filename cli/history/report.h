/* The two views of a stretch of history: text for a terminal, and a plot. */
#pragma once

#include "remote/past.h"
#include "view/timeline.h"
#include "view/title.h"

#define REPORT_ROWS_MAX 1000

struct report {
	const struct catalog_set *set;
	/* What was asked for, and when. The step is 0 for ticks. */
	struct past_range range;
	uint64_t asked_step_usec;
	uint64_t now_usec;
	/* The daemon has answered from memory alone, since its disk hangs. */
	bool lacks_disk;
	struct timeline timeline;
	/* One for each trace. Each view fits them to the room that it has. */
	struct titles titles;
	/* How many of the busiest rows to show for each event; 0 for the view's default. */
	size_t rows;
	/* How many of the largest parts to show for each row. */
	size_t parts;
	enum row_order order;
	/* The set's interval at the last sample. */
	uint64_t interval_usec;
	/* Where only summaries longer than the step were left: the longest, and the last one's end.
	 */
	uint64_t coarse_usec;
	uint64_t coarse_until_usec;
};

void report_clear(struct report *report);

/* As timeline_add(). */
int report_add(struct report *report, const struct catalog_set *set,
               const struct counterd_sample *sample);

/*
 * After the last sample: joins the lives of each row, gives the rows their titles, and keeps only
 * those that are selected. 0 or -ENOMEM.
 */
int report_finish(struct report *report, const struct globs *rows);

static inline const char *report_title(const struct report *report, const struct trace *trace)
{
	return titles_get(&report->titles, trace->index);
}

/* Both need at least one sample, and return 0 or -ENOMEM. */
int report_print(struct report *report);
int report_plot(struct report *report, struct buffer *svg);

/* The row with the highest peak, or NULL if none was measured. */
const struct trace *report_highest(const struct report *report, size_t index);

/* A time of day, with the date and the zone if the report holds that time of day twice. */
struct human report_time(const struct report *report, uint64_t usec, bool precise);

/* Daylight saving begins or ends within it. */
bool report_changes_zone(const struct report *report);

/* The sentences that both views use. They append plain text, which the view escapes. */
void report_add_period(const struct report *report, struct buffer *out);
void report_add_name(const struct report *report, size_t index, struct buffer *out);
void report_add_peak(const struct report *report, size_t index, const struct trace *trace,
                     bool names_row, struct buffer *out);
/* Nothing unless the row has a histogram with occurrences. */
void report_add_distribution(const struct report *report, size_t index, const struct trace *trace,
                             struct buffer *out);
void report_add_unmeasured(const struct report *report, size_t index, struct buffer *out);

/* A value of the track with its unit: "~1.2M/s". */
struct human report_value(const struct track *track, double value, bool estimated);
