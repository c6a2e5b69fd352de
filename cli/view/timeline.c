#include "view/timeline.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "view/distribution.h"
#include "view/title.h"

static void trace_free(struct trace *trace)
{
	if (!trace)
		return;
	for (size_t i = 0; i < trace->n_series; i++) {
		free(trace->series[i].spans);
		free(trace->series[i].bucket_spans);
		breakdown_clear(&trace->series[i].breakdown);
	}
	free(trace->series);
	free(trace->label);
	free(trace->identity);
	free(trace);
}

DEFINE_AUTO(trace, trace_free)

void timeline_clear(struct timeline *timeline)
{
	HASH_CLEAR(hh, timeline->open);
	for (size_t i = 0; i < timeline->n_traces; i++)
		trace_free(timeline->traces[i]);
	for (size_t i = 0; i < timeline->n_tracks; i++)
		free(timeline->tracks[i].name);
	free(timeline->traces);
	free(timeline->tracks);
	free(timeline->latest);
	time_axis_clear(&timeline->axis);
	*timeline = (struct timeline){ 0 };
}

size_t timeline_find(const struct timeline *timeline, const char *name, bool is_metric)
{
	size_t i = 0;

	while (i < timeline->n_tracks &&
	       (timeline->tracks[i].is_metric != is_metric || timeline->tracks[i].replaced_usec ||
	        strcmp(timeline->tracks[i].name, name) != 0))
		i++;
	return i;
}

static bool is_same_unit(const struct unit *a, const struct unit *b)
{
	return a->scale == b->scale && strcmp(a->name.text, b->name.text) == 0;
}

static int add_track(struct timeline *timeline, const struct catalog_set *set,
                     const struct counterd_sample *sample, const char *name, bool is_metric)
{
	const struct catalog_event *event = catalog_event(is_metric ? NULL : set, name);
	struct track fresh = {
		.unit = is_metric ? unit_of_metric(set, name) : unit_of_event(event),
		.is_metric = is_metric,
		.removed = !is_metric && !*event->name,
		.histogram = event->histogram,
	};
	size_t index = timeline_find(timeline, name, is_metric);

	if (!globs_select(timeline->names, name))
		return 0;
	if (index < timeline->n_tracks) {
		struct track *track = &timeline->tracks[index];

		/* A reload may have given the name to another event or expression. */
		if (fresh.removed || is_same_unit(&track->unit, &fresh.unit))
			return 0;
		if (!timeline->splits_units) {
			track->unit = fresh.unit;
			return 0;
		}
		track->replaced_usec = MAX(counterd_sample_time_usec(sample) -
		                                   counterd_sample_duration_usec(sample),
		                           1);
	}
	if (ARRAY_RESERVE(timeline->tracks, timeline->track_capacity, timeline->n_tracks + 1) < 0)
		return -ENOMEM;
	fresh.name = strdup(name);
	if (!fresh.name)
		return -ENOMEM;
	timeline->tracks[timeline->n_tracks++] = fresh;
	return 0;
}

static struct trace *find_trace(struct timeline *timeline, const struct counterd_row *row)
{
	AUTO_CLEAR(buffer) identity = { 0 };
	AUTO(trace) fresh = NULL;
	struct trace *known;

	buffer_printf(&identity, "%" PRIu64 " %s", counterd_row_id(row), counterd_row_key(row));
	if (!buffer_string(&identity))
		return NULL;
	HASH_FIND_STR(timeline->open, identity.data, known);
	if (known)
		return known;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh ||
	    ARRAY_RESERVE(timeline->traces, timeline->trace_capacity, timeline->n_traces + 1) < 0)
		return NULL;
	fresh->identity = TAKE_PTR(identity.data);
	fresh->key = strchr(fresh->identity, ' ') + 1;
	fresh->index = timeline->n_traces;
	fresh->is_task = counterd_row_name(row);
	fresh->n_lives = 1;
	HASH_ADD_KEYPTR(hh, timeline->open, fresh->identity, identity.size, fresh);
	if (!HASH_ADDED(fresh))
		return NULL;
	return timeline->traces[timeline->n_traces++] = TAKE_PTR(fresh);
}

/* One row of the sample that ends the timeline. */
struct entry {
	const struct counterd_sample *sample;
	const struct counterd_row *row;
	/* The places between which it lived. */
	uint64_t start, end;
	/* The sample is a summary, and its peaks are wanted. */
	bool has_peaks;
	/* The row was in the sample before, which this one goes on from. */
	bool continuous;
};

/* The tick of a sample with the highest value. */
struct peak {
	struct reading reading;
	uint64_t time_usec;
	uint64_t duration_usec;
};

