/* What a merge keeps beside its sums in order to make a summary. */
#pragma once

#include "set/sample.h"

/* What it needs of each value besides. */
struct value_progress {
	/* One more than the bound of its highest bucket so far. */
	uint64_t bucket_end;
	/* Its last total, from the first sample that had a delta on. */
	uint64_t total;
	bool has_total;
};

/* Start from { 0 }. */
struct merge_summaries {
	struct row_summary *rows;
	struct value_summary *values;
	struct metric_summary *metrics;
	struct value_progress *progress;
	/* Those of the last tick's idle rows, if it told. */
	double *idle_metrics;
	size_t idle_metrics_capacity;
	bool knows_idle_metrics;
	size_t rows_capacity, values_capacity, metrics_capacity, progress_capacity;
};

void merge_summaries_clear(struct merge_summaries *merged);

/* Empties the row at that index. Rows are started in order. */
int merge_summaries_start_row(struct merge_summaries *merged, const struct layout *layout,
                              size_t index);

/* Takes in a row of a tick, or of a summary. */
void merge_summaries_add(struct merge_summaries *merged, size_t index, const struct sample *sample,
                         const struct sample_row *row);

/* Call it for every sample. Returns whether it has `changed`, and no idle row has a new peak. */
bool merge_summaries_can_skip_idle_rows(struct merge_summaries *merged,
                                        const struct sample *sample);

/* For a row that was passed over in ticks of that length, up to that time. */
void merge_summaries_add_idle(struct merge_summaries *merged, const struct layout *layout,
                              size_t index, const uint8_t *reasons, uint64_t usec,
                              uint64_t until_usec);

/* Good until another row is started. */
const struct row_summary *merge_summaries_lend(struct merge_summaries *merged,
                                               const struct layout *layout, size_t index);
