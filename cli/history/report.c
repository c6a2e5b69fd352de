#include "history/report.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/duration.h"
#include "view/distribution.h"
#include "view/lives.h"
#include "zone.h"

void report_clear(struct report *report)
{
	timeline_clear(&report->timeline);
	titles_clear(&report->titles);
}

int report_add(struct report *report, const struct catalog_set *set,
               const struct counterd_sample *sample)
{
	uint64_t duration = counterd_sample_duration_usec(sample);

	report->interval_usec = set->interval_usec;
	if (counterd_sample_summary(sample) &&
	    counterd_sample_first_seq(sample) != counterd_sample_seq(sample) &&
	    duration / 2 > MAX(report->asked_step_usec, set->interval_usec)) {
		report->coarse_usec = MAX(report->coarse_usec, duration);
		report->coarse_until_usec = counterd_sample_time_usec(sample);
	}
	return timeline_add(&report->timeline, set, sample);
}

struct selection {
	const struct report *report;
	const struct globs *globs;
};

static bool is_selected(const struct trace *trace, const void *userdata)
{
	const struct selection *selection = userdata;

	return globs_select(selection->globs, report_title(selection->report, trace)) ||
	       globs_select_row(selection->globs, trace->label, trace->key);
}

int report_finish(struct report *report, const struct globs *rows)
{
	struct timeline *timeline = &report->timeline;

	if (timeline_join_lives(timeline, report->interval_usec) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->n_traces; i++)
		titles_add(&report->titles, timeline->traces[i]->label, timeline->traces[i]->key);
	if (titles_fit(&report->titles, SIZE_MAX) < 0)
		return -ENOMEM;
	timeline_select(timeline, is_selected, &(struct selection){ report, rows });
	return 0;
}

const struct trace *report_highest(const struct report *report, size_t index)
{
	const struct trace *trace = NULL;

	timeline_busiest(&report->timeline, index, ORDER_PEAK, &trace, 1, &(size_t){ 0 });
	return trace;
}

struct human report_value(const struct track *track, double value, bool estimated)
{
	struct reading reading = { .value = value,
		                   .estimated = estimated,
		                   .is_time = track->unit.is_time };

	return human_printf("%s%s", reading_text(reading).text,
	                    track->is_metric ? "" : reading_rate_suffix(&track->unit).text);
}

/* What one value of the timeline should cover. */
static uint64_t resolution(const struct report *report)
{
	uint64_t step = report->timeline.flattens ? report->asked_step_usec : 1;

	return roundup(step, report->interval_usec);
}

bool report_changes_zone(const struct report *report)
{
	const struct timeline *timeline = &report->timeline;

	return zone_offset(stretch_start_time(timeline->axis.stretches)) !=
	       zone_offset(timeline->end_time_usec);
}

static bool needs_dates(const struct report *report)
{
	const struct timeline *timeline = &report->timeline;
	uint64_t start = stretch_start_time(timeline->axis.stretches);
	uint64_t end = timeline->end_time_usec;

	return MAX(timeline->end, MAX(start, end) - MIN(start, end)) > TIMELINE_DATED_USEC ||
	       report_changes_zone(report);
}

struct human report_time(const struct report *report, uint64_t usec, bool precise)
{
	struct human time = human_time(usec, precise || resolution(report) % USEC_PER_SEC != 0);
	struct human date = human_date(usec);

	if (!needs_dates(report))
		return time;
	return human_printf("%.*s %s%s", (int)strcspn(date.text, " "), date.text, time.text,
	                    strrchr(date.text, ' ') ?: "");
}

void report_add_period(const struct report *report, struct buffer *out)
{
	const struct timeline *timeline = &report->timeline;
	uint64_t mean = timeline->sampled_usec / timeline->n_ticks, step = resolution(report);

	buffer_printf(out, "%s up to %s, in %s sample%s of ", human_duration(timeline->end).text,
	              human_date(timeline->end_time_usec).text, human_count(timeline->n_ticks).text,
	              timeline->n_ticks == 1 ? "" : "s");
	/* A reload may have changed the interval, and a step may be longer than the history. */
	if (mean < step - step / 4 || mean > step + step / 4)
		buffer_printf(out, "%s%s", human_duration(mean).text,
		              timeline->n_ticks == 1 ? "" : " on average");
	else
		buffer_add_string(out, duration_format(step).text);
}

void report_add_name(const struct report *report, size_t index, struct buffer *out)
{
	const struct track *track = &report->timeline.tracks[index];

	buffer_add_string(out, track->name);
	if (track->replaced_usec)
		buffer_printf(out, " (as it was until %s)",
		              report_time(report, track->replaced_usec, false).text);
}

static bool any_row_estimated(const struct report *report, size_t index)
{
	for (size_t i = 0; i < report->timeline.n_traces; i++)
		if (trace_series(report->timeline.traces[i], index)->estimated)
			return true;
	return false;
}

void report_add_peak(const struct report *report, size_t index, const struct trace *trace,
                     bool names_row, struct buffer *out)
{
	const struct track *track = &report->timeline.tracks[index];
	const struct series *series = trace_series(trace, index);
	const struct reading *peak = &series->peak;
	bool brief = series->peak_duration_usec < USEC_PER_SEC * 9 / 10;

	if (peak->value == 0 && series->low == 0) {
		buffer_printf(out, "%s0 throughout", any_row_estimated(report, index) ? "~" : "");
		return;
	}
	buffer_printf(out, "peak %s at %s", report_value(track, peak->value, peak->estimated).text,
	              report_time(report, series->peak_time_usec, brief).text);
	if (names_row && (strcmp(report->set->by, "total") != 0 || strcmp(trace->key, "all") != 0))
		buffer_printf(out, " in %s", titles_get_whole(&report->titles, trace->index));
	if (!track->is_metric && !*track->unit.name.text && brief)
		buffer_printf(out, " (%s in %s)",
		              reading_amount(peak->delta, peak->estimated, &track->unit).text,
		              human_duration(series->peak_duration_usec).text);
	if (track->removed)
		buffer_add_string(out, "; no longer in the set, so in the kernel's own unit");
}

void report_add_distribution(const struct report *report, size_t index, const struct trace *trace,
                             struct buffer *out)
{
	const struct series *series = trace_series(trace, index);
	struct distribution distribution = distribution_of(&series->breakdown, SUBTOTAL_DELTA);

	distribution_add_sentence(out, &distribution, &report->timeline.tracks[index].unit,
	                          series->estimated);
	if (distribution.count > 0)
		buffer_printf(out, " at %s",
		              report_time(report, series->max_time_usec, false).text);
}

void report_add_unmeasured(const struct report *report, size_t index, struct buffer *out)
{
	const struct track *track = &report->timeline.tracks[index];
	const char *reason = catalog_event(report->set, track->name)->reason;

	if (!*reason &&
	    (catalog_set_has_failed(report->set) || catalog_set_is_unmatched(report->set)))
		reason = report->set->reason;
	if (track->is_metric && !*reason)
		buffer_printf(out, "%s: no value throughout", track->name);
	else
		buffer_printf(out, "%s: not counted: %s", track->name,
		              *reason ? reason : track->reason.text);
}