static uint64_t ticks_in(const struct counterd_sample *sample)
{
	return MAX(counterd_sample_seq(sample) - counterd_sample_first_seq(sample) + 1, 1);
}

/* Of a time within the last sample. */
static uint64_t place_of(const struct timeline *timeline, const struct counterd_sample *sample,
                         uint64_t time_usec)
{
	uint64_t before_end = timeline->end_time_usec - MIN(time_usec, timeline->end_time_usec);

	return timeline->end - MIN(before_end, counterd_sample_duration_usec(sample));
}

static int add_span(struct timeline *timeline, struct series *series, uint64_t start, uint64_t end,
                    double value, bool estimated)
{
	struct span span = { start, end, (float)fmax(fmin(value, 1e30), -1e30), estimated };
	struct span *last = series->n_spans > 0 ? &series->spans[series->n_spans - 1] : NULL;

	series->low = fmin(series->low, span.value);
	if (last && last->end == span.start && last->value == span.value &&
	    last->estimated == span.estimated) {
		last->end = span.end;
		return 0;
	}
	if (timeline->n_spans >= TIMELINE_SPANS_MAX)
		return -E2BIG;
	if (ARRAY_RESERVE(series->spans, series->capacity, series->n_spans + 1) < 0)
		return -ENOMEM;
	series->spans[series->n_spans++] = span;
	timeline->n_spans++;
	return 0;
}

/* `mean` is over `usec`, the time that was measured. */
static int add_reading(struct timeline *timeline, struct series *series, const struct entry *entry,
                       struct reading mean, uint64_t usec, struct peak peak)
{
	uint64_t end = MAX(place_of(timeline, entry->sample, peak.time_usec), entry->start);
	uint64_t start = end - MIN(peak.duration_usec, end - entry->start);
	double area = mean.value * (double)usec, rest;
	int r = 0;

	if (series->n_spans == 0 || peak.reading.value > series->peak.value) {
		series->peak = peak.reading;
		series->peak_time_usec = peak.time_usec;
		series->peak_duration_usec = peak.duration_usec;
		series->peak_place = end - (end - start) / 2;
	}
	series->count += mean.delta;
	series->measured_usec += usec;
	series->area += area;
	series->estimated |= mean.estimated;

	if (!entry->has_peaks || usec <= peak.duration_usec || peak.reading.value == mean.value)
		return add_span(timeline, series, entry->start, entry->end, peak.reading.value,
		                peak.reading.estimated);
	rest = area - peak.reading.value * (double)peak.duration_usec;
	/* A lone burst leaves 0, whatever the rounding. */
	rest = fabs(rest) < fabs(area) * 1e-12 ? 0 : rest / (double)(usec - peak.duration_usec);
	if (start > entry->start)
		r = add_span(timeline, series, entry->start, start, rest, mean.estimated);
	r = r ?: add_span(timeline, series, start, end, peak.reading.value, peak.reading.estimated);
	if (end < entry->end && r == 0)
		r = add_span(timeline, series, end, entry->end, rest, mean.estimated);
	return r;
}

/*
 * The estimate for a tick without a counter goes into a later total, and into no delta. Under
 * rotation that can be most of what a bursty row did, so it is taken from the total's rise.
 */
static uint64_t take_late(struct series *series, const struct entry *entry, const char *event,
                          uint64_t delta)
{
	/* An epoch's totals begin at 0. */
	bool from_zero = counterd_sample_summary(entry->sample) &&
	                 counterd_sample_first_seq(entry->sample) == 1;
	/* Before its first measure a series may owe for time outside the timeline. */
	bool known = from_zero || (entry->continuous && series->has_total && series->n_spans > 0);
	uint64_t expected = (from_zero ? 0 : series->total) + delta;

	series->has_total = counterd_row_total(entry->row, event, &series->total) == 0;
	if (!known)
		return counterd_row_late_delta(entry->row, event);
	return series->has_total && series->total > expected ? series->total - expected : 0;
}

