/* A history that is taken over: under new limits, after a kill, and after damage. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support/history_bench.h"
#include "support/test.h"

static void test_new_limits_keep_what_fits_and_spare_the_old_history(UNUSED void **state)
{
	static const struct {
		uint64_t keep_usec, max_bytes, fewest, most;
	} cases[] = {
		{ FOREVER, MIB, 1000, 1000 },     { FOREVER, 16 * MIB, 1000, 1000 },
		{ USEC_PER_MINUTE, MIB, 60, 61 }, { USEC_PER_MINUTE, 2 * MIB, 60, 61 },
		{ FOREVER, 64 * KIB, 200, 900 },  { FOREVER, 4 * KIB, 1, 100 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, MIB);
		struct history *heir;
		uint64_t seed = 6;

		bench_add_random(bench, &seed, 1000, 20);
		heir = history_taken_over(bench->history, cases[i].keep_usec, cases[i].max_bytes);
		assert_int_equal(history_newest_seq(heir), 1000);
		assert_in_range(assert_intact(bench, heir), cases[i].fewest, cases[i].most);
		assert_int_equal(history_find(heir, bench->times[1000]), 1000);
		assert_int_equal(assert_intact(bench, bench->history), 1000);
		bench_replace(bench, heir);
		bench_add_random(bench, &seed, 50, 20);
		assert_true(assert_intact(bench, heir) >= cases[i].fewest);
	}
}

static void test_an_old_save_yields_what_is_left_of_it(UNUSED void **state)
{
	uint64_t previous = UINT64_MAX;

	for (size_t later = 0; previous > 0; later += 25) {
		AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 32 * KIB);
		AUTO_CLEAR(buffer) saved = { 0 };
		uint64_t seed = 7, count;

		bench_add_random(bench, &seed, 700, 8);
		history_save(bench->history, &saved);
		bench_add_random(bench, &seed, later, 8);
		bench_replace(bench, history_restored(bench->history, &saved, FOREVER, 32 * KIB));
		count = assert_intact(bench, bench->history);
		assert_in_range(count, later < 100 ? 100 : 0, previous);
		assert_int_equal(history_newest_seq(bench->history), count ? 700 : 0);
		previous = count;

		bench->samples.sample.seq = 700;
		bench_add_random(bench, &seed, 400, 8);
		assert_true(assert_intact(bench, bench->history) > 100);
	}
}

/* As the daemon keeps its state: two copies, and a word that says which is whole. */
struct storage {
	_Atomic uint64_t n_saves;
	struct {
		char data[256];
		size_t size;
		uint64_t seq;
	} copies[2];
};

static void write_until_killed(struct bench *bench, struct storage *storage, uint64_t seed)
{
	struct test_samples samples = bench->samples;
	struct buffer saved = { 0 };

	for (;;) {
		const struct sample *sample = test_samples_random(&samples, &seed, 8);
		__typeof__(&storage->copies[0]) copy = &storage->copies[(storage->n_saves + 1) % 2];

		bench_note(bench, sample);
		if (history_add(bench->history, sample) < 0)
			_exit(1);
		buffer_reset(&saved);
		history_save(bench->history, &saved);
		memcpy(copy->data, saved.data, saved.size);
		copy->size = saved.size;
		copy->seq = sample->seq;
		storage->n_saves++;
	}
}

static void test_a_kill_at_any_instant_loses_only_the_unsaved(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 8 * KIB);
	struct storage *storage = shared_memory(sizeof(*storage));

	for (uint64_t round = 0; round < 150; round++) {
		uint64_t n_saves = storage->n_saves;
		__typeof__(&storage->copies[0]) copy;
		pid_t child = fork();
		int status;

		assert_true(child >= 0);
		if (child == 0)
			write_until_killed(bench, storage, round);
		while (storage->n_saves < n_saves + 20 && waitpid(child, NULL, WNOHANG) == 0)
			usleep(100);
		assert_ok(kill(child, SIGKILL));
		assert_int_equal(waitpid(child, &status, 0), child);

		copy = &storage->copies[storage->n_saves % 2];
		bench_replace(bench, history_restored(bench->history,
		                                      &(struct buffer){ copy->data, copy->size },
		                                      FOREVER, 8 * KIB));
		assert_int_equal(history_newest_seq(bench->history), copy->seq);
		assert_true(assert_intact(bench, bench->history) >= 15);
		bench->samples.sample.seq = copy->seq;
	}
	munmap(storage, sizeof(*storage));
}

