#include "support/blocks.h"

#include <math.h>

#include "support/test.h"

#define MAX_ROWS 64
#define MAX_COLUMNS 8

/* What it usually is, or something near, or 0, or anything. */
static uint64_t about(uint64_t *seed, uint64_t usual)
{
	switch (test_random(seed) % 8) {
	case 0:
		return usual + test_random(seed) % 5 - 2;
	case 1:
		return 0;
	case 2:
		return test_random(seed);
	default:
		return usual;
	}
}

static void make_summary(struct row_summary *row, const struct sample *sample, uint64_t *seed)
{
	uint64_t end = sample->time_usec, length = sample->duration_usec;

	row->since_usec = about(seed, end - length);
	row->until_usec = about(seed, end);
	for (size_t i = 0; i < sample->layout->n_events; i++) {
		struct value_summary *value = &row->values[i];

		value->counted_usec = about(seed, length);
		value->wanted_usec = about(seed, length);
		value->late_delta = about(seed, 0);
		value->peak_delta = about(seed, 1000);
		value->peak_duration_usec = about(seed, length / 4);
		value->peak_time_usec = about(seed, end - test_random(seed) % 4 * (length / 4));
		value->peak_estimated = test_random(seed) % 4 == 0;
		value->largest_time_usec = about(seed, end);
	}
	for (size_t i = 0; i < sample->layout->n_metrics; i++) {
		struct metric_summary *metric = &row->metrics[i];

		metric->peak = test_random(seed) % 4 ? (double)(int64_t)about(seed, 7) / 3 : NAN;
		metric->peak_time_usec = about(seed, end);
		metric->peak_estimated = test_random(seed) % 4 == 0;
	}
}

const struct sample *test_block_sample(struct test_samples *samples, uint64_t *seed,
                                       size_t max_rows, enum tier tier)
{
	static struct value_summary values[MAX_ROWS][MAX_COLUMNS];
	static struct metric_summary metrics[MAX_ROWS][MAX_COLUMNS];
	static struct row_summary summaries[MAX_ROWS];
	static struct sample_row rows[MAX_ROWS];
	static struct sample sample;

	test_samples_random(samples, seed, max_rows);
	if (tier != TIER_TICKS)
		samples->sample.seq += test_random(seed) % 60;
	sample = samples->sample;
	assert_true(max_rows <= MAX_ROWS && sample.layout->n_events <= MAX_COLUMNS &&
	            sample.layout->n_metrics <= MAX_COLUMNS);
	for (size_t r = 0; r < sample.n_rows; r++) {
		rows[r] = sample.rows[r];
		rows[r].cut_short = test_random(seed) % 20 == 0;
		summaries[r] = (struct row_summary){ .values = values[r], .metrics = metrics[r] };
		if (tier != TIER_TICKS) {
			make_summary(&summaries[r], &sample, seed);
			rows[r].summary = &summaries[r];
		}
	}
	/* A merge lists the rows as it meets them, so two summaries can disagree on the order. */
	if (sample.n_rows > 1 && test_random(seed) % 20 == 0)
		rows[0] = TAKE(rows[sample.n_rows / 2], rows[0]);
	sample.rows = rows;
	sample.is_summary = tier != TIER_TICKS;
	sample.partial = test_random(seed) % 20 == 0;
	sample.has_remainder = sample.n_rows > 0 && test_random(seed) % 4 > 0;
	sample.n_rows -= sample.has_remainder;
	sample_compute_metrics(&sample);
	return &sample;
}

#define DIGEST(hash, ...)                                                                          \
	digest((hash), (const uint64_t[]){ __VA_ARGS__ },                                          \
	       ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })))

static void digest(uint64_t *hash, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*hash = test_digest(*hash, numbers[i]);
}

static void digest_summary(uint64_t *hash, const struct row_summary *row,
                           const struct layout *layout)
{
	DIGEST(hash, row->since_usec, row->until_usec);
	for (const struct value_summary *v = row->values; v < row->values + layout->n_events; v++)
		DIGEST(hash, v->counted_usec, v->wanted_usec, v->peak_delta, v->peak_duration_usec,
		       v->peak_time_usec, v->peak_estimated, v->largest_time_usec, v->late_delta);
	for (size_t i = 0; i < layout->n_metrics; i++) {
		const struct metric_summary *metric = &row->metrics[i];
		uint64_t bits = 1;

		if (!isnan(metric->peak))
			memcpy(&bits, &metric->peak, sizeof(bits));
		DIGEST(hash, bits, metric->peak_time_usec, metric->peak_estimated);
	}
}

uint64_t test_block_digest(const struct sample *sample)
{
	struct sample whole = *sample;
	uint64_t hash;

	whole.n_rows = sample_n_entries(sample);
	whole.has_remainder = false;
	hash = test_sample_digest(&whole);
	DIGEST(&hash, sample->partial, sample->is_summary, sample->has_remainder,
	       sample->clock.boot, (uint64_t)sample->clock.offset_usec);
	for (const struct sample_row *row = whole.rows; row < whole.rows + whole.n_rows; row++) {
		DIGEST(&hash, row->cut_short, row->summary != NULL);
		if (row->summary)
			digest_summary(&hash, row->summary, sample->layout);
	}
	return hash;
}