static int add_event(struct timeline *timeline, struct series *series, const struct track *track,
                     const struct entry *entry)
{
	const struct counterd_sample *sample = entry->sample;
	const struct counterd_row *row = entry->row;
	struct reading mean = reading_of_event(sample, row, track->name, &track->unit);
	uint64_t late = take_late(series, entry, track->name, mean.delta);
	uint64_t life = entry->end - entry->start,
	         usec = counterd_row_counted_usec(row, track->name);
	bool merged = counterd_sample_first_seq(sample) != counterd_sample_seq(sample);
	struct peak peak = { .time_usec = counterd_row_until_usec(row), .duration_usec = life };
	bool estimated;
	uint64_t delta;

	if (strcmp(mean.reason ?: "", "unscheduled") == 0 && series->n_spans > 0) {
		series->owed_usec += life;
		series->estimated = true;
	}
	/* What is owed for whole samples would make a peak that never was. */
	if (late > 0 && merged && !entry->has_peaks && mean.estimated && series->owed_usec == 0) {
		usec = life;
		mean.delta += late;
		mean.value = reading_of_count(mean.delta, usec, true, &track->unit).value;
	} else if (late > 0) {
		series->count += late;
		series->area += (double)late * track->unit.scale * USEC_PER_SEC;
		series->estimated |= counterd_row_estimated(row, track->name);
		if (!mean.reason)
			series->owed_usec += life - MIN(usec, life);
	}
	series->latest = peak.reading = mean;
	if (mean.reason)
		return 0;
	series->measured_usec += TAKE(series->owed_usec, 0);
	if (entry->has_peaks && counterd_row_peak(row, track->name, &delta, &peak.duration_usec,
	                                          &peak.time_usec, &estimated) == 0)
		peak.reading = reading_of_count(delta, peak.duration_usec, estimated, &track->unit);
	return add_reading(timeline, series, entry, mean, usec, peak);
}

static int add_metric(struct timeline *timeline, struct series *series, const struct track *track,
                      const struct entry *entry)
{
	struct reading mean =
	        reading_of_metric(entry->sample, entry->row, track->name, &track->unit);
	uint64_t life = entry->end - entry->start;
	struct peak peak = { mean, counterd_row_until_usec(entry->row), life };

	series->latest = mean;
	if (mean.reason)
		return 0;
	if (entry->has_peaks) {
		counterd_row_metric_peak(entry->row, track->name, &peak.reading.value,
		                         &peak.time_usec, &peak.reading.estimated);
		peak.duration_usec =
		        counterd_sample_duration_usec(entry->sample) / ticks_in(entry->sample);
		mean.value = fmin(mean.value, peak.reading.value);
	}
	return add_reading(timeline, series, entry, mean, life, peak);
}

static int add_bucket_span(struct timeline *timeline, struct series *series,
                           const struct entry *entry, uint64_t bound, uint64_t count)
{
	if (timeline->n_spans >= TIMELINE_SPANS_MAX)
		return -E2BIG;
	if (ARRAY_RESERVE(series->bucket_spans, series->bucket_span_capacity,
	                  series->n_bucket_spans + 1) < 0)
		return -ENOMEM;
	series->bucket_spans[series->n_bucket_spans++] = (struct bucket_span){
		entry->start, entry->end,
		(float)((double)count * USEC_PER_SEC / (double)MAX(entry->end - entry->start, 1)),
		bucket_number(bound)
	};
	timeline->n_spans++;
	return 0;
}

static int add_breakdown(struct timeline *timeline, struct series *series,
                         const struct entry *entry, const char *event)
{
	const struct counterd_row *row = entry->row;
	int r = subtotals_add(&series->breakdown, row, event);
	uint64_t bound, count;

	for (size_t i = 0; r == 0 && counterd_row_bucket(row, event, i, &bound) == 0; i++) {
		if (counterd_row_bucket_delta(row, event, bound, &count) < 0 || count == 0)
			continue;
		if (bound > series->max_bound || series->max_time_usec == 0) {
			series->max_bound = bound;
			series->max_time_usec = counterd_row_largest_time_usec(row, event);
		}
		if (timeline->keeps_bucket_spans)
			r = add_bucket_span(timeline, series, entry, bound, count);
	}
	return r;
}

static int update_trace(struct timeline *timeline, struct trace *trace,
                        const struct catalog_set *set, const struct entry *entry)
{
	const struct counterd_row *row = entry->row;
	uint64_t epoch = timeline->axis.n_epochs;
	AUTO_CLEAR(buffer) label = { 0 };

	/* A process changes its name when it execs, and a container's name may come late. */
	trace->is_remainder = row == counterd_sample_remainder(entry->sample);
	if (trace->is_remainder)
		buffer_add_string(&label, READING_REMAINDER);
	else
		title_add(&label, set->by, row);
	free(trace->label);
	trace->label = buffer_take_string(&label);
	if (!trace->label)
		return -ENOMEM;
	if (trace->last_sample == 0)
		trace->first =
		        (struct trace_edge){ entry->start, counterd_row_since_usec(row), epoch };
	trace->last = (struct trace_edge){ entry->end, counterd_row_until_usec(row), epoch };
	trace->last_sample = timeline->n_samples;
	trace->gone = counterd_row_gone(row);
	if (trace->gone)
		HASH_DEL(timeline->open, trace);
	return ARRAY_RESERVE(trace->series, trace->n_series, timeline->n_tracks);
}

