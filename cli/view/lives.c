#include "view/lives.h"

#include <sys/param.h>

#include "base/array.h"

static int add_breakdown(struct breakdown *sum, const struct breakdown *more)
{
	sum->sampled |= more->sampled;
	sum->estimated |= more->estimated;
	for (size_t i = 0; i < more->n_parts + more->n_buckets; i++) {
		bool is_part = i < more->n_parts;
		const struct subtotal *from =
		        is_part ? &more->parts[i] : &more->buckets[i - more->n_parts];
		struct subtotal *to = is_part ? breakdown_get_part(sum, from->name)
		                              : breakdown_get_bucket(sum, from->bound);

		if (!to)
			return -ENOMEM;
		to->delta += from->delta;
		to->total = from->total;
	}
	return 0;
}

static int append_series(struct series *sum, const struct series *later)
{
	if (ARRAY_RESERVE(sum->spans, sum->capacity, sum->n_spans + later->n_spans) < 0 ||
	    ARRAY_RESERVE(sum->bucket_spans, sum->bucket_span_capacity,
	                  sum->n_bucket_spans + later->n_bucket_spans) < 0)
		return -ENOMEM;
	if (later->n_spans > 0 && (sum->n_spans == 0 || later->peak.value > sum->peak.value)) {
		sum->peak = later->peak;
		sum->peak_time_usec = later->peak_time_usec;
		sum->peak_duration_usec = later->peak_duration_usec;
		sum->peak_place = later->peak_place;
	}
	if (later->max_time_usec > 0 &&
	    (sum->max_time_usec == 0 || later->max_bound > sum->max_bound)) {
		sum->max_bound = later->max_bound;
		sum->max_time_usec = later->max_time_usec;
	}
	for (size_t i = 0; i < later->n_spans; i++)
		sum->spans[sum->n_spans++] = later->spans[i];
	for (size_t i = 0; i < later->n_bucket_spans; i++)
		sum->bucket_spans[sum->n_bucket_spans++] = later->bucket_spans[i];
	sum->count += later->count;
	sum->measured_usec += later->measured_usec;
	sum->area += later->area;
	sum->low = MIN(sum->low, later->low);
	sum->estimated |= later->estimated;
	sum->incomplete |= later->incomplete;
	sum->latest = later->latest;
	return add_breakdown(&sum->breakdown, &later->breakdown);
}

/* Leaves `later` with no lives. */
static int append(struct trace *sum, struct trace *later)
{
	int r = ARRAY_RESERVE(sum->series, sum->n_series, later->n_series);

	for (size_t i = 0; r == 0 && i < later->n_series; i++)
		r = append_series(&sum->series[i], &later->series[i]);
	sum->label = TAKE(later->label, sum->label);
	sum->identity = TAKE(later->identity, sum->identity);
	sum->key = TAKE(later->key, sum->key);
	sum->gone = later->gone;
	sum->last_sample = later->last_sample;
	/* To start again with the machine is no restart of its own. */
	sum->n_lives += TAKE(later->n_lives, 0) - (sum->last.epoch != later->first.epoch);
	sum->last = later->last;
	return r;
}

static int compare_keys(const void *a, const void *b)
{
	const struct trace *one = *(struct trace *const *)a, *other = *(struct trace *const *)b;

	return strcmp(one->key, other->key) ?: one->index < other->index ? -1 : 1;
}

static int compare_labels(const void *a, const void *b)
{
	const struct trace *one = *(struct trace *const *)a, *other = *(struct trace *const *)b;

	return strcmp(one->label, other->label) ?: one->index < other->index ? -1 : 1;
}

/* Rows that had one key, or one title, in the order in which they came. */
static int join_group(struct trace **traces, size_t n, uint64_t interval_usec)
{
	struct trace *sum = traces[0];
	size_t n_rows = 1;
	int r = 0;

	for (size_t i = 1; i < n; i++) {
		const struct trace *before = traces[i - 1], *trace = traces[i];

		/* Namesakes that ran side by side. One tick can hold an end and the next start. */
		if (strcmp(before->key, trace->key) != 0 &&
		    trace->first.place + 2 * interval_usec < before->last.place)
			return 0;
		n_rows += before->last.epoch == trace->first.epoch;
	}
	for (size_t i = 1; r == 0 && i < n; i++) {
		if (n_rows > LIVES_SHOWN || sum->last.epoch != traces[i]->first.epoch)
			r = append(sum, traces[i]);
		else
			sum = traces[i];
	}
	return r;
}

static bool is_left(const struct trace *trace, UNUSED const void *userdata)
{
	return trace->n_lives > 0;
}

static int join_by(struct timeline *timeline, bool labels, uint64_t interval_usec)
{
	AUTO_FREE struct trace **sorted = calloc(timeline->n_traces + 1, sizeof(*sorted));
	size_t n = 0;
	int r = 0;

	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->n_traces; i++)
		if (!timeline->traces[i]->is_task)
			sorted[n++] = timeline->traces[i];
	qsort(sorted, n, sizeof(*sorted), labels ? compare_labels : compare_keys);
	for (size_t start = 0, end = 0; r == 0 && start < n; start = end) {
		while (end < n && (labels ? strcmp(sorted[start]->label, sorted[end]->label)
		                          : strcmp(sorted[start]->key, sorted[end]->key)) == 0)
			end++;
		r = join_group(sorted + start, end - start, interval_usec);
	}
	timeline_select(timeline, is_left, NULL);
	return r;
}

int timeline_join_lives(struct timeline *timeline, uint64_t interval_usec)
{
	int r;

	HASH_CLEAR(hh, timeline->open);
	r = join_by(timeline, false, interval_usec) ?: join_by(timeline, true, interval_usec);
	for (size_t i = 0; i < timeline->n_traces; i++) {
		struct trace *trace = timeline->traces[i];

		trace->index = i;
		trace->gone |= trace->last.epoch != timeline->axis.n_epochs;
	}
	return r;
}
