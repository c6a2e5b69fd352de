#include "view/export.h"

#include <inttypes.h>

#include "client/reply.h"
#include "output/csv.h"
#include "output/output.h"
#include "output/record.h"
#include "view/reading.h"
#include "view/title.h"

#define COLUMNS                                                                                    \
	"set,epoch,generation,firstSeq,seq,timeUsec,durationUsec,partial,"                         \
	"omittedRows,key,id,name,gone,event,delta,total,coverage,estimated,reason,"                \
	"metric,value,incomplete,targets,cgroup,pid,sampleIncomplete,"                             \
	"parent,part,bucket,subDelta,subTotal,partsSampled,partsEstimated"

void export_begin(enum format format)
{
	record_begin(format, COLUMNS);
}

void export_past_begin(enum format format)
{
	record_begin(format,
	             COLUMNS ",clockStepUsec,summary,sinceUsec,untilUsec,countedUsec,"
	                     "largestTimeUsec,peakDelta,peakDurationUsec,peakValue,peakTimeUsec,"
	                     "peakEstimated");
}

static void add_blanks(struct csv *csv, unsigned count)
{
	while (count-- > 0)
		csv_text(csv, NULL);
}

static void add_count(struct csv *csv, bool present, uint64_t count)
{
	if (present)
		csv_number(csv, "%" PRIu64, count);
	else
		add_blanks(csv, 1);
}

static void add_row(struct csv *csv, const struct counterd_sample *sample,
                    const struct counterd_row *row)
{
	csv_text(csv, counterd_sample_set(sample));
	csv_text(csv, counterd_sample_epoch(sample));
	add_count(csv, true, counterd_sample_generation(sample));
	add_count(csv, true, counterd_sample_first_seq(sample));
	add_count(csv, true, counterd_sample_seq(sample));
	add_count(csv, true, counterd_sample_time_usec(sample));
	add_count(csv, true, counterd_sample_duration_usec(sample));
	csv_text(csv, counterd_sample_partial(sample) ? "true" : NULL);
	add_count(csv, true, counterd_sample_omitted_rows(sample));
	csv_text(csv, counterd_row_key(row));
	add_count(csv, counterd_row_id(row) > 0, counterd_row_id(row));
	csv_text(csv, counterd_row_name(row));
	csv_text(csv, counterd_row_gone(row) ? "true" : NULL);
}

/* The columns `coverage`, `estimated` and `reason`. */
static void add_quality(struct csv *csv, const struct counterd_row *row, const char *event)
{
	bool has_delta = counterd_row_delta(row, event, &(uint64_t){ 0 }) == 0;
	double coverage = counterd_row_coverage(row, event);

	if (has_delta && coverage < 1)
		csv_number(csv, "%.15g", coverage);
	else
		add_blanks(csv, 1);
	csv_text(csv, counterd_row_estimated(row, event) ? "true" : NULL);
	csv_text(csv, counterd_row_reason(row, event));
}

static void add_event(struct csv *csv, const struct counterd_row *row, const char *event)
{
	uint64_t delta = 0, total = 0;
	bool has_delta = counterd_row_delta(row, event, &delta) == 0;
	bool has_total = counterd_row_total(row, event, &total) == 0;

	csv_text(csv, event);
	add_count(csv, has_delta, delta);
	add_count(csv, has_total, total);
	add_quality(csv, row, event);
	add_blanks(csv, 2);
}

/* The columns from `incomplete` to `sampleIncomplete`. */
static void add_marks(struct csv *csv, const struct counterd_sample *sample,
                      const struct counterd_row *row, bool incomplete)
{
	uint64_t targets = 0;
	bool has_targets = counterd_sample_targets(sample, &targets) == 0;

	csv_text(csv, incomplete ? "true" : NULL);
	add_count(csv, has_targets, targets);
	csv_text(csv, counterd_row_label(row, "cgroup"));
	csv_text(csv, counterd_row_label(row, "pid"));
	csv_text(csv, counterd_sample_incomplete(sample) ? "true" : NULL);
}