static int add_row(struct timeline *timeline, struct trace *trace, const struct catalog_set *set,
                   const struct counterd_sample *sample, const struct counterd_row *row)
{
	bool is_summary = counterd_sample_summary(sample);
	struct entry entry = {
		.sample = sample,
		.row = row,
		.start = timeline->end - counterd_sample_duration_usec(sample),
		.end = timeline->end,
		.has_peaks = is_summary && !timeline->flattens,
		.continuous = timeline->continuous && trace->last_sample + 1 == timeline->n_samples,
	};
	int r;

	if (is_summary) {
		entry.start = place_of(timeline, sample, counterd_row_since_usec(row));
		entry.end =
		        MAX(place_of(timeline, sample, counterd_row_until_usec(row)), entry.start);
	}
	r = update_trace(timeline, trace, set, &entry);
	for (size_t i = 0; r == 0 && i < timeline->n_tracks; i++) {
		struct track *track = &timeline->tracks[i];
		struct series *series = &trace->series[i];

		if (track->replaced_usec)
			continue;
		r = (track->is_metric ? add_metric : add_event)(timeline, series, track, &entry);
		series->incomplete |= series->latest.incomplete;
		series->estimated |= series->latest.incomplete;
		if (series->latest.reason && !(trace->is_remainder && *track->reason.text))
			track->reason = reading_text(series->latest);
		if (r == 0 && timeline->sums_breakdowns && !track->is_metric)
			r = add_breakdown(timeline, series, &entry, track->name);
	}
	return r;
}

int timeline_add(struct timeline *timeline, const struct catalog_set *set,
                 const struct counterd_sample *sample)
{
	const struct counterd_row *(*row_at)(const struct counterd_sample *, size_t) =
	        timeline->takes_remainder ? reading_row_or_remainder : counterd_sample_row;
	uint64_t n_epochs = timeline->axis.n_epochs;
	const struct counterd_row *row;
	const char *name;
	int r = time_axis_add(&timeline->axis, sample);

	if (r < 0)
		return r;
	timeline->end = time_axis_last(&timeline->axis)->end;
	timeline->end_time_usec = counterd_sample_time_usec(sample);
	timeline->sampled_usec += counterd_sample_duration_usec(sample);
	timeline->continuous = counterd_sample_first_seq(sample) == timeline->seq + 1 &&
	                       counterd_sample_generation(sample) == timeline->generation &&
	                       timeline->axis.n_epochs == n_epochs;
	timeline->seq = counterd_sample_seq(sample);
	timeline->generation = counterd_sample_generation(sample);
	timeline->omitted_rows = MAX(timeline->omitted_rows, counterd_sample_omitted_rows(sample));
	timeline->incomplete |= counterd_sample_incomplete(sample);
	timeline->n_samples++;
	timeline->n_ticks +=
	        counterd_sample_summary(sample) && !timeline->flattens ? ticks_in(sample) : 1;

	for (size_t i = 0; r == 0 && (name = counterd_sample_event(sample, i)); i++)
		r = add_track(timeline, set, sample, name, false);
	for (size_t i = 0; r == 0 && (name = counterd_sample_metric(sample, i)); i++)
		r = add_track(timeline, set, sample, name, true);
	for (size_t i = 0; r == 0 && (row = row_at(sample, i)); i++) {
		struct trace *trace = find_trace(timeline, row);

		if (!trace || ARRAY_RESERVE(timeline->latest, timeline->latest_capacity, i + 1) < 0)
			return -ENOMEM;
		timeline->latest[i] = trace;
		r = add_row(timeline, trace, set, sample, row);
	}
	return r;
}

/* Waits until half is old, so that a span is moved about once in its life. */
static void series_trim(struct series *series, uint64_t oldest)
{
	size_t half = series->n_spans / 2;

	if (half == 0 || series->spans[half - 1].end > oldest)
		return;
	series->n_spans -= half;
	memmove(series->spans, series->spans + half, series->n_spans * sizeof(*series->spans));
}

