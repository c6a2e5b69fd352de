#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "set/wall_clock.h"
#include "support/history_bench.h"
#include "support/test.h"

#define THREE_EVENTS "events = cs, faults, migrations"
#define EIGHT_EVENTS                                                                               \
	"events = cs, faults, migrations, minor-faults, major-faults, alignment-faults, "          \
	"emulation-faults, task-clock"

static time_t wall_clock_step;
/* The process seems to lose the CPU for a second after this many more readings of a clock. */
static unsigned readings_to_stall;
static time_t stalled_seconds;

/* Stands in for the C library's. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int r = (int)syscall(SYS_clock_gettime, clock_id, tp);

	tp->tv_sec += stalled_seconds + (clock_id == CLOCK_REALTIME ? wall_clock_step : 0);
	if (readings_to_stall > 0 && --readings_to_stall == 0)
		stalled_seconds++;
	return r;
}

static void add_rows(struct bench *bench, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char key[64];

		snprintf(key, sizeof(key), "system.slice/a-rather-long-name-%zu.service", i);
		test_samples_add_row(&bench->samples, i, key)->id = 100000 + i;
	}
}

static struct stat stat_of(const struct history *history)
{
	struct stat status;

	assert_ok(fstat(history_fd(history), &status));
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
				bench_replace(bench,
				              history_taken_over(bench->history, FOREVER, size));
			bench_add_random(bench, &seed, 1 + test_random(&seed) % 40, 3 + round);
			oldest = history_oldest_seq(bench->history);
			count = history_newest_seq(bench->history) - oldest + 1;
			for (unsigned i = 0; i < 4; i++)
				assert_holds(bench, reader, bench->history,
				             oldest + test_random(&seed) % count);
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

	/* A sample takes 100 bytes, and the first of each block more. */
	add_rows(bench, 10);
	for (uint64_t seq = 1; seq <= 3000; seq++) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		for (size_t i = 0; i < 20; i++)
			test_samples_count(&bench->samples, i / 2, i % 2, 2000000);
		bench_add(bench, test_samples_done(&bench->samples));
		if (seq > 1000)
			assert_in_range(seq + 1 - history_oldest_seq(bench->history),
			                45 * KIB / 100, 64 * KIB / 100);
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
		bench_add(bench, test_samples_done(&bench->samples));
		assert_int_equal(history_oldest_seq(bench->history), seq > 60 ? seq - 59 : 1);
	}
	assert_int_equal(assert_intact(bench, bench->history), 60);
	/* 600 KB went through it. */
	assert_in_range(touched_bytes(bench->history), 1, 96 * KIB);

	test_samples_tick(&bench->samples, USEC_PER_HOUR);
	bench_add(bench, test_samples_done(&bench->samples));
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
			bench_add(bench, test_samples_done(&bench->samples));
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
	bench->samples.sample.has_targets = true;
	bench->samples.sample.targets = 1000;
	for (size_t row = 0; row < 1000; row++)
		bench->samples.sample.rows[row].labels[LABEL_CGROUP] = "system.slice/web.service";
	for (unsigned tick = 0; tick <= 500; tick++) {
		test_samples_tick(&bench->samples, USEC_PER_SEC);
		for (size_t row = 0; row < 1000; row++)
			bench->samples.sample.rows[row].values[8] =
			        (struct value){ .reason = REASON_UNSUPPORTED };
		test_samples_count(&bench->samples, tick, 0, 5);
		bench_add(bench, test_samples_done(&bench->samples));
		first = first ?: touched_bytes(bench->history);
	}
	assert_in_range(touched_bytes(bench->history) - first, 0, 500 * 26 + getpagesize());
	assert_int_equal(assert_intact(bench, bench->history), 501);
}

static void test_small_samples_are_small(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, USEC_PER_MINUTE, UINT64_C(20000) * 17);
	uint64_t seed = 3;

	add_rows(bench, 1);
	for (unsigned tick = 0; tick < 20000; tick++) {
		test_samples_tick(&bench->samples, 950 + test_random(&seed) % 100);
		test_samples_count(&bench->samples, 0, 0, test_random(&seed) % 50);
		test_samples_count(&bench->samples, 0, 1, test_random(&seed) % 1000000);
		bench_add(bench, test_samples_done(&bench->samples));
	}
	assert_int_equal(assert_intact(bench, bench->history), 20000);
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
	bench_add_random(bench, &seed, 2000, 5);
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

static void step_clock(struct bench *bench, int64_t usec)
{
	bench->samples.sample.time_usec += (uint64_t)usec;
	bench->samples.sample.clock.offset_usec += usec;
}

static void add_tick(struct bench *bench)
{
	test_samples_tick(&bench->samples, USEC_PER_SEC);
	bench_add(bench, test_samples_done(&bench->samples));
}

static const struct sample *sample_at(struct history_reader *reader, const struct history *history,
                                      uint64_t seq)
{
	const struct sample *sample = NULL;

	assert_ok(history_read(reader, history, seq, &sample));
	return sample;
}

