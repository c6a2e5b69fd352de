/*
 * Makes each allocation fail in turn, under the config reader, history, merging, alerts and series.
 * Each must give the right result or -ENOMEM; the sanitizer sees to leaks.
 */
#include "base/clock.h"
#include "history/block.h"
#include "series/series_state.h"
#include "set/alerts.h"
#include "set/history.h"
#include "set/merge.h"
#include "support/blocks.h"
#include "support/samples.h"
#include "support/series.h"
#include "support/test.h"

/* The loader allocates before the sanitizer has its shadow memory. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

#define KEYS "events = cs, faults\nmetric.m = cs / faults\nalert.a = m > 0"

__attribute__((weak)) void *__interceptor_realloc(void *ptr, size_t size);
void *__libc_realloc(void *ptr, size_t size);

/* The allocation that brings it to 0 fails. */
static size_t countdown;
/* If set, all allocations after that one fail too. */
static bool exhausts;

EARLY void *realloc(void *ptr, size_t size)
{
	if (countdown > 0 && --countdown == 0) {
		countdown = exhausts;
		errno = ENOMEM;
		return NULL;
	}
	return (__interceptor_realloc ?: __libc_realloc)(ptr, size);
}

/* Keeps the compiler from turning the functions below into calls of themselves. */
static void *(*volatile reallocate)(void *ptr, size_t size) = realloc;

EARLY void *malloc(size_t size)
{
	return reallocate(NULL, size);
}

EARLY void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	return reallocate(ptr, nmemb * size);
}

EARLY void *calloc(size_t nmemb, size_t size)
{
	volatile char *ptr = reallocate(NULL, nmemb * size);

	for (size_t i = 0; ptr && i < nmemb * size; i++)
		ptr[i] = 0;
	return (void *)ptr;
}

char *strndup(const char *string, size_t n)
{
	size_t length = strnlen(string, n);
	char *copy = reallocate(NULL, length + 1);

	if (copy)
		*(char *)mempcpy(copy, string, length) = '\0';
	return copy;
}

char *strdup(const char *s)
{
	return strndup(s, strlen(s));
}

static void fail_each_allocation(int (*run)(void *userdata), void *userdata)
{
	size_t n_refusals = 0;

	for (size_t n = 1;; n++) {
		int r;

		countdown = n;
		r = run(userdata);
		if (TAKE(countdown, 0) > 0) {
			assert_ok(r);
			break;
		}
		if (r != 0 && r != -ENOMEM)
			fail_msg("allocation %zu gives %s", n, strerror(-r));
		n_refusals += r == -ENOMEM;
	}
	assert_true(n_refusals > 5);
}

struct reading {
	const char *text;
	struct event_catalog *catalog;
	struct buffer expected;
};

static int describe(const struct reading *reading, struct buffer *out)
{
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(config) config = NULL;
	int r = config_parse("t", reading->text, strlen(reading->text), reading->catalog, &config,
	                     &problems);

	if (r < 0 && r != -EINVAL)
		return r;
	for (size_t i = 0; i < problems.count; i++)
		problem_format(&problems.problems[i], out);
	for (size_t i = 0; config && i < config->n_sets; i++)
		set_config_identity(config->sets[i], out);
	buffer_add_string(out, config && config->prometheus ? config->prometheus : "");
	return buffer_string(out) ? 0 : -ENOMEM;
}

static int read_config(void *userdata)
{
	const struct reading *reading = userdata;
	AUTO_CLEAR(buffer) text = { 0 };

	return describe(reading, &text)
	               ?: (strcmp(text.data, reading->expected.data) ? -EILSEQ : 0);
}

