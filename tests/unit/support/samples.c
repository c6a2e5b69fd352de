#include "support/samples.h"

#include <math.h>

#include "base/clock.h"
#include "support/test.h"

#define ROW_BATCH 128

struct set_config *test_set_config(const char *keys)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };
	AUTO(event_catalog) catalog = NULL;
	AUTO(config) config = NULL;

	buffer_printf(&text, "[set test]\n%s", keys);
	assert_ok(event_catalog_new(NULL, &catalog));
	if (config_parse("test.conf", text.data, text.size, catalog, &config, &problems) == 0)
		return set_config_ref(config->sets[0]);
	fail_msg("%s", problems.problems[0].message);
	abort();
}

void test_samples_start(struct test_samples *samples, const char *keys)
{
	*samples = (struct test_samples){ .sample.time_usec = TEST_START_USEC };
	test_samples_reload(samples, keys);
}

static void drop_generation(struct test_samples *samples)
{
	while (samples->sample.n_rows > 0)
		test_samples_remove_row(samples, samples->sample.n_rows - 1);
	layout_unref(TAKE_PTR(samples->sample.layout));
	set_config_unref(TAKE_PTR(samples->config));
}

void test_samples_clear(struct test_samples *samples)
{
	drop_generation(samples);
	free(samples->sample.rows);
}

void test_samples_reload(struct test_samples *samples, const char *keys)
{
	uint64_t generation = samples->sample.layout ? samples->sample.layout->generation : 0;

	drop_generation(samples);
	samples->config = test_set_config(keys);
	assert_ok(layout_new(samples->config, "epoch", generation + 1, &samples->sample.layout));
}

static struct breakdown *breakdown_of(struct value *value)
{
	value->breakdown = value->breakdown ?: calloc(1, sizeof(*value->breakdown));
	assert_non_null(value->breakdown);
	return (struct breakdown *)value->breakdown;
}

static void drop_breakdown(struct value *value)
{
	if (value->breakdown)
		breakdown_clear(breakdown_of(value));
	free((void *)TAKE_PTR(value->breakdown));
}

static void zero_deltas(struct value *value)
{
	for (size_t i = 0; value->breakdown && i < value->breakdown->n_parts; i++)
		value->breakdown->parts[i].delta = 0;
	for (size_t i = 0; value->breakdown && i < value->breakdown->n_buckets; i++)
		value->breakdown->buckets[i].delta = 0;
	if (value->breakdown)
		breakdown_of(value)->sampled = false;
}

void test_samples_tick(struct test_samples *samples, uint64_t duration_usec)
{
	struct sample *sample = &samples->sample;

	sample->first_seq = ++sample->seq;
	sample->time_usec += duration_usec;
	sample->duration_usec = duration_usec;
	for (size_t r = sample->n_rows; r-- > 0;) {
		struct value *values = sample->rows[r].values;

		for (size_t i = 0; i < sample->layout->n_events; i++) {
			zero_deltas(&values[i]);
			values[i] = (struct value){ .total = values[i].total,
				                    .breakdown = values[i].breakdown,
				                    .coverage = 1,
				                    .has_total = true,
				                    .estimated = values[i].estimated };
		}
		if (sample->rows[r].gone)
			test_samples_remove_row(samples, r);
	}
}

struct sample_row *test_samples_add_row(struct test_samples *samples, size_t index, const char *key)
{
	struct sample *sample = &samples->sample;
	struct sample_row *rows = sample->rows;
	struct value *values = calloc(sample->layout->n_events + 1, sizeof(*values));

	/* A few rows fit exactly, so that a read past them is caught. */
	if (sample->n_rows < ROW_BATCH || sample->n_rows % ROW_BATCH == 0)
		rows = reallocarray(rows,
		                    sample->n_rows + (sample->n_rows < ROW_BATCH ? 1 : ROW_BATCH),
		                    sizeof(*rows));
	if (!rows || !values)
		abort();
	sample->rows = rows;
	memmove(rows + index + 1, rows + index, (sample->n_rows++ - index) * sizeof(*rows));
	for (size_t i = 0; i < sample->layout->n_events; i++)
		values[i] = (struct value){ .coverage = 1, .has_total = true };
	rows[index] = (struct sample_row){
		.key = strdup(key),
		.serial = ++samples->n_serials,
		.values = values,
		.metrics = calloc(sample->layout->n_metrics + 1, sizeof(double)),
	};
	return &rows[index];
}

void test_samples_remove_row(struct test_samples *samples, size_t index)
{
	struct sample_row *row = &samples->sample.rows[index];

	for (size_t i = 0; i < samples->sample.layout->n_events; i++)
		drop_breakdown(&row->values[i]);
	free((char *)row->key);
	free(row->values);
	free(row->metrics);
	memmove(row, row + 1, (--samples->sample.n_rows - index) * sizeof(*row));
}