static void test_a_step_of_the_wall_clock_disorders_nothing(UNUSED void **state)
{
	static const int64_t steps[] = { -3600000000, 86400000000, -1500000, 400000 };
	AUTO(bench) bench = bench_new(TWO_EVENTS, 5 * USEC_PER_MINUTE, 16 * MIB);
	struct sample *sample = &bench->samples.sample;

	for (uint64_t seq = 1; seq <= 500; seq++) {
		if (seq % 50 == 0)
			step_clock(bench, steps[seq / 50 % ARRAY_SIZE(steps)]);
		add_tick(bench);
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
	AUTO(history_reader) reader = NULL;
	uint64_t seed = 9, between;

	assert_ok(history_reader_new(&reader));
	bench->samples.sample.clock = instant_now(TEST_BOOT).clock;
	bench_add_random(bench, &seed, 100, 2);
	assert_int_equal(sample_at(reader, bench->history, 40)->clock_step_usec, 0);
	between = bench->times[40] - USEC_PER_SEC / 2;
	wall_clock_step -= 3600;
	assert_int_equal(history_find(bench->history, between - USEC_PER_HOUR), 40);
	assert_int_equal(history_find(bench->history, between), 101);
	wall_clock_step += 7200;
	assert_int_equal(history_find(bench->history, between + USEC_PER_HOUR), 40);
	assert_in_range(sample_at(reader, bench->history, 40)->clock_step_usec,
	                USEC_PER_HOUR - CLOCK_STEP_USEC, USEC_PER_HOUR + CLOCK_STEP_USEC);
}

static void test_a_stall_between_two_clocks_is_no_step(UNUSED void **state)
{
	struct wall_clock clock = instant_now(1).clock;

	for (unsigned readings = 1; readings <= 8; readings++) {
		readings_to_stall = readings;
		assert_true(wall_clock_equal(instant_now(1).clock, clock));
	}
	readings_to_stall = 0;
}

static void test_each_sample_keeps_its_clock_exactly(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, MIB);
	struct wall_clock *clock = &bench->samples.sample.clock;
	AUTO(history_reader) reader = NULL;
	int64_t offsets[601], offset = 1234567;

	assert_ok(history_reader_new(&reader));
	*clock = (struct wall_clock){ 7, offset };
	for (uint64_t seq = 1; seq <= 600; seq++) {
		/* Two clocks are never read at quite the same distance. */
		clock->offset_usec = offset + (seq > 1 && seq % 70 != 0 ? (int64_t)seq % 5 : 0);
		if (seq % 70 == 0) {
			step_clock(bench, seq % 140 ? -7000000001 : 300001);
			offset = clock->offset_usec;
		}
		offsets[seq] = offset;
		add_tick(bench);
		if (seq % 45 == 0)
			bench_replace(bench, history_taken_over(bench->history, FOREVER,
			                                        seq % 90 ? MIB : 2 * MIB));
	}
	for (uint64_t seq = 1; seq <= 600; seq++) {
		assert_int_equal(sample_at(reader, bench->history, seq)->clock.boot, 7);
		assert_int_equal(sample_at(reader, bench->history, seq)->clock.offset_usec,
		                 offsets[seq]);
	}
}

static void test_a_suspend_is_a_gap_and_no_step(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, MIB);
	AUTO(history_reader) reader = NULL;

	assert_ok(history_reader_new(&reader));
	for (unsigned seq = 1; seq <= 20; seq++) {
		bench->samples.sample.time_usec += seq == 11 ? USEC_PER_HOUR : 0;
		add_tick(bench);
	}
	assert_int_equal(sample_at(reader, bench->history, 20)->clock.offset_usec,
	                 bench->samples.sample.clock.offset_usec);
	assert_int_equal(history_find(bench->history, bench->times[5]), 5);
	assert_int_equal(history_find(bench->history, bench->times[10] + USEC_PER_MINUTE), 11);
}

static void test_it_starts_afresh_rather_than_keep_a_gap(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(TWO_EVENTS, FOREVER, 4 * KIB);
	uint64_t seed = 5;

	bench_add_random(bench, &seed, 5, 2);
	bench->samples.sample.seq += 3;
	bench_add_random(bench, &seed, 2, 2);
	assert_int_equal(assert_intact(bench, bench->history), 2);

	test_samples_reload(&bench->samples, TWO_EVENTS);
	bench->samples.sample.layout->epoch[0] = 'x';
	bench_add_random(bench, &seed, 3, 2);
	assert_int_equal(assert_intact(bench, bench->history), 3);

	test_samples_tick(&bench->samples, USEC_PER_SEC);
	add_rows(bench, 200);
	assert_int_equal(history_add(bench->history, test_samples_done(&bench->samples)),
	                 -EMSGSIZE);
	assert_int_equal(assert_intact(bench, bench->history), 0);
	while (bench->samples.sample.n_rows > 1)
		test_samples_remove_row(&bench->samples, 0);
	bench_add_random(bench, &seed, 4, 2);
	assert_int_equal(assert_intact(bench, bench->history), 4);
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
		cmocka_unit_test(test_a_stall_between_two_clocks_is_no_step),
		cmocka_unit_test(test_each_sample_keeps_its_clock_exactly),
		cmocka_unit_test(test_a_suspend_is_a_gap_and_no_step),
		cmocka_unit_test(test_it_starts_afresh_rather_than_keep_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
