/* The peaks and times of a summary. What a summary leaves out is as it would be for one tick. */
#include <errno.h>

#include "client/sample.h"

static uint64_t get_or(const json_t *object, const char *key, uint64_t absent)
{
	const json_t *number = json_object_get(object, key);

	return json_is_integer(number) ? (uint64_t)json_integer_value(number) : absent;
}

static json_t *value_of(const struct counterd_row *row, const char *event)
{
	return json_object_get(row->values, event);
}

static bool is_inexact(const struct counterd_row *row, const char *event)
{
	return !counterd_row_reason(row, event) &&
	       (counterd_row_coverage(row, event) < 1 || counterd_row_incomplete(row, event));
}

bool counterd_sample_summary(const struct counterd_sample *sample)
{
	return sample->is_summary;
}

int64_t counterd_sample_clock_step_usec(const struct counterd_sample *sample)
{
	return sample->clock_step_usec;
}

uint64_t counterd_row_since_usec(const struct counterd_row *row)
{
	json_int_t since = row->sample->time_usec - row->sample->duration_usec;

	return get_or(row->json, "sinceUsec", since > 0 ? (uint64_t)since : 0);
}

uint64_t counterd_row_until_usec(const struct counterd_row *row)
{
	return get_or(row->json, "untilUsec", (uint64_t)row->sample->time_usec);
}

uint64_t counterd_row_counted_usec(const struct counterd_row *row, const char *event)
{
	const json_t *value = value_of(row, event);

	if (!json_is_integer(json_object_get(value, "delta")))
		return 0;
	return get_or(value, "countedUsec", (uint64_t)row->sample->duration_usec);
}

uint64_t counterd_row_late_delta(const struct counterd_row *row, const char *event)
{
	return get_or(value_of(row, event), "lateDelta", 0);
}

int counterd_row_peak(const struct counterd_row *row, const char *event, uint64_t *ret_delta,
                      uint64_t *ret_duration_usec, uint64_t *ret_time_usec, bool *ret_estimated)
{
	const json_t *peak = json_object_get(value_of(row, event), "peak");
	uint64_t delta;
	int r = counterd_row_delta(row, event, &delta);

	if (r < 0)
		return r;
	*ret_delta = get_or(peak, "delta", delta);
	*ret_duration_usec = get_or(peak, "durationUsec", (uint64_t)row->sample->duration_usec);
	*ret_time_usec = get_or(peak, "timeUsec", counterd_row_until_usec(row));
	*ret_estimated = json_is_object(peak) ? json_is_true(json_object_get(peak, "estimated"))
	                                      : is_inexact(row, event);
	return 0;
}

static bool any_is_inexact(const struct counterd_row *row)
{
	for (void *at = json_object_iter(row->values); at;
	     at = json_object_iter_next(row->values, at))
		if (is_inexact(row, json_object_iter_key(at)))
			return true;
	return false;
}

int counterd_row_metric_peak(const struct counterd_row *row, const char *metric, double *ret_value,
                             uint64_t *ret_time_usec, bool *ret_estimated)
{
	const json_t *peak = json_object_get(json_object_get(row->json, "metricPeaks"), metric);
	const json_t *value = json_object_get(peak, "value");

	if (!row->sample->is_summary)
		value = json_object_get(row->metrics, metric);
	if (!json_is_number(value))
		return -ENODATA;
	*ret_value = json_number_value(value);
	*ret_time_usec = get_or(peak, "timeUsec", (uint64_t)row->sample->time_usec);
	*ret_estimated =
	        peak ? json_is_true(json_object_get(peak, "estimated")) : any_is_inexact(row);
	return 0;
}

uint64_t counterd_row_largest_time_usec(const struct counterd_row *row, const char *event)
{
	const json_t *value = value_of(row, event);

	if (json_object_size(json_object_get(value, "buckets")) == 0)
		return 0;
	return get_or(value, "largestTimeUsec", (uint64_t)row->sample->time_usec);
}