void timeline_trim(struct timeline *timeline, uint64_t keep_usec)
{
	size_t kept = 0;

	time_axis_trim(&timeline->axis, timeline->end - MIN(timeline->end, keep_usec));
	timeline->n_spans = 0;
	for (size_t i = 0; i < timeline->n_traces; i++) {
		struct trace *trace = timeline->traces[i];

		if (trace->last_sample != timeline->n_samples) {
			if (!trace->gone && timeline->open)
				HASH_DEL(timeline->open, trace);
			trace_free(trace);
			continue;
		}
		timeline->traces[kept++] = trace;
		for (size_t j = 0; j < trace->n_series; j++) {
			series_trim(&trace->series[j],
			            timeline->end - MIN(timeline->end, keep_usec));
			timeline->n_spans += trace->series[j].n_spans;
		}
	}
	timeline->n_traces = kept;
}

void timeline_select(struct timeline *timeline, bool (*keep)(const struct trace *, const void *),
                     const void *userdata)
{
	size_t kept = 0;

	HASH_CLEAR(hh, timeline->open);
	for (size_t i = 0; i < timeline->n_traces; i++)
		if (keep(timeline->traces[i], userdata))
			timeline->traces[kept++] = timeline->traces[i];
		else
			trace_free(timeline->traces[i]);
	timeline->n_traces = kept;
}

const struct series *trace_series(const struct trace *trace, size_t track)
{
	static const struct series empty;

	return track < trace->n_series ? &trace->series[track] : &empty;
}

/* `top` holds the highest peak and area of any row. */
static double busyness(const struct series *series, const struct series *top, enum row_order order)
{
	double by_peak = top->peak.value > 0 ? series->peak.value / top->peak.value : 0;

	if (order != ORDER_MIXED)
		return order == ORDER_PEAK ? series->peak.value : series->area;
	if (series->peak.value == top->peak.value)
		return 2;
	return fmax(by_peak, top->area > 0 ? series->area / top->area : 0);
}

bool series_is_active(const struct series *series)
{
	return series->peak.value != 0 || series->low != 0;
}

static bool leaves_remainder_out(const struct timeline *timeline, size_t track)
{
	for (size_t i = 0; timeline->remainder_apart && i < timeline->n_traces; i++)
		if (!timeline->traces[i]->is_remainder &&
		    series_is_active(trace_series(timeline->traces[i], track)))
			return true;
	return false;
}

size_t timeline_busiest(const struct timeline *timeline, size_t track, enum row_order order,
                        const struct trace **out, size_t max, size_t *ret_active)
{
	struct series top = { .peak.value = -INFINITY };
	bool only_rows = leaves_remainder_out(timeline, track);
	size_t n = 0, active = 0;

	for (size_t i = 0; i < timeline->n_traces; i++) {
		const struct series *series = trace_series(timeline->traces[i], track);

		if (only_rows && timeline->traces[i]->is_remainder)
			continue;
		if (series->n_spans > 0)
			top.peak.value = fmax(top.peak.value, series->peak.value);
		top.area = fmax(top.area, series->area);
		active += series_is_active(series);
	}
	for (size_t i = 0; i < timeline->n_traces; i++) {
		const struct series *series = trace_series(timeline->traces[i], track);
		size_t at = n;

		if (series->n_spans == 0 || (active > 0 && !series_is_active(series)) ||
		    (only_rows && timeline->traces[i]->is_remainder))
			continue;
		while (at > 0 && busyness(series, &top, order) >
		                         busyness(trace_series(out[at - 1], track), &top, order))
			at--;
		if (at == max)
			continue;
		n = MIN(n + 1, max);
		memmove(out + at + 1, out + at, (n - at - 1) * sizeof(*out));
		out[at] = timeline->traces[i];
	}
	*ret_active = active;
	return n;
}

void bins_add(struct bin *bins, size_t n, double from, double to, const struct span *span)
{
	double per_usec = (double)n / fmax(to - from, 1);
	double left = ((double)span->start - from) * per_usec;
	double right = ((double)span->end - from) * per_usec;
	/* The bins whose middles it covers, or else the one that it lies in. */
	double first = round(left), end = round(right);

	if (first == end) {
		first = fmin(floor((left + right) / 2), (double)n - 1);
		end = first + 1;
	}
	for (size_t i = (size_t)fmax(first, 0); i < n && (double)i < end; i++) {
		struct bin *bin = &bins[i];

		bin->min = bin->measured ? fminf(bin->min, span->value) : span->value;
		bin->max = bin->measured ? fmaxf(bin->max, span->value) : span->value;
		bin->last = span->value;
		bin->estimated |= span->estimated;
		bin->measured = true;
	}
}

void series_bin(const struct series *series, double from, double to, struct bin *bins, size_t n)
{
	for (size_t i = 0; i < series->n_spans; i++)
		bins_add(bins, n, from, to, &series->spans[i]);
}