/* The columns from `countedUsec` on. Returns false if it has added none. */
static bool add_event_summary(struct csv *csv, const struct counterd_row *row, const char *event)
{
	uint64_t largest = counterd_row_largest_time_usec(row, event), delta, duration, time;
	bool estimated;

	if (counterd_row_peak(row, event, &delta, &duration, &time, &estimated) < 0)
		return false;
	add_count(csv, true, counterd_row_counted_usec(row, event));
	add_count(csv, largest > 0, largest);
	add_count(csv, delta > 0, delta);
	add_count(csv, delta > 0, duration);
	add_blanks(csv, 1);
	add_count(csv, delta > 0, time);
	csv_text(csv, delta > 0 && estimated ? "true" : NULL);
	return true;
}

static bool add_metric_summary(struct csv *csv, const struct counterd_row *row, const char *metric)
{
	bool estimated;
	uint64_t time;
	double value;

	if (counterd_row_metric_peak(row, metric, &value, &time, &estimated) < 0)
		return false;
	add_blanks(csv, 4);
	csv_number(csv, "%.15g", value);
	add_count(csv, true, time);
	csv_text(csv, estimated ? "true" : NULL);
	return true;
}

/* The records of one row. */
struct records {
	struct csv csv;
	const struct counterd_sample *sample;
	const struct counterd_row *row;
	/* NULL unless they are of history. */
	const struct export_selection *selection;
};

/* At most one of `event` and `metric` is given. */
static int end_record(struct records *records, const char *event, const char *metric)
{
	const struct counterd_row *row = records->row;
	int64_t step = counterd_sample_clock_step_usec(records->sample);
	bool is_summary = counterd_sample_summary(records->sample), has_peak = false;
	struct csv *csv = &records->csv;

	if (!records->selection)
		return csv_end(csv);
	if (step != 0)
		csv_number(csv, "%" PRId64, step);
	else
		add_blanks(csv, 1);
	csv_text(csv, is_summary ? "true" : NULL);
	add_count(csv, is_summary, counterd_row_since_usec(row));
	add_count(csv, is_summary, counterd_row_until_usec(row));
	if (is_summary && event)
		has_peak = add_event_summary(csv, row, event);
	else if (is_summary && metric)
		has_peak = add_metric_summary(csv, row, metric);
	add_blanks(csv, has_peak ? 0 : 7);
	return csv_end(csv);
}

/*
 * A part, or if that is NULL a bucket. It leaves `event`, `delta` and `total` empty, so that a
 * program which adds those up counts nothing twice.
 */
static int export_subtotal(struct records *records, const char *event, const char *part,
                           uint64_t bound)
{
	const struct counterd_sample *sample = records->sample;
	const struct counterd_row *row = records->row;
	struct csv *csv = &records->csv;
	uint64_t delta = 0, total = 0;
	bool has_delta = (part ? counterd_row_part_delta(row, event, part, &delta)
	                       : counterd_row_bucket_delta(row, event, bound, &delta)) == 0;
	bool has_total = (part ? counterd_row_part_total(row, event, part, &total)
	                       : counterd_row_bucket_total(row, event, bound, &total)) == 0;

	add_row(csv, sample, row);
	add_blanks(csv, 3);
	add_quality(csv, row, event);
	add_blanks(csv, 2);
	add_marks(csv, sample, row, counterd_row_incomplete(row, event));
	csv_text(csv, event);
	csv_text_or_integer(csv, part);
	add_count(csv, !part, bound);
	add_count(csv, has_delta, delta);
	add_count(csv, has_total, total);
	csv_text(csv, part && counterd_row_parts_sampled(row, event) ? "true" : NULL);
	csv_text(csv, part && counterd_row_parts_estimated(row, event) ? "true" : NULL);
	return end_record(records, NULL, NULL);
}

static int export_event(struct records *records, const char *event)
{
	const struct counterd_row *row = records->row;
	struct csv *csv = &records->csv;
	const char *part;
	uint64_t bound;
	int r;

	add_row(csv, records->sample, row);
	add_event(csv, row, event);
	add_marks(csv, records->sample, row, counterd_row_incomplete(row, event));
	add_blanks(csv, 7);
	r = end_record(records, event, NULL);
	for (size_t i = 0; r == 0 && (part = counterd_row_part(row, event, i)); i++)
		r = export_subtotal(records, event, part, 0);
	for (size_t i = 0; r == 0 && counterd_row_bucket(row, event, i, &bound) == 0; i++)
		r = export_subtotal(records, event, NULL, bound);
	return r;
}

