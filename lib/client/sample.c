#include "client/sample.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"

/* Optional fields are read with getters that give 0 for a null, which Varlink allows for them. */
static int row_parse(struct counterd_row *row, json_t *object)
{
	if (json_unpack(object, "{s:s, s:o}", "key", &row->key, "values", &row->values) < 0 ||
	    !json_is_object(row->values))
		return -EBADMSG;
	row->json = object;
	row->name = json_string_value(json_object_get(object, "name"));
	row->id = json_integer_value(json_object_get(object, "id"));
	row->gone = json_is_true(json_object_get(object, "gone"));
	row->labels = json_object_get(object, "labels");
	row->metrics = json_object_get(object, "metrics");
	return client_subtotals_parse(&row->subtotals, row->values);
}

/* Appends to `names` those keys of `object` that are not yet keys of `seen`. */
static int collect_names(json_t *names, json_t *seen, json_t *object)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		const char *name = json_object_iter_key(at);

		if (!json_object_get(seen, name) &&
		    (json_object_set_new(seen, name, json_null()) < 0 ||
		     json_array_append_new(names, json_string(name)) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int rows_parse(struct counterd_sample *sample, json_t *rows, json_t *remainder)
{
	json_auto_t *events = json_object(), *metrics = json_object();

	sample->rows = calloc(json_array_size(rows) + 1, sizeof(*sample->rows));
	sample->events = json_array();
	sample->metrics = json_array();
	if (!sample->rows || !sample->events || !sample->metrics || !events || !metrics)
		return -ENOMEM;
	sample->n_rows = json_array_size(rows);
	for (size_t i = 0; i < sample->n_rows + json_is_object(remainder); i++) {
		struct counterd_row *row =
		        i < sample->n_rows ? &sample->rows[i] : &sample->remainder;
		int r = row_parse(row, json_array_get(rows, i) ?: remainder);

		if (r < 0)
			return r;
		row->sample = sample;
		if (collect_names(sample->events, events, row->values) < 0 ||
		    collect_names(sample->metrics, metrics, row->metrics) < 0 ||
		    collect_names(sample->metrics, metrics,
		                  json_object_get(row->json, "metricPeaks")) < 0)
			return -ENOMEM;
	}
	return 0;
}

int client_sample_parse(struct counterd_sample *sample, json_t *object)
{
	json_t *rows, *targets = json_object_get(object, "targets");

	if (json_unpack(object, "{s:s, s:s, s:I, s:I, s:I, s:I, s:o}", "set", &sample->set, "epoch",
	                &sample->epoch, "generation", &sample->generation, "seq", &sample->seq,
	                "timeUsec", &sample->time_usec, "durationUsec", &sample->duration_usec,
	                "rows", &rows) < 0 ||
	    !json_is_array(rows) || sample->seq < 0 || sample->time_usec < 0 ||
	    sample->duration_usec < 0)
		return -EBADMSG;
	sample->first_seq = json_integer_value(json_object_get(object, "firstSeq")) ?: sample->seq;
	sample->omitted_rows = json_integer_value(json_object_get(object, "omittedRows"));
	sample->targets = json_is_integer(targets) ? json_integer_value(targets) : -1;
	sample->clock_step_usec = json_integer_value(json_object_get(object, "clockStepUsec"));
	sample->is_summary = json_is_true(json_object_get(object, "summary"));
	sample->partial = json_is_true(json_object_get(object, "partial"));
	sample->incomplete = json_is_true(json_object_get(object, "incomplete"));
	return rows_parse(sample, rows, json_object_get(object, "remainder"));
}

void client_sample_clear(struct counterd_sample *sample)
{
	for (size_t i = 0; i < sample->n_rows; i++)
		client_subtotals_free(sample->rows[i].subtotals);
	client_subtotals_free(sample->remainder.subtotals);
	free(sample->rows);
	json_decref(sample->events);
	json_decref(sample->metrics);
}

const char *counterd_sample_set(const struct counterd_sample *sample)
{
	return sample->set;
}

const char *counterd_sample_epoch(const struct counterd_sample *sample)
{
	return sample->epoch;
}

uint64_t counterd_sample_generation(const struct counterd_sample *sample)
{
	return (uint64_t)sample->generation;
}

uint64_t counterd_sample_first_seq(const struct counterd_sample *sample)
{
	return (uint64_t)sample->first_seq;
}

uint64_t counterd_sample_seq(const struct counterd_sample *sample)
{
	return (uint64_t)sample->seq;
}

uint64_t counterd_sample_time_usec(const struct counterd_sample *sample)
{
	return (uint64_t)sample->time_usec;
}

uint64_t counterd_sample_duration_usec(const struct counterd_sample *sample)
{
	return (uint64_t)sample->duration_usec;
}

uint64_t counterd_sample_omitted_rows(const struct counterd_sample *sample)
{
	return (uint64_t)sample->omitted_rows;
}

bool counterd_sample_incomplete(const struct counterd_sample *sample)
{
	return sample->incomplete;
}

int counterd_sample_targets(const struct counterd_sample *sample, uint64_t *ret)
{
	if (sample->targets < 0)
		return -ENODATA;
	*ret = (uint64_t)sample->targets;
	return 0;
}

bool counterd_sample_partial(const struct counterd_sample *sample)
{
	return sample->partial;
}

const struct counterd_row *counterd_sample_row(const struct counterd_sample *sample, size_t index)
{
	return index < sample->n_rows ? &sample->rows[index] : NULL;
}

const struct counterd_row *counterd_sample_remainder(const struct counterd_sample *sample)
{
	return sample->remainder.key ? &sample->remainder : NULL;
}

const char *counterd_sample_event(const struct counterd_sample *sample, size_t index)
{
	return json_string_value(json_array_get(sample->events, index));
}

const char *counterd_sample_metric(const struct counterd_sample *sample, size_t index)
{
	return json_string_value(json_array_get(sample->metrics, index));
}

const char *counterd_row_key(const struct counterd_row *row)
{
	return row->key;
}

const char *counterd_row_name(const struct counterd_row *row)
{
	return row->name;
}

const char *counterd_row_label(const struct counterd_row *row, const char *label)
{
	return json_string_value(json_object_get(row->labels, label));
}

uint64_t counterd_row_id(const struct counterd_row *row)
{
	return (uint64_t)row->id;
}

bool counterd_row_gone(const struct counterd_row *row)
{
	return row->gone;
}

bool counterd_row_changed(const struct counterd_row *row)
{
	return !row->left_out;
}

static json_t *value_field(const struct counterd_row *row, const char *event, const char *field)
{
	return json_object_get(json_object_get(row->values, event), field);
}

static int value_count(const struct counterd_row *row, const char *event, const char *field,
                       uint64_t *ret)
{
	json_t *count = value_field(row, event, field);

	if (!json_is_integer(count))
		return json_object_get(row->values, event) ? -ENODATA : -ENOENT;
	*ret = (uint64_t)json_integer_value(count);
	return 0;
}

int counterd_row_delta(const struct counterd_row *row, const char *event, uint64_t *ret)
{
	return value_count(row, event, "delta", ret);
}

int counterd_row_total(const struct counterd_row *row, const char *event, uint64_t *ret)
{
	return value_count(row, event, "total", ret);
}

double counterd_row_coverage(const struct counterd_row *row, const char *event)
{
	json_t *coverage = value_field(row, event, "coverage");

	if (!json_is_integer(value_field(row, event, "delta")))
		return 0;
	return json_is_number(coverage) ? json_number_value(coverage) : 1;
}

bool counterd_row_estimated(const struct counterd_row *row, const char *event)
{
	return json_is_true(value_field(row, event, "estimated"));
}

bool counterd_row_incomplete(const struct counterd_row *row, const char *event)
{
	return json_is_true(value_field(row, event, "incomplete"));
}

const char *counterd_row_reason(const struct counterd_row *row, const char *event)
{
	return json_string_value(value_field(row, event, "reason"));
}

int counterd_row_metric(const struct counterd_row *row, const char *metric, double *ret)
{
	json_t *value = json_object_get(row->metrics, metric);

	if (!json_is_number(value))
		return -ENODATA;
	*ret = json_number_value(value);
	return 0;
}

const char *counterd_row_part(const struct counterd_row *row, const char *event, size_t index)
{
	const struct client_subtotals *subtotals = client_subtotals_find(row->subtotals, event);

	return subtotals && index < subtotals->n_parts ? subtotals->parts[index] : NULL;
}

int counterd_row_bucket(const struct counterd_row *row, const char *event, size_t index,
                        uint64_t *ret_bound)
{
	const struct client_subtotals *subtotals = client_subtotals_find(row->subtotals, event);

	if (!subtotals || index >= subtotals->n_buckets)
		return -ENOENT;
	*ret_bound = subtotals->bounds[index];
	return 0;
}

/* `member` is "parts" or "buckets", and `field` "delta" or "total". */
static int subtotal_count(const struct counterd_row *row, const char *event, const char *member,
                          const char *key, const char *field, uint64_t *ret)
{
	json_t *count =
	        json_object_get(json_object_get(value_field(row, event, member), key), field);
	int r = value_count(row, event, field, &(uint64_t){ 0 });

	if (r < 0)
		return r;
	if (!json_is_integer(count) && strcmp(field, "total") == 0)
		return -ENODATA;
	*ret = (uint64_t)json_integer_value(count);
	return 0;
}

int counterd_row_part_delta(const struct counterd_row *row, const char *event, const char *part,
                            uint64_t *ret)
{
	return subtotal_count(row, event, "parts", part, "delta", ret);
}

int counterd_row_part_total(const struct counterd_row *row, const char *event, const char *part,
                            uint64_t *ret)
{
	return subtotal_count(row, event, "parts", part, "total", ret);
}

static int bucket_count(const struct counterd_row *row, const char *event, uint64_t bound,
                        const char *field, uint64_t *ret)
{
	char key[sizeof("18446744073709551615")];

	snprintf(key, sizeof(key), "%" PRIu64, bound);
	return subtotal_count(row, event, "buckets", key, field, ret);
}

bool counterd_row_parts_sampled(const struct counterd_row *row, const char *event)
{
	return json_is_true(value_field(row, event, "partsSampled"));
}

bool counterd_row_parts_estimated(const struct counterd_row *row, const char *event)
{
	return json_is_true(value_field(row, event, "partsEstimated"));
}

int counterd_row_bucket_delta(const struct counterd_row *row, const char *event, uint64_t bound,
                              uint64_t *ret)
{
	return bucket_count(row, event, bound, "delta", ret);
}

int counterd_row_bucket_total(const struct counterd_row *row, const char *event, uint64_t bound,
                              uint64_t *ret)
{
	return bucket_count(row, event, bound, "total", ret);
}
