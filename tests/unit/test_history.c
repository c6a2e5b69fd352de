#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "set/history.h"
#include "support/samples.h"
#include "support/test.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define FOREVER USEC_PER_DAY
#define DIGESTS 65536

#define TWO_EVENTS "events = page-faults, task-clock\nmetric.rate = page-faults / seconds"
#define THREE_EVENTS "events = cs, faults, migrations"
#define EIGHT_EVENTS                                                                               \
	"events = cs, faults, migrations, minor-faults, major-faults, alignment-faults, "          \
	"emulation-faults, task-clock"

static time_t wall_clock_step;

/* Stands in for the C library's. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int r = (int)syscall(SYS_clock_gettime, clock_id, tp);

	if (clock_id == CLOCK_REALTIME)
		tp->tv_sec += wall_clock_step;
	return r;
}

/* A history, and what went into it. */
struct bench {
	struct test_samples samples;
	struct history *history;
	uint64_t digests[DIGESTS];
	uint64_t times[DIGESTS];
};

static void bench_free(struct bench *bench)
{
	test_samples_clear(&bench->samples);
	history_free(bench->history);
	munmap(bench, sizeof(*bench));
}
DEFINE_AUTO(bench, bench_free)

static void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_true(memory != MAP_FAILED);
	return memory;
}

static struct bench *bench_new(const char *keys, uint64_t keep_usec, uint64_t max_bytes)
{
	struct bench *bench = shared_memory(sizeof(*bench));

	test_samples_start(&bench->samples, keys);
	assert_ok(history_new(keep_usec, max_bytes, NULL, NULL, &bench->history));
	return bench;
}

static void note(struct bench *bench, const struct sample *sample)
{
	bench->digests[sample->seq % DIGESTS] = test_sample_digest(sample);
	bench->times[sample->seq % DIGESTS] = sample->time_usec;
}

static void add(struct bench *bench, const struct sample *sample)
{
	note(bench, sample);
	assert_ok(history_add(bench->history, sample));
	assert_int_equal(history_newest_seq(bench->history), sample->seq);
}

static void add_random(struct bench *bench, uint64_t *seed, size_t count, size_t max_rows)
{
	while (count-- > 0)
		add(bench, test_samples_random(&bench->samples, seed, max_rows));
}

static void add_rows(struct bench *bench, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char key[64];

		snprintf(key, sizeof(key), "system.slice/a-rather-long-name-%zu.service", i);
		test_samples_add_row(&bench->samples, i, key)->id = 100000 + i;
	}
}

static void assert_holds(const struct bench *bench, struct history_reader *reader,
                         const struct history *history, uint64_t seq)
{
	const struct sample *sample = NULL;

	assert_ok(history_read(reader, history, seq, &sample));
	assert_int_equal(test_sample_digest(sample), bench->digests[seq % DIGESTS]);
}

/* Returns how many samples it holds. */
static uint64_t assert_intact(const struct bench *bench, const struct history *history)
{
	uint64_t oldest = history_oldest_seq(history), newest = history_newest_seq(history);
	AUTO(history_reader) reader = NULL;
	const struct sample *sample;

	assert_ok(history_reader_new(&reader));
	for (uint64_t seq = oldest; seq > 0 && seq <= newest; seq++)
		assert_holds(bench, reader, history, seq);
	assert_int_equal(history_read(reader, history, oldest - 1, &sample), -ENOENT);
	assert_int_equal(history_read(reader, history, newest + 1, &sample), -ENOENT);
	return newest ? newest - oldest + 1 : 0;
}

static struct history *restore(const struct history *from, const struct buffer *saved,
                               uint64_t keep_usec, uint64_t max_bytes)
{
	struct snapshot in = { saved->data, saved->size };
	AUTO_CLEAR(fdbag) fds = { 0 };
	struct history *history = NULL;

	history_lend_fds(from, &fds);
	assert_ok(history_new(keep_usec, max_bytes, &in, &fds, &history));
	return history;
}

