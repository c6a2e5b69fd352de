#include "source.h"

#include <err.h>
#include <inttypes.h>

#include "support/test.h"

void unpack(json_t *json, const char *format, ...)
{
	json_error_t error;
	va_list arguments;
	int r;

	va_start(arguments, format);
	r = json_vunpack_ex(json, &error, 0, format, arguments);
	va_end(arguments);
	if (r < 0)
		errx(1, "%s in %s", error.text, json_dumps(json, JSON_ENCODE_ANY));
}

void source_clear(struct source *source)
{
	test_samples_clear(&source->samples);
	json_decref(source->rows);
	*source = (struct source){ 0 };
}

static struct layout *parse_layout(const char *text, const char *epoch, uint64_t generation)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;
	AUTO(config) config = NULL;
	struct layout *layout;

	assert_ok(event_catalog_new(NULL, &catalog));
	if (config_parse("past.conf", text, strlen(text), catalog, &config, &problems) < 0)
		errx(1, "%s", problems.problems[0].message);
	assert_ok(layout_new(config->sets[0], epoch, generation, &layout));
	return layout;
}

static void copy_row(struct test_samples *to, const struct layout *old, struct sample_row *from)
{
	struct sample_row *row = test_samples_add_row(to, to->sample.n_rows, from->key);

	row->serial = from->serial;
	row->gone = from->gone;
	for (size_t i = 0; i < to->sample.layout->n_events; i++)
		for (size_t j = 0; j < old->n_events; j++)
			if (strcmp(to->sample.layout->events[i].name, old->events[j].name) == 0)
				row->values[i] = TAKE(from->values[j], (struct value){ 0 });
}

void source_configure(struct source *source, json_t *command, uint64_t now_usec)
{
	struct sample *old = &source->samples.sample;
	struct test_samples next = { .sample.time_usec = now_usec };
	const char *text, *epoch;
	json_int_t generation;

	unpack(command, "{s:s, s:s, s:I}", "config", &text, "epoch", &epoch, "generation",
	       &generation);
	next.sample.layout = parse_layout(text, epoch, (uint64_t)generation);
	if (old->layout && strcmp(old->layout->epoch, epoch) == 0) {
		next.sample.seq = old->seq;
		for (size_t r = 0; r < old->n_rows; r++)
			copy_row(&next, old->layout, &old->rows[r]);
		test_samples_clear(&source->samples);
	} else {
		source_clear(source);
		source->rows = json_object();
	}
	source->samples = next;
}

static const char *name_of_serial(uint64_t serial, char name[static 24])
{
	snprintf(name, 24, "%" PRIu64, serial);
	return name;
}

void source_set_row(struct source *source, json_t *command)
{
	struct sample *sample = &source->samples.sample;
	size_t index = 0;
	json_int_t serial;
	const char *key;
	char name[24];

	unpack(command, "{s:s, s:I}", "key", &key, "serial", &serial);
	json_object_set(source->rows, name_of_serial((uint64_t)serial, name), command);
	while (index < sample->n_rows && sample->rows[index].serial < (uint64_t)serial)
		index++;
	if (index == sample->n_rows || sample->rows[index].serial != (uint64_t)serial)
		test_samples_add_row(&source->samples, index, key)->serial = (uint64_t)serial;
}

static uint64_t vary(struct source *source, json_t *count, double jitter)
{
	uint64_t mean = (uint64_t)json_integer_value(count);
	uint64_t spread = (uint64_t)((double)mean * jitter);

	return spread ? mean - spread + test_random(&source->seed) % (2 * spread + 1) : mean;
}

static void count_value(struct source *source, size_t row, size_t event, json_t *json,
                        double jitter)
{
	struct test_samples *samples = &source->samples;
	struct value *value = &samples->sample.rows[row].values[event];
	json_t *delta = json, *parts = NULL, *buckets = NULL, *count;
	const char *reason = NULL, *name;
	double coverage = 1;
	json_int_t late = 0;
	int incomplete = 0;

	if (json_is_object(json)) {
		delta = NULL;
		unpack(json, "{s?o, s?o, s?o, s?s, s?F, s?b, s?I !}", "delta", &delta, "parts",
		       &parts, "buckets", &buckets, "reason", &reason, "coverage", &coverage,
		       "incomplete", &incomplete, "late", &late);
	}
	test_samples_count(samples, row, event, vary(source, delta, jitter));
	json_object_foreach (parts, name, count)
		test_samples_count_part(samples, row, event, name, vary(source, count, jitter));
	json_object_foreach (buckets, name, count)
		test_samples_count_bucket(samples, row, event, strtoull(name, NULL, 10),
		                          vary(source, count, jitter));
	value->total += (uint64_t)late;
	value->coverage = (float)coverage;
	value->incomplete = incomplete;
	value->estimated |= incomplete || coverage < 1 || late > 0;
	for (enum reason i = REASON_NONE + 1; reason && i < REASON_COUNT; i++)
		if (strcmp(reason_name(i), reason) == 0)
			value->reason = (uint8_t)i;
	if (reason && !value->reason)
		errx(1, "there is no reason named %s", reason);
}

static void count_row(struct source *source, size_t index)
{
	const struct layout *layout = source->samples.sample.layout;
	struct sample_row *row = &source->samples.sample.rows[index];
	char name[24];
	json_t *json = json_object_get(source->rows, name_of_serial(row->serial, name));
	json_t *labels = json_object_get(json, "labels"), *counts = json_object_get(json, "counts");
	double jitter = json_number_value(json_object_get(json, "jitter"));

	row->name = json_string_value(json_object_get(json, "name"));
	row->id = (uint64_t)json_integer_value(json_object_get(json, "id"));
	row->gone = json_is_true(json_object_get(json, "gone"));
	for (enum label label = 0; label < LABEL_COUNT; label++)
		row->labels[label] =
		        labels ? json_string_value(json_object_get(labels, label_name(label)))
		               : NULL;
	for (size_t i = 0; i < layout->n_events; i++)
		count_value(source, index, i, json_object_get(counts, layout->events[i].name),
		            jitter);
}

uint64_t source_next_usec(const struct source *source)
{
	return source->samples.sample.time_usec + source->samples.sample.layout->interval_usec;
}

const struct sample *source_tick(struct source *source, struct wall_clock clock)
{
	struct sample *sample = &source->samples.sample, *tick = &source->tick;

	test_samples_tick(&source->samples, sample->layout->interval_usec);
	for (size_t r = 0; r < sample->n_rows; r++)
		count_row(source, r);
	*tick = *sample;
	tick->clock = clock;
	tick->has_remainder =
	        tick->n_rows > 0 && tick->rows[tick->n_rows - 1].serial == REMAINDER_SERIAL;
	tick->n_rows -= tick->has_remainder;
	sample_compute_metrics(tick);
	return tick;
}
