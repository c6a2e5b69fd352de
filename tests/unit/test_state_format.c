/*
 * A set's state as version 1 has it, written out word by word. Every later release must go on
 * from it, so add cases for new versions and leave this one as it is.
 */
#include "config/config.h"
#include "set/set.h"
#include "support/test.h"

static const char text[] = "[set s]\ncpus = 0\nevents = task-clock:u, page-faults:u\n";

#define TARGET_DIGEST UINT64_C(0x4940b346d38fdb90)
#define PAGE_FAULTS_DIGEST UINT64_C(0xbe185c4fea6802a3)

static void write_engine(struct buffer *out)
{
	/* The last serial, enabled, the wall mark and the target; then one column. */
	SNAPSHOT_PUT(out, 1, 13, 1, TARGET_DIGEST);
	SNAPSHOT_PUT(out, 1, PAGE_FAULTS_DIGEST, 0, 0, 0);

	/* One row: flags, id, serial and absence; a total of 4000 with 200 more since the tick. */
	SNAPSHOT_PUT(out, 1);
	snapshot_put_string(out, "all");
	snapshot_put_string(out, NULL);
	SNAPSHOT_PUT(out, 0, 0, 1, REASON_UNSUPPORTED);
	SNAPSHOT_PUT(out, 4000, 11, 200, 0, 0, 0, 0);

	/* CPU 0 was online, in a stay that is over by now, and added to the row "all". */
	SNAPSHOT_PUT(out, 1, 0, 2);
	snapshot_put_string(out, "all");
	snapshot_put(out, 0);
	snapshot_put_string(out, NULL);

	/* No fall back. The perf engine has two empty watches, and one target: the machine. */
	snapshot_put_string(out, "");
	snapshot_put_string(out, "perf");
	SNAPSHOT_PUT(out, 0, 0);
	snapshot_put_string(out, NULL);
	SNAPSHOT_PUT(out, 0, 0, 0, 0);

	/* One evlist of one thread and one enabled group on CPU 0, whose slot has lost its fd. */
	SNAPSHOT_PUT(out, 1, 1, 1);
	SNAPSHOT_PUT(out, 1, 1, 4, 1);
	SNAPSHOT_PUT(out, 0, 0, 99, 4200, 5, 5, 0);
}

static void write_set(struct buffer *out)
{
	size_t section;

	snapshot_put_string(out, "0123456789abcdef0123456789abcdef");
	/* Generation, config digest, enabled, interval, seq, since, deadline and late ticks. */
	SNAPSHOT_PUT(out, 3, 0, 1, 1000000, 77, 1, 1000001, 5);
	section = snapshot_begin_section(out);
	write_engine(out);
	snapshot_end_section(out, section);
	/* No alerts and no history. */
	SNAPSHOT_PUT(out, 0, 0);
}

struct bench {
	struct poller *poller;
	struct host *host;
	struct config *config;
	struct buffer state;
};

static int setup(void **state)
{
	static struct bench bench;
	AUTO_CLEAR(problem_list) problems = { 0 };
	AUTO(event_catalog) catalog = NULL;

	*state = &bench;
	write_set(&bench.state);
	return event_catalog_new(NULL, &catalog) ||
	       config_parse("test", text, strlen(text), catalog, &bench.config, &problems) ||
	       poller_new(&bench.poller) || host_new(bench.poller, &bench.host);
}

static int teardown(void **state)
{
	struct bench *bench = *state;

	host_free(bench->host);
	poller_free(bench->poller);
	config_free(bench->config);
	buffer_clear(&bench->state);
	return 0;
}

static int restore(const struct bench *bench, const char *data, size_t size, struct set **ret)
{
	static const struct set_ops ops;
	struct fdbag fds = { .owning = true };
	const struct saved_set saved = { { data, size }, 1, &fds };

	return set_new(bench->host, bench->config->sets[0], &ops, NULL, &saved, ret);
}

static void version_1_goes_on(void **state)
{
	const struct bench *bench = *state;
	const struct sample *sample;
	AUTO(set) set = NULL;

	assert_ok(restore(bench, bench->state.data, bench->state.size, &set));
	sample = set_read(set);
	assert_string_equal(sample->layout->epoch, "0123456789abcdef0123456789abcdef");
	assert_int_equal(sample->layout->generation, 4);
	assert_int_equal(sample->seq, 77);
	assert_int_equal(set_status(set).late_ticks, 5);
	assert_int_equal(sample->n_rows, 1);
	assert_int_equal(sample->rows[0].values[0].reason, REASON_PENDING);
	assert_int_equal(sample->rows[0].values[1].total, 4200);
	assert_true(sample->rows[0].values[1].estimated);
}

/* The sanitizers are the other half of this test. */
static void any_damaged_byte_is_refused_or_harmless(void **state)
{
	const struct bench *bench = *state;
	AUTO_FREE char *copy = malloc(bench->state.size);
	size_t n_refused = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < 4 * bench->state.size; i++) {
		AUTO(set) set = NULL;
		int r;

		memcpy(copy, bench->state.data, bench->state.size);
		copy[i / 4] ^= (char)(1 << test_random(&seed) % 8);
		r = restore(bench, copy, bench->state.size, &set);
		n_refused += r == -EBADMSG;
		assert_true(r == -EBADMSG || (r == 0 && set_read(set)));
	}
	assert_true(n_refused > bench->state.size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_goes_on),
		cmocka_unit_test(any_damaged_byte_is_refused_or_harmless),
	};

	return cmocka_run_group_tests(tests, setup, teardown);
}