static struct history *take_over(const struct history *from, uint64_t keep_usec, uint64_t max_bytes)
{
	AUTO_CLEAR(buffer) saved = { 0 };

	history_save(from, &saved);
	return restore(from, &saved, keep_usec, max_bytes);
}

static void replace(struct bench *bench, struct history *history)
{
	history_free(bench->history);
	bench->history = history;
}

static int fd_of(const struct history *history)
{
	AUTO_CLEAR(fdbag) fds = { 0 };

	history_lend_fds(history, &fds);
	return fds.entries[0].fd;
}

static struct stat stat_of(const struct history *history)
{
	struct stat status;

	assert_ok(fstat(fd_of(history), &status));
	return status;
}

static uint64_t touched_bytes(const struct history *history)
{
	return (uint64_t)stat_of(history).st_blocks * 512;
}

static void test_anything_comes_back_as_it_went_in(UNUSED void **state)
{
	static const uint64_t sizes[] = { 4 * KIB, 20000, 256 * KIB, 16 * MIB };

	for (uint64_t round = 0; round < 12; round++) {
		uint64_t seed = round, size = sizes[round % ARRAY_SIZE(sizes)];
		AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, size);
		AUTO(history_reader) reader = NULL;

		assert_ok(history_reader_new(&reader));
		assert_int_equal(assert_intact(bench, bench->history), 0);
		for (unsigned step = 0; step < 60; step++) {
			uint64_t oldest, count;

			if (test_random(&seed) % 10 == 0)
				test_samples_reload(&bench->samples,
				                    step % 2 ? TWO_EVENTS : THREE_EVENTS);
			if (test_random(&seed) % 10 == 0)
				replace(bench, take_over(bench->history, FOREVER, size));
			add_random(bench, &seed, 1 + test_random(&seed) % 40, 3 + round);
			oldest = history_oldest_seq(bench->history);
			count = history_newest_seq(bench->history) - oldest + 1;
			for (unsigned i = 0; i < 4; i++)
				assert_holds(bench, reader, bench->history,
				             oldest + test_random(&seed) % count);
			assert_in_range(history_bytes(bench->history), 1, size);
		}
		assert_in_range(stat_of(bench->history).st_size, size - 128, size);
		if (size == 16 * MIB)
			assert_int_equal(assert_intact(bench, bench->history),
			                 bench->samples.sample.seq);
		else
			assert_true(assert_intact(bench, bench->history) > 0);
	}
}

static void test_a_full_ring_stays_mostly_full(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 64 * KIB);
	uint64_t seed = 1;

	add_random(bench, &seed, 1000, 10);
	for (unsigned i = 0; i < 1000; i++) {
		add_random(bench, &seed, 1, 10);
		assert_in_range(history_bytes(bench->history), 48 * KIB, 64 * KIB);
	}
}

static void test_samples_expire_one_by_one(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, USEC_PER_MINUTE, 16 * MIB);

	add_rows(bench, 20);
	for (uint64_t seq = 1; seq <= 5000; seq++) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		for (size_t row = 0; row < 20; row++)
			test_samples_count(&bench->samples, row, 1, seq * seq);
		add(bench, test_samples_done(&bench->samples));
		assert_int_equal(history_oldest_seq(bench->history), seq > 60 ? seq - 59 : 1);
	}
	assert_int_equal(assert_intact(bench, bench->history), 60);
	/* 600 KB went through it. */
	assert_in_range(touched_bytes(bench->history), 1, 96 * KIB);

	test_samples_tick(&bench->samples, USEC_PER_HOUR);
	add(bench, test_samples_done(&bench->samples));
	assert_int_equal(assert_intact(bench, bench->history), 1);
}

