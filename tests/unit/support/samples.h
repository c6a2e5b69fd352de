/* Made-up samples, for the code that takes them in: merging, history and alerts. */
#pragma once

#include "config/config.h"
#include "set/sample.h"

struct test_samples {
	struct set_config *config;
	struct sample sample;
	uint64_t n_serials;
};

/* The one set of a config, given its keys. */
struct set_config *test_set_config(const char *keys);

/* Starts with no rows, before the first tick. Time starts at TEST_START_USEC. */
void test_samples_start(struct test_samples *samples, const char *keys);
void test_samples_clear(struct test_samples *samples);

#define TEST_START_USEC UINT64_C(1700000000000000)
/* Stands in for the id of the present boot. */
#define TEST_BOOT UINT64_C(0xb007)

/* A new generation, with no rows. */
void test_samples_reload(struct test_samples *samples, const char *keys);

/* Begins the next sample: gone rows leave, and all other values are exact and idle. */
void test_samples_tick(struct test_samples *samples, uint64_t duration_usec);

struct sample_row *test_samples_add_row(struct test_samples *samples, size_t index,
                                        const char *key);
void test_samples_remove_row(struct test_samples *samples, size_t index);
void test_samples_count(struct test_samples *samples, size_t row, size_t event, uint64_t delta);

/*
 * Keys for a set with a keyed histogram in nanoseconds, a keyed count, a plain count and a
 * histogram. Lines may follow.
 */
#define BREAKDOWN_EVENTS                                                                           \
	"event.wait = cpu-wait/key=cause,hist/\nevent.cause = cpu-wait/key=cause/\nevents = "      \
	"cs\nevent.time = cpu-wait/hist/\n"

/* These add to what the tick has. A part adds to its value too. */
void test_samples_count_part(struct test_samples *samples, size_t row, size_t event,
                             const char *name, uint64_t delta);
void test_samples_count_bucket(struct test_samples *samples, size_t row, size_t event,
                               uint64_t bound, uint64_t delta);

/* Computes the metrics. */
const struct sample *test_samples_done(struct test_samples *samples);

/* A whole sample in which anything may happen, to at most max_rows rows. */
const struct sample *test_samples_random(struct test_samples *samples, uint64_t *seed,
                                         size_t max_rows);

/* A hash of all that a client can see of a sample, and of its serials. */
uint64_t test_sample_digest(const struct sample *sample);

/* How many allocations the process has made. Skips the test where that cannot be told. */
size_t test_count_allocations(void);
