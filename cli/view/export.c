#include "view/export.h"

#include <inttypes.h>

#include "output/csv.h"
#include "output/output.h"
#include "output/record.h"
#include "remote/remote.h"

void export_begin(enum format format)
{
	record_begin(format,
	             "set,epoch,generation,firstSeq,seq,timeUsec,durationUsec,partial,"
	             "omittedRows,key,id,name,gone,event,delta,total,coverage,estimated,reason,"
	             "metric,value,incomplete,targets,cgroup,pid,sampleIncomplete,"
	             "parent,part,bucket,subDelta,subTotal,partsSampled,partsEstimated");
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

static int end_record(struct csv *csv, const struct counterd_sample *sample,
                      const struct counterd_row *row, bool incomplete)
{
	add_marks(csv, sample, row, incomplete);
	add_blanks(csv, 7);
	return csv_end(csv);
}

/*
 * A part, or if that is NULL a bucket. It leaves `event`, `delta` and `total` empty, so that a
 * program which adds those up counts nothing twice.
 */
static int export_subtotal(struct csv *csv, const struct counterd_sample *sample,
                           const struct counterd_row *row, const char *event, const char *part,
                           uint64_t bound)
{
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
	return csv_end(csv);
}

static int export_event(struct csv *csv, const struct counterd_sample *sample,
                        const struct counterd_row *row, const char *event)
{
	const char *part;
	uint64_t bound;
	int r;

	add_row(csv, sample, row);
	add_event(csv, row, event);
	r = end_record(csv, sample, row, counterd_row_incomplete(row, event));
	for (size_t i = 0; r == 0 && (part = counterd_row_part(row, event, i)); i++)
		r = export_subtotal(csv, sample, row, event, part, 0);
	for (size_t i = 0; r == 0 && counterd_row_bucket(row, event, i, &bound) == 0; i++)
		r = export_subtotal(csv, sample, row, event, NULL, bound);
	return r;
}

static int export_csv(const struct counterd_sample *sample)
{
	struct csv csv = { .out = stdout };
	const struct counterd_row *row;
	const char *name;
	double value;
	int r = 0;

	for (size_t i = 0; r == 0 && (row = counterd_sample_row(sample, i)); i++) {
		for (size_t j = 0; (name = counterd_sample_event(sample, j)); j++)
			r = export_event(&csv, sample, row, name);
		for (size_t j = 0; (name = counterd_sample_metric(sample, j)); j++) {
			if (counterd_row_metric(row, name, &value) < 0)
				continue;
			add_row(&csv, sample, row);
			add_blanks(&csv, 6);
			csv_text(&csv, name);
			csv_number(&csv, "%.15g", value);
			r = end_record(&csv, sample, row, false);
		}
	}
	return r;
}

int export_sample(enum format format, const struct counterd_reply *reply)
{
	json_auto_t *parameters = NULL;

	if (format == FORMAT_CSV)
		return export_csv(counterd_reply_sample(reply));
	parameters = remote_parameters(reply);
	return output_json(json_incref(json_object_get(parameters, "sample")));
}