static void test_15_minutes_of_100_busy_rows_fit_in_8_mb(UNUSED void **state)
{
	/* The second time every value is an estimate, with a coverage of its own. */
	for (unsigned estimated = 0; estimated < 2; estimated++) {
		AUTO(bench) bench = bench_new(EIGHT_EVENTS, 15 * USEC_PER_MINUTE, 8000000);
		struct sample *sample = &bench->samples.sample;
		uint64_t seed = 2;

		add_rows(bench, 100);
		for (unsigned tick = 0; tick < 1000; tick++) {
			test_samples_tick(&bench->samples, USEC_PER_SEC);
			for (size_t i = 0; i < 800; i++) {
				struct value *value = &sample->rows[i / 8].values[i % 8];

				test_samples_count(&bench->samples, i / 8, i % 8,
				                   test_random(&seed) % 4000000000);
				value->estimated = estimated;
				if (estimated)
					value->coverage = (float)(test_random(&seed) % 9999) / 1e4F;
			}
			add(bench, test_samples_done(&bench->samples));
		}
		assert_int_equal(assert_intact(bench, bench->history), 900);
		print_message("%" PRIu64 " bytes\n", touched_bytes(bench->history));
	}
}

static void test_idle_rows_cost_next_to_nothing(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(EIGHT_EVENTS ", cycles", FOREVER, 16 * MIB);
	uint64_t first = 0;

	add_rows(bench, 1000);
	for (unsigned tick = 0; tick <= 500; tick++) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		for (size_t row = 0; row < 1000; row++)
			bench->samples.sample.rows[row].values[8] =
			        (struct value){ .reason = REASON_UNSUPPORTED };
		test_samples_count(&bench->samples, tick, 0, 5);
		add(bench, test_samples_done(&bench->samples));
		first = first ?: history_bytes(bench->history);
	}
	assert_in_range(history_bytes(bench->history) - first, 1, 500 * 26);
	assert_int_equal(assert_intact(bench, bench->history), 501);
}

static void test_small_samples_are_small(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, USEC_PER_MINUTE, 16 * MIB);
	uint64_t seed = 3;

	add_rows(bench, 1);
	for (unsigned tick = 0; tick < 20000; tick++) {
		test_samples_tick(&bench->samples, 950 + test_random(&seed) % 100);
		test_samples_count(&bench->samples, 0, 0, test_random(&seed) % 50);
		test_samples_count(&bench->samples, 0, 1, test_random(&seed) % 1000000);
		add(bench, test_samples_done(&bench->samples));
	}
	assert_int_equal(assert_intact(bench, bench->history), 20000);
	assert_in_range(history_bytes(bench->history), 1, 20000 * 17);
}

static int add_steady(struct bench *bench, unsigned count)
{
	int r = 0;

	while (r == 0 && count-- > 0) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		for (size_t row = 0; row < bench->samples.sample.n_rows; row++)
			test_samples_count(&bench->samples, row, 0, count % 100);
		r = history_add(bench->history, test_samples_done(&bench->samples));
	}
	return r;
}

static void test_a_steady_add_allocates_nothing(UNUSED void **state)
{
	size_t before = test_count_allocations();
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 64 * KIB);

	add_rows(bench, 30);
	assert_ok(add_steady(bench, 500));
	assert_true(test_count_allocations() > before);
	before = test_count_allocations();
	assert_ok(add_steady(bench, 3000));
	assert_int_equal(test_count_allocations(), before);
}

static void test_a_steady_add_makes_no_system_call(UNUSED void **state)
{
	/* The clock is a system call here, but the real one is read through the vDSO. */
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 64 * KIB);
	struct bench *own = malloc(sizeof(*own));
	int status;

	add_rows(bench, 30);
	assert_ok(add_steady(bench, 500));
	*own = *bench;
	if (fork() == 0) {
		struct sock_fprog program = { ARRAY_SIZE(filter), filter };

		syscall(SYS_exit_group,
		        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
		                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0 ||
		                add_steady(own, 3000) < 0);
	}
	free(own);
	assert_true(wait(&status) > 0);
	assert_int_equal(status, 0);
}