void test_samples_count(struct test_samples *samples, size_t row, size_t event, uint64_t delta)
{
	struct value *value = &samples->sample.rows[row].values[event];

	value->delta = delta;
	value->total = (value->total + delta) & TOTAL_MASK;
}

void test_samples_count_part(struct test_samples *samples, size_t row, size_t event,
                             const char *name, uint64_t delta)
{
	struct value *value = &samples->sample.rows[row].values[event];
	struct subtotal *part = breakdown_get_part(breakdown_of(value), name);

	part->delta += delta;
	part->total += delta;
	value->delta += delta;
	value->total = (value->total + delta) & TOTAL_MASK;
}

void test_samples_count_bucket(struct test_samples *samples, size_t row, size_t event,
                               uint64_t bound, uint64_t delta)
{
	struct value *value = &samples->sample.rows[row].values[event];
	struct subtotal *bucket = breakdown_get_bucket(breakdown_of(value), bound);

	bucket->delta += delta;
	bucket->total += delta;
}

const struct sample *test_samples_done(struct test_samples *samples)
{
	sample_compute_metrics(&samples->sample);
	return &samples->sample;
}

static bool one_in(uint64_t *seed, unsigned n)
{
	return test_random(seed) % n == 0;
}

/* Every magnitude is as likely as any other. */
static uint64_t any_count(uint64_t *seed)
{
	unsigned shift = 1 + test_random(seed) % 63;

	return test_random(seed) >> shift;
}

static void stir_breakdown(struct test_samples *samples, uint64_t *seed, size_t row, size_t event)
{
	static const char *const stems[] = { "", "read", "é \"x\"\n" };
	const struct layout_event *kind = &samples->sample.layout->events[event];
	struct value *value = &samples->sample.rows[row].values[event];

	/* The event starts again. */
	if (one_in(seed, 60))
		drop_breakdown(value);
	while (kind->keyed && !one_in(seed, 4)) {
		uint64_t key = test_random(seed) % 12;
		char name[32];

		snprintf(name, sizeof(name), "%s%.*s", stems[key % 3], (int)(key / 3), "123");
		test_samples_count_part(samples, row, event, name, any_count(seed) >> 12);
		if (one_in(seed, 30))
			breakdown_of(value)->sampled = breakdown_of(value)->estimated = true;
	}
	while (kind->histogram && !one_in(seed, 4)) {
		uint64_t bound = (UINT64_C(1) << 63) >> test_random(seed) % 9 * 7;

		test_samples_count_bucket(samples, row, event, one_in(seed, 10) ? 0 : bound,
		                          any_count(seed) >> 12);
	}
	/* What is counted in a tick that has a reason goes into the totals alone. */
	if (value->reason) {
		zero_deltas(value);
		value->delta = 0;
	}
}

static void stir_value(struct test_samples *samples, uint64_t *seed, size_t row, size_t event)
{
	struct value *value = &samples->sample.rows[row].values[event];
	const struct layout_event *kind = &samples->sample.layout->events[event];

	if (one_in(seed, 16))
		value->incomplete = value->estimated = true;
	if (one_in(seed, 8)) {
		value->reason = (uint8_t)(1 + test_random(seed) % (REASON_COUNT - 1));
		value->has_total = !one_in(seed, 4);
	}
	if (kind->keyed || kind->histogram)
		stir_breakdown(samples, seed, row, event);
	if (value->reason || kind->keyed)
		return;
	test_samples_count(samples, row, event, any_count(seed));
	if (one_in(seed, 6)) {
		value->coverage = (float)(1 + test_random(seed) % 999) / 1000;
		value->estimated = true;
		value->total = (value->total + any_count(seed)) & TOTAL_MASK;
	}
}