/* Whatever can still be read must be right. */
static void assert_never_wrong(const struct bench *bench, uint64_t newest)
{
	AUTO(history_reader) reader = NULL;
	const struct sample *sample;

	assert_ok(history_reader_new(&reader));
	for (uint64_t seq = 0; seq <= newest + 1; seq++) {
		if (history_read(reader, bench->history, seq, &sample) == 0)
			assert_int_equal(test_sample_digest(sample), bench->digests[seq]);
		assert_in_range(history_find(bench->history, bench->times[seq]), 1,
		                history_newest_seq(bench->history) + 1);
	}
}

static void test_damage_loses_samples_but_invents_none(UNUSED void **state)
{
	for (uint64_t round = 0; round < 240; round++) {
		AUTO(bench) bench = bench_new(TWO_EVENTS, USEC_PER_MINUTE, 8 * KIB);
		AUTO_CLEAR(buffer) saved = { 0 };
		uint64_t seed = round;

		bench_add_random(bench, &seed, 100, 5);
		history_save(bench->history, &saved);
		for (uint64_t n = 1 + test_random(&seed) % 8; n > 0; n--) {
			uint64_t junk = test_random(&seed), place = test_random(&seed);
			/* The tables are in the last fifth of the file. */
			uint64_t range = round % 2 ? 8 * KIB : 8 * KIB / 5;

			if (round % 5 == 0)
				saved.data[place % saved.size] = (char)junk;
			else
				assert_int_equal(pwrite(history_fd(bench->history), &junk, 1,
				                        (off_t)(8 * KIB - 1 - place % range)),
				                 1);
		}
		if (round % 3 > 0)
			bench_replace(bench,
			              history_restored(bench->history, &saved, USEC_PER_MINUTE,
			                               round % 3 * 8 * KIB));
		assert_never_wrong(bench, 100);
		bench_add_random(bench, &seed, 200, 5);
		assert_never_wrong(bench, 300);
	}
}

static void test_a_missing_or_foreign_file_gives_an_empty_history(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 8 * KIB);
	AUTO_CLOSE int unsealed = memfd_create("other", MFD_CLOEXEC);
	AUTO_CLEAR(buffer) saved = { 0 };
	uint64_t seed = 8;

	bench_add_random(bench, &seed, 10, 5);
	history_save(bench->history, &saved);
	assert_ok(ftruncate(unsealed, 8 * KIB));
	for (unsigned lent = 0; lent < 2; lent++) {
		struct snapshot in = { saved.data, saved.size };
		AUTO_CLEAR(fdbag) fds = { 0 };
		struct history *history = NULL;

		history_lend_fds(bench->history, &fds);
		fds.entries[0].fd = unsealed;
		fds.count = lent;
		assert_ok(history_new(FOREVER, 8 * KIB, TEST_BOOT, &in, &fds, &history));
		assert_int_equal(assert_intact(bench, history), 0);
		history_free(history);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		/* First, while the process is small and quick to fork. */
		cmocka_unit_test(test_a_kill_at_any_instant_loses_only_the_unsaved),
		cmocka_unit_test(test_new_limits_keep_what_fits_and_spare_the_old_history),
		cmocka_unit_test(test_an_old_save_yields_what_is_left_of_it),
		cmocka_unit_test(test_damage_loses_samples_but_invents_none),
		cmocka_unit_test(test_a_missing_or_foreign_file_gives_an_empty_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