static void test_a_time_finds_its_sample(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, 20 * USEC_PER_MINUTE, 16 * MIB);
	uint64_t seed = 4, oldest;

	assert_int_equal(history_find(bench->history, 0), 1);
	add_random(bench, &seed, 2000, 5);
	oldest = history_oldest_seq(bench->history);
	assert_in_range(oldest, 800, 801);
	for (uint64_t seq = 1; seq <= 2000; seq++) {
		assert_int_equal(history_find(bench->history, bench->times[seq]), MAX(seq, oldest));
		assert_int_equal(history_find(bench->history, bench->times[seq] + 1),
		                 MAX(seq + 1, oldest));
	}
	assert_int_equal(history_find(bench->history, 0), oldest);
	assert_int_equal(history_find(bench->history, UINT64_MAX), 2001);
}

static void test_a_step_of_the_wall_clock_disorders_nothing(UNUSED void **state)
{
	static const int64_t steps[] = { -3600000000, 86400000000, -1500000, 400000 };
	AUTO(bench) bench = bench_new(TWO_EVENTS, 5 * USEC_PER_MINUTE, 16 * MIB);
	struct sample *sample = &bench->samples.sample;

	for (uint64_t seq = 1; seq <= 500; seq++) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		if (seq % 50 == 0)
			sample->time_usec += (uint64_t)steps[seq / 50 % ARRAY_SIZE(steps)];
		add(bench, test_samples_done(&bench->samples));
		for (uint64_t ago = 0; ago < MIN(seq, 300); ago += 37)
			assert_int_equal(history_find(bench->history,
			                              sample->time_usec - ago * USEC_PER_SEC),
			                 seq - ago);
	}
	assert_int_equal(assert_intact(bench, bench->history), 300);
}

static void test_a_step_since_the_last_tick_counts_too(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, MIB);
	uint64_t seed = 9, between;

	add_random(bench, &seed, 100, 2);
	between = bench->times[40] - USEC_PER_SEC / 2;
	wall_clock_step -= 3600;
	assert_int_equal(history_find(bench->history, between - USEC_PER_HOUR), 40);
	assert_int_equal(history_find(bench->history, between), 101);
	wall_clock_step += 7200;
	assert_int_equal(history_find(bench->history, between + USEC_PER_HOUR), 40);
}

