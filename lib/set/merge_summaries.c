#include "set/merge_summaries.h"

#include <math.h>
#include <sys/param.h>

#include "base/array.h"

void merge_summaries_clear(struct merge_summaries *merged)
{
	free(merged->rows);
	free(merged->values);
	free(merged->metrics);
	free(merged->progress);
	free(merged->idle_metrics);
	*merged = (struct merge_summaries){ 0 };
}

int merge_summaries_start_row(struct merge_summaries *merged, const struct layout *layout,
                              size_t index)
{
	size_t n_values = (index + 1) * layout->n_events;
	size_t n_metrics = (index + 1) * layout->n_metrics;

	if (ARRAY_RESERVE(merged->rows, merged->rows_capacity, index + 1) < 0 ||
	    ARRAY_RESERVE(merged->values, merged->values_capacity, n_values + 1) < 0 ||
	    ARRAY_RESERVE(merged->progress, merged->progress_capacity, n_values + 1) < 0 ||
	    ARRAY_RESERVE(merged->metrics, merged->metrics_capacity, n_metrics + 1) < 0)
		return -ENOMEM;
	merged->rows[index] = (struct row_summary){ 0 };
	for (size_t i = n_values - layout->n_events; i < n_values; i++) {
		merged->values[i] = (struct value_summary){ 0 };
		merged->progress[i] = (struct value_progress){ 0 };
	}
	for (size_t i = n_metrics - layout->n_metrics; i < n_metrics; i++)
		merged->metrics[i] = (struct metric_summary){ .peak = NAN };
	return 0;
}

static bool is_inexact(const struct value *value)
{
	return !value->reason && (value->coverage < 1 || value->incomplete);
}

static struct value_summary summarize_value(const struct sample *tick, const struct value *value)
{
	struct value_summary summary = {
		.counted_usec = value->reason ? 0 : tick->duration_usec,
		.wanted_usec = reason_is_intended(value->reason) ? 0 : tick->duration_usec,
		.largest_time_usec = tick->time_usec,
	};

	if (!value->reason && value->delta > 0) {
		summary.peak_delta = value->delta;
		summary.peak_duration_usec = tick->duration_usec;
		summary.peak_time_usec = tick->time_usec;
		summary.peak_estimated = is_inexact(value);
	}
	return summary;
}

/* In integers, so that the order of merging cannot change which tick wins. */
static bool has_higher_peak(const struct value_summary *one, const struct value_summary *other)
{
	return (unsigned __int128)one->peak_delta * MAX(other->peak_duration_usec, 1) >
	       (unsigned __int128)other->peak_delta * MAX(one->peak_duration_usec, 1);
}

static uint64_t bucket_end(const struct breakdown *breakdown)
{
	for (size_t i = breakdown ? breakdown->n_buckets : 0; i > 0; i--)
		if (breakdown->buckets[i - 1].delta > 0)
			return breakdown->buckets[i - 1].bound + 1;
	return 0;
}

static void add_late(struct value_summary *sum, struct value_progress *progress,
                     const struct value *value, const struct value_summary *from)
{
	uint64_t delta = value->reason ? 0 : value->delta;

	if (!value->has_total || (value->reason && !progress->has_total))
		return;
	if (TAKE(progress->has_total, true))
		sum->late_delta =
		        (sum->late_delta + value->total - progress->total - delta) & TOTAL_MASK;
	else
		sum->late_delta = from->late_delta;
	progress->total = value->total;
}

static void add_value(struct merge_summaries *merged, size_t index, const struct value *value,
                      const struct value_summary *from)
{
	struct value_summary *sum = &merged->values[index];
	struct value_progress *progress = &merged->progress[index];
	uint64_t end = bucket_end(value->breakdown);

	add_late(sum, progress, value, from);
	sum->counted_usec += from->counted_usec;
	sum->wanted_usec += from->wanted_usec;
	if (has_higher_peak(from, sum)) {
		sum->peak_delta = from->peak_delta;
		sum->peak_duration_usec = from->peak_duration_usec;
		sum->peak_time_usec = from->peak_time_usec;
		sum->peak_estimated = from->peak_estimated;
	}
	if (end > progress->bucket_end) {
		progress->bucket_end = end;
		sum->largest_time_usec = from->largest_time_usec;
	}
}

void merge_summaries_add(struct merge_summaries *merged, size_t index, const struct sample *sample,
                         const struct sample_row *row)
{
	const struct layout *layout = sample->layout;
	const struct row_summary *from = row->summary;
	struct row_summary *sum = &merged->rows[index];
	bool inexact = false;

	if (sum->until_usec == 0)
		sum->since_usec = from ? from->since_usec : sample_since_usec(sample);
	sum->until_usec = from ? from->until_usec : sample->time_usec;
	for (size_t i = 0; i < layout->n_events; i++) {
		const struct value *value = &row->values[i];
		struct value_summary one = from ? from->values[i] : summarize_value(sample, value);

		add_value(merged, index * layout->n_events + i, value, &one);
		inexact |= is_inexact(value);
	}
	for (size_t i = 0; i < layout->n_metrics; i++) {
		struct metric_summary *highest = &merged->metrics[index * layout->n_metrics + i];
		struct metric_summary one =
		        from ? from->metrics[i]
		             : (struct metric_summary){ row->metrics[i], sample->time_usec,
			                                inexact };

		if (isfinite(one.peak) && (isnan(highest->peak) || one.peak > highest->peak))
			*highest = one;
	}
}

bool merge_summaries_can_skip_idle_rows(struct merge_summaries *merged, const struct sample *sample)
{
	size_t n_metrics = sample->layout->n_metrics;
	bool can = TAKE(merged->knows_idle_metrics, false) || n_metrics == 0;

	if (!sample->changed ||
	    ARRAY_RESERVE(merged->idle_metrics, merged->idle_metrics_capacity, n_metrics) < 0)
		return false;
	for (size_t i = 0; i < n_metrics; i++) {
		double now = sample->changed->idle.metrics[i],
		       before = TAKE(merged->idle_metrics[i], now);

		can &= !isfinite(now) || (isfinite(before) && now <= before);
	}
	merged->knows_idle_metrics = true;
	return can && sample->duration_usec > 0;
}

void merge_summaries_add_idle(struct merge_summaries *merged, const struct layout *layout,
                              size_t index, const uint8_t *reasons, uint64_t usec,
                              uint64_t until_usec)
{
	struct value_summary *values = merged->values + index * layout->n_events;

	merged->rows[index].until_usec = until_usec;
	for (size_t i = 0; i < layout->n_events; i++) {
		values[i].counted_usec += reasons[i] ? 0 : usec;
		values[i].wanted_usec += reason_is_intended(reasons[i]) ? 0 : usec;
	}
}

const struct row_summary *merge_summaries_lend(struct merge_summaries *merged,
                                               const struct layout *layout, size_t index)
{
	struct row_summary *row = &merged->rows[index];

	row->values = merged->values + index * layout->n_events;
	row->metrics = merged->metrics + index * layout->n_metrics;
	return row;
}