static void test_the_config_reader(UNUSED void **state)
{
	static const char *const texts[] = {
		"[daemon]\nprometheus = 1\n[set a]\nevents = {cs, \\\n faults}, cycles\nevent.e = "
		"cs:u\n"
		"use = ipc\ncgroup = b, a\ncpus = 0, 1\nmetric.b = a\nmetric.a = cs / 2\n"
		"alert.c = b > 1\n[set b]\npid = 1 2\nuse = system",
		"x = 1\n[set a]\nevents = {cs, \\\n falts}, cs\nby = x\nmetric.m = m + "
		"falts\nnonsense\n"
		"[set a]\npid = 1\nby = cpu\nuse = x",
		("[set a]\nby = cgroup\nevents = cpu-wait/hist/, -job:end/sum=x/, -a:b/key=c/\n"
		 "event.t = job:begin/until=job:end,match=tag,key=bytes/ if kind ~ 'a*'"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *sysfs = strstr(texts[i], "job:") ? "tests/fuzz/sysfs" : "/nonexistent";
		AUTO(event_catalog) catalog = NULL;
		struct reading reading = { texts[i] };

		assert_ok(event_catalog_new(sysfs, &catalog));
		reading.catalog = catalog;
		assert_ok(describe(&reading, &reading.expected));
		fail_each_allocation(read_config, &reading);
		buffer_clear(&reading.expected);
	}
}

/* The samples are the test's own, and must not fail. */
static const struct sample *next_sample(struct test_samples *samples, uint64_t *seed)
{
	size_t paused = TAKE(countdown, 0);
	const struct sample *sample;

	if (!samples->config)
		test_samples_start(samples, KEYS);
	sample = test_samples_random(samples, seed, 20);
	countdown = paused;
	return sample;
}

DEFINE_AUTO(alerts, alerts_free)

static int use_history(UNUSED void *userdata)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	AUTO_CLEAR(fdbag) fds = { 0 };
	AUTO(history_reader) reader = NULL;
	AUTO(history) history = NULL;
	AUTO(history) heir = NULL;
	const struct sample *sample;
	int r = history_new(USEC_PER_HOUR, 1 << 20, TEST_BOOT, NULL, NULL, &history);
	uint64_t seed = 1;

	next_sample(&samples, &seed);
	if (r < 0)
		return r;
	/* A failed add must not spoil those after it. */
	for (unsigned i = 0; i < 20 || r == -ENOMEM; i++)
		r = history_add(history, next_sample(&samples, &seed));
	history_save(history, &saved);
	history_lend_fds(history, &fds);
	if (saved.failed || fds.failed)
		return -ENOMEM;
	r = history_new(USEC_PER_HOUR, 2 << 20, TEST_BOOT,
	                &(struct snapshot){ saved.data, saved.size }, &fds, &heir)
	            ?: history_reader_new(&reader);
	if (r < 0)
		return r;
	while ((r = history_read(reader, heir, samples.sample.seq, &sample)) == -ENOMEM)
		;
	return r
	               ?: (test_sample_digest(sample) != test_sample_digest(&samples.sample)
	                           ? -EILSEQ
	                           : 0);
}

static void test_history(UNUSED void **state)
{
	fail_each_allocation(use_history, NULL);
}

/* Memory runs out at any point of a tick, and may stay so for the next ticks. */
static void test_history_loses_only_the_rows_that_it_has_no_memory_for(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO(history_reader) reader = NULL;
	AUTO(history) history = NULL;
	uint64_t seed = 1, digests[2000];
	size_t n_failed = 0;

	test_samples_start(&samples, BREAKDOWN_EVENTS);
	assert_ok(history_new(USEC_PER_DAY, 64 << 20, TEST_BOOT, NULL, NULL, &history));
	assert_ok(history_reserve(history, samples.sample.layout));
	for (size_t i = 0; i < ARRAY_SIZE(digests); i++) {
		struct sample kept = *test_samples_random(&samples, &seed, 20);
		int r;

		exhausts = true;
		countdown = i % 100 < 5 ? 1 : test_random(&seed) % 100;
		r = history_add(history, &kept);
		countdown = exhausts = false;
		if (r == -ENOMEM) {
			n_failed++;
			kept.omitted_rows += TAKE(kept.n_rows, 0);
			kept.incomplete |= TAKE(kept.has_remainder, false);
		} else {
			assert_ok(r);
		}
		digests[i] = test_sample_digest(&kept);
	}
	assert_in_range(n_failed, ARRAY_SIZE(digests) / 50, ARRAY_SIZE(digests) * 9 / 10);

	assert_ok(history_reader_new(&reader));
	for (size_t i = 0; i < ARRAY_SIZE(digests); i++) {
		const struct sample *sample;

		assert_ok(history_read(reader, history, i + 1, &sample));
		assert_int_equal(test_sample_digest(sample), digests[i]);
	}
}