static void test_it_starts_afresh_rather_than_keep_a_gap(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 4 * KIB);
	uint64_t seed = 5;

	add_random(bench, &seed, 5, 2);
	bench->samples.sample.seq += 3;
	add_random(bench, &seed, 2, 2);
	assert_int_equal(assert_intact(bench, bench->history), 2);

	test_samples_reload(&bench->samples, TWO_EVENTS);
	bench->samples.sample.layout->epoch[0] = 'x';
	add_random(bench, &seed, 3, 2);
	assert_int_equal(assert_intact(bench, bench->history), 3);

	test_samples_tick(&bench->samples, USEC_PER_SEC);
	add_rows(bench, 200);
	assert_int_equal(history_add(bench->history, test_samples_done(&bench->samples)),
	                 -EMSGSIZE);
	assert_int_equal(assert_intact(bench, bench->history), 0);
	while (bench->samples.sample.n_rows > 1)
		test_samples_remove_row(&bench->samples, 0);
	add_random(bench, &seed, 4, 2);
	assert_int_equal(assert_intact(bench, bench->history), 4);
}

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

		add_random(bench, &seed, 1000, 20);
		heir = take_over(bench->history, cases[i].keep_usec, cases[i].max_bytes);
		assert_int_equal(history_newest_seq(heir), 1000);
		assert_in_range(assert_intact(bench, heir), cases[i].fewest, cases[i].most);
		assert_int_equal(history_find(heir, bench->times[1000]), 1000);
		assert_int_equal(assert_intact(bench, bench->history), 1000);
		replace(bench, heir);
		add_random(bench, &seed, 50, 20);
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

		add_random(bench, &seed, 700, 8);
		history_save(bench->history, &saved);
		add_random(bench, &seed, later, 8);
		replace(bench, restore(bench->history, &saved, FOREVER, 32 * KIB));
		count = assert_intact(bench, bench->history);
		assert_in_range(count, later < 100 ? 100 : 0, previous);
		assert_int_equal(history_newest_seq(bench->history), count ? 700 : 0);
		previous = count;

		bench->samples.sample.seq = 700;
		add_random(bench, &seed, 400, 8);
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

		note(bench, sample);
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
		replace(bench, restore(bench->history, &(struct buffer){ copy->data, copy->size },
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

		add_random(bench, &seed, 100, 5);
		history_save(bench->history, &saved);
		for (uint64_t n = 1 + test_random(&seed) % 8; n > 0; n--) {
			uint64_t junk = test_random(&seed), place = test_random(&seed);
			/* The tables are in the last fifth of the file. */
			uint64_t range = round % 2 ? 8 * KIB : 8 * KIB / 5;

			if (round % 5 == 0)
				saved.data[place % saved.size] = (char)junk;
			else
				assert_int_equal(pwrite(fd_of(bench->history), &junk, 1,
				                        (off_t)(8 * KIB - 1 - place % range)),
				                 1);
		}
		if (round % 3 > 0)
			replace(bench, restore(bench->history, &saved, USEC_PER_MINUTE,
			                       round % 3 * 8 * KIB));
		assert_never_wrong(bench, 100);
		add_random(bench, &seed, 200, 5);
		assert_never_wrong(bench, 300);
	}
}

static void test_a_missing_or_foreign_file_gives_an_empty_history(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 8 * KIB);
	AUTO_CLOSE int unsealed = memfd_create("other", MFD_CLOEXEC);
	AUTO_CLEAR(buffer) saved = { 0 };
	uint64_t seed = 8;

	add_random(bench, &seed, 10, 5);
	history_save(bench->history, &saved);
	assert_ok(ftruncate(unsealed, 8 * KIB));
	for (unsigned lent = 0; lent < 2; lent++) {
		struct snapshot in = { saved.data, saved.size };
		AUTO_CLEAR(fdbag) fds = { 0 };
		struct history *history = NULL;

		history_lend_fds(bench->history, &fds);
		fds.entries[0].fd = unsealed;
		fds.count = lent;
		assert_ok(history_new(FOREVER, 8 * KIB, &in, &fds, &history));
		assert_int_equal(assert_intact(bench, history), 0);
		history_free(history);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_anything_comes_back_as_it_went_in),
		cmocka_unit_test(test_a_full_ring_stays_mostly_full),
		cmocka_unit_test(test_samples_expire_one_by_one),
		cmocka_unit_test(test_15_minutes_of_100_busy_rows_fit_in_8_mb),
		cmocka_unit_test(test_idle_rows_cost_next_to_nothing),
		cmocka_unit_test(test_small_samples_are_small),
		cmocka_unit_test(test_a_steady_add_allocates_nothing),
		cmocka_unit_test(test_a_steady_add_makes_no_system_call),
		cmocka_unit_test(test_a_time_finds_its_sample),
		cmocka_unit_test(test_a_step_of_the_wall_clock_disorders_nothing),
		cmocka_unit_test(test_a_step_since_the_last_tick_counts_too),
		cmocka_unit_test(test_it_starts_afresh_rather_than_keep_a_gap),
		cmocka_unit_test(test_new_limits_keep_what_fits_and_spare_the_old_history),
		cmocka_unit_test(test_an_old_save_yields_what_is_left_of_it),
		cmocka_unit_test(test_a_kill_at_any_instant_loses_only_the_unsaved),
		cmocka_unit_test(test_damage_loses_samples_but_invents_none),
		cmocka_unit_test(test_a_missing_or_foreign_file_gives_an_empty_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