const struct sample *test_samples_random(struct test_samples *samples, uint64_t *seed,
                                         size_t max_rows)
{
	static const char *const words[] = { "a", "", "system.slice/é \"x\".service", "12", NULL };
	struct sample *sample = &samples->sample;

	test_samples_tick(samples, USEC_PER_SEC - 500 + test_random(seed) % 1000);
	sample->time_usec += test_random(seed) % 20;
	sample->omitted_rows = one_in(seed, 10) ? test_random(seed) % 300 : 0;
	sample->incomplete = one_in(seed, 20);
	if (one_in(seed, 10)) {
		sample->has_targets = !one_in(seed, 3);
		sample->targets = sample->has_targets ? test_random(seed) % 3 * 100 : 0;
	}
	while (sample->n_rows > 0 && one_in(seed, 12))
		test_samples_remove_row(samples, test_random(seed) % sample->n_rows);
	while (sample->n_rows < max_rows && one_in(seed, 2)) {
		size_t index = test_random(seed) % (sample->n_rows + 1);

		test_samples_add_row(samples, index, words[test_random(seed) % 4])->id =
		        any_count(seed);
	}
	for (size_t r = 0; r < sample->n_rows; r++) {
		if (one_in(seed, 20))
			sample->rows[r].name = words[test_random(seed) % ARRAY_SIZE(words)];
		/* Two of them in each row, so that a sample's size does not depend on LABEL_COUNT.
		 */
		for (uint64_t i = 0; i < 2; i++)
			if (one_in(seed, 20))
				sample->rows[r].labels[(sample->rows[r].serial + i) % LABEL_COUNT] =
				        words[test_random(seed) % ARRAY_SIZE(words)];
		sample->rows[r].gone = one_in(seed, 30);
		if (one_in(seed, 2))
			for (size_t i = 0; i < sample->layout->n_events; i++)
				stir_value(samples, seed, r, i);
	}
	return test_samples_done(samples);
}

static uint64_t digest_text(uint64_t hash, const char *text)
{
	hash = test_digest(hash, text ? strlen(text) : UINT64_MAX);
	for (; text && *text; text++)
		hash = test_digest(hash, (unsigned char)*text);
	return hash;
}

static uint64_t digest_real(uint64_t hash, double number)
{
	uint64_t bits;

	memcpy(&bits, &number, sizeof(bits));
	return test_digest(hash, isnan(number) ? 1 : bits);
}

/* Marks count only beside a subtotal that has a delta. */
static uint64_t digest_subtotals(uint64_t hash, const struct subtotal *list, size_t count,
                                 bool named, unsigned marks)
{
	for (size_t i = 0; i < count; i++) {
		if (list[i].delta == 0)
			continue;
		hash = digest_text(hash, named ? list[i].name : NULL);
		hash = test_digest(hash, named ? 0 : list[i].bound);
		hash = test_digest(hash, list[i].delta);
		hash = test_digest(hash, list[i].total);
		hash = test_digest(hash, marks);
	}
	return hash;
}

uint64_t test_sample_digest(const struct sample *sample)
{
	const struct layout *layout = sample->layout;
	const uint64_t numbers[] = { sample->first_seq,   sample->seq,
		                     sample->time_usec,   sample->duration_usec,
		                     layout->generation,  sample->omitted_rows,
		                     sample->has_targets, sample->targets,
		                     sample->incomplete };
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		hash = test_digest(hash, numbers[i]);
	for (size_t i = 0; i < layout->n_events; i++)
		hash = digest_text(hash, layout->events[i].name);
	for (size_t r = 0; r < sample->n_rows; r++) {
		const struct sample_row *row = &sample->rows[r];

		hash = digest_text(hash, row->key);
		hash = digest_text(hash, row->name);
		for (enum label label = 0; label < LABEL_COUNT; label++)
			hash = digest_text(hash, row->labels[label]);
		hash = test_digest(hash, row->id);
		hash = test_digest(hash, row->serial * 2 + row->gone);
		for (size_t i = 0; i < layout->n_metrics; i++)
			hash = digest_real(hash, row->metrics[i]);
		for (size_t i = 0; i < layout->n_events; i++) {
			const struct value *value = &row->values[i];

			hash = test_digest(hash, value->reason * 4U + value->has_total * 2U +
			                                 value->estimated);
			hash = test_digest(hash, value->incomplete);
			hash = test_digest(hash, value->reason ? 0 : value->delta);
			hash = digest_real(hash, value->reason ? 0 : value->coverage);
			hash = test_digest(hash, value->has_total ? value->total : 0);
			if (!value->breakdown)
				continue;
			hash = digest_subtotals(
			        hash, value->breakdown->parts, value->breakdown->n_parts, true,
			        value->breakdown->sampled * 2U + value->breakdown->estimated);
			hash = digest_subtotals(hash, value->breakdown->buckets,
			                        value->breakdown->n_buckets, false, 0);
		}
	}
	return hash;
}

__attribute__((weak)) int
__sanitizer_install_malloc_and_free_hooks(void (*allocated)(const volatile void *, size_t),
                                          void (*freed)(const volatile void *));

static size_t n_allocations;

static void count_allocation(UNUSED const volatile void *memory, UNUSED size_t size)
{
	n_allocations++;
}

static void ignore_free(UNUSED const volatile void *memory)
{
}

size_t test_count_allocations(void)
{
	static bool installed;

	if (!__sanitizer_install_malloc_and_free_hooks)
		skip_because("allocations are counted through AddressSanitizer");
	else if (!TAKE(installed, true))
		__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free);
	return n_allocations;
}