static int use_merge(void *userdata)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	uint64_t seed = 1, *digest = userdata;
	AUTO(merge) merge = NULL;
	int r = merge_new(&merge);

	next_sample(&samples, &seed);
	for (unsigned i = 0; r == 0 && i < 30; i++)
		r = merge_add(merge, next_sample(&samples, &seed));
	if (r < 0)
		return merge && merge_take(merge) ? -EILSEQ : r;
	if (*digest == 0)
		*digest = test_sample_digest(merge_take(merge));
	else if (*digest != test_sample_digest(merge_take(merge)))
		return -EILSEQ;
	return 0;
}

static void test_merging(UNUSED void **state)
{
	uint64_t digest = 0;

	assert_ok(use_merge(&digest));
	fail_each_allocation(use_merge, &digest);
}

static int use_alerts(void *other_config)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	AUTO(alerts) alerts = NULL;
	AUTO(alerts) heir = NULL;
	uint64_t seed = 1;
	int r;

	next_sample(&samples, &seed);
	r = alerts_new(samples.config, NULL, &alerts);
	if (r < 0)
		return r;
	for (unsigned i = 0; i < 20; i++)
		alerts_judge(alerts, next_sample(&samples, &seed), NULL, NULL);
	alerts_save(alerts, &saved);
	if (saved.failed)
		return -ENOMEM;
	return alerts_new(other_config, &(struct snapshot){ saved.data, saved.size }, &heir);
}

static void test_alerts(UNUSED void **state)
{
	AUTO(set_config) other = test_set_config(KEYS ".5");

	fail_each_allocation(use_alerts, other);
}

static int use_series(UNUSED void *userdata)
{
	size_t paused = TAKE(countdown, 0);
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(series) series = { 0 };
	AUTO_CLEAR(series) heir = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	uint64_t seed = 1;
	int r = 0;

	test_samples_start(&samples, BREAKDOWN_EVENTS "metric.m = p99(wait)");
	countdown = paused;
	/* A failed sample must not spoil those after it. */
	for (unsigned i = 1; i <= 8; i++)
		r = series_record(&series, next_sample(&samples, &seed), i * USEC_PER_SEC) ?: r;
	series_save(&series, &saved);
	if (saved.failed)
		return -ENOMEM;
	return test_series_load(&heir, (struct snapshot){ saved.data, saved.size })
	               ?: series_record(&heir, &samples.sample, USEC_PER_MINUTE) ?: r;
}

static void test_series(UNUSED void **state)
{
	fail_each_allocation(use_series, NULL);
}

static int use_blocks(void *userdata)
{
	enum tier tier = *(enum tier *)userdata;
	size_t paused = TAKE(countdown, 0);
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO(block_writer) writer = NULL;
	AUTO(block_reader) reader = NULL;
	const struct block_head *head;
	const struct sample *sample;
	uint64_t seed = 1, digests[6];
	int r;

	test_samples_start(&samples, BREAKDOWN_EVENTS "metric.m = p99(wait)");
	countdown = paused;
	r = block_writer_new(&writer) ?: block_reader_new(&reader);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(digests); i++) {
		paused = TAKE(countdown, 0);
		sample = test_block_sample(&samples, &seed, 3, tier);
		digests[i] = test_block_digest(sample);
		countdown = paused;
		r = block_writer_add(writer, tier, sample);
	}
	r = r ?: block_writer_take(writer, false, &bytes);
	r = r ?: block_reader_open(reader, bytes.data, bytes.size, &head);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(digests); i++)
		if (block_reader_next(reader, &sample) != 1 ||
		    test_block_digest(sample) != digests[i])
			return -EILSEQ;
	return r;
}

static void test_blocks(UNUSED void **state)
{
	fail_each_allocation(use_blocks, &(enum tier){ TIER_TICKS });
	fail_each_allocation(use_blocks, &(enum tier){ TIER_MINUTES });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_config_reader),
		cmocka_unit_test(test_history),
		cmocka_unit_test(test_history_loses_only_the_rows_that_it_has_no_memory_for),
		cmocka_unit_test(test_merging),
		cmocka_unit_test(test_alerts),
		cmocka_unit_test(test_series),
		cmocka_unit_test(test_blocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