static int export_metric(struct records *records, const char *metric)
{
	struct csv *csv = &records->csv;
	double value;

	if (counterd_row_metric(records->row, metric, &value) < 0)
		return 0;
	add_row(csv, records->sample, records->row);
	add_blanks(csv, 6);
	csv_text(csv, metric);
	csv_number(csv, "%.15g", value);
	add_marks(csv, records->sample, records->row, false);
	add_blanks(csv, 7);
	return end_record(records, NULL, metric);
}

/* 1, 0 or -ENOMEM. */
static int is_selected(const struct export_selection *selection,
                       const struct counterd_sample *sample, const struct counterd_row *row)
{
	AUTO_CLEAR(buffer) title = { 0 };

	if (!selection || selection->rows->count == 0)
		return 1;
	if (row == counterd_sample_remainder(sample))
		buffer_add_string(&title, READING_REMAINDER);
	else
		title_add(&title, selection->by, row);
	if (!buffer_string(&title))
		return -ENOMEM;
	return globs_select_row(selection->rows, title.data, counterd_row_key(row));
}

static int export_csv(const struct counterd_sample *sample,
                      const struct export_selection *selection)
{
	struct records records = { { .out = stdout }, sample, .selection = selection };
	const struct globs *names = selection ? selection->names : NULL;
	/* It is no target's row, and so has records only if it is asked for. */
	const struct counterd_row *(*row_at)(const struct counterd_sample *, size_t) =
	        selection && selection->rows->count > 0 ? reading_row_or_remainder
	                                                : counterd_sample_row;
	bool any = false;
	const char *name;
	int r = 0;

	for (size_t i = 0; r >= 0 && (records.row = row_at(sample, i)); i++) {
		r = is_selected(selection, sample, records.row);
		if (r <= 0)
			continue;
		any = true;
		for (size_t j = 0; r >= 0 && (name = counterd_sample_event(sample, j)); j++)
			r = globs_select(names, name) ? export_event(&records, name) : 0;
		for (size_t j = 0; r >= 0 && (name = counterd_sample_metric(sample, j)); j++)
			r = globs_select(names, name) ? export_metric(&records, name) : 0;
	}
	return r < 0 ? r : any;
}

static void select_names(json_t *row, const struct globs *names)
{
	static const char *const members[] = { "values", "metrics", "metricPeaks" };
	const char *name;
	json_t *value;
	void *next;

	for (size_t i = 0; names->count > 0 && i < ARRAY_SIZE(members); i++) {
		json_t *object = json_object_get(row, members[i]);

		json_object_foreach_safe (object, next, name, value) {
			if (!globs_select(names, name))
				json_object_del(object, name);
		}
	}
}

/* `object` is the same sample, whose other rows and names are removed. */
static int select_json(json_t *object, const struct counterd_sample *sample,
                       const struct export_selection *selection)
{
	const struct counterd_row *remainder = counterd_sample_remainder(sample);
	json_t *rows = json_object_get(object, "rows");
	int r = remainder ? is_selected(selection, sample, remainder) : 0;
	bool any = r > 0;

	if (any)
		select_names(json_object_get(object, "remainder"), selection->names);
	else
		json_object_del(object, "remainder");
	for (size_t i = json_array_size(rows); r >= 0 && i-- > 0;) {
		r = is_selected(selection, sample, counterd_sample_row(sample, i));
		any |= r > 0;
		if (r > 0)
			select_names(json_array_get(rows, i), selection->names);
		else
			json_array_remove(rows, i);
	}
	return r < 0 ? r : any;
}

int export_past_sample(enum format format, const struct counterd_reply *reply,
                       const struct export_selection *selection)
{
	json_auto_t *object = NULL;
	int r = 0;

	if (format == FORMAT_CSV)
		return export_csv(counterd_reply_sample(reply), selection);
	object = json_deep_copy(json_object_get(client_reply_parameters(reply), "sample"));
	if (!object)
		return -ENOMEM;
	if (selection)
		r = select_json(object, counterd_reply_sample(reply), selection);
	return r < 0 ? r : output_json(TAKE_PTR(object)) ?: r;
}

int export_sample(enum format format, const struct counterd_reply *reply)
{
	int r = export_past_sample(format, reply, NULL);

	return r < 0 ? r : 0;
}
