/* Parts and buckets in history. */
#include "set/history_record.h"
#include "set/merge.h"
#include "support/history_bench.h"
#include "support/test.h"

#define KEYS BREAKDOWN_EVENTS "metric.slow = p90(wait)\nmetric.usual = mean(time)"

static void test_anything_comes_back_as_it_went_in(UNUSED void **state)
{
	static const uint64_t sizes[] = { 8 * KIB, 40000, 256 * KIB, 16 * MIB };

	for (uint64_t round = 0; round < 12; round++) {
		uint64_t seed = round, size = sizes[round % ARRAY_SIZE(sizes)];
		AUTO(bench) bench = bench_new(KEYS, FOREVER, size);
		AUTO(history_reader) reader = NULL;

		assert_ok(history_reader_new(&reader));
		for (unsigned step = 0; step < 40; step++) {
			uint64_t oldest, count;

			if (test_random(&seed) % 10 == 0)
				test_samples_reload(&bench->samples, step % 3 ? KEYS : TWO_EVENTS);
			if (test_random(&seed) % 10 == 0)
				bench_replace(bench,
				              history_taken_over(bench->history, FOREVER, size));
			bench_add_random(bench, &seed, 1 + test_random(&seed) % 40, 1 + round);
			oldest = history_oldest_seq(bench->history);
			count = history_newest_seq(bench->history) - oldest + 1;
			for (unsigned i = 0; i < 4; i++)
				assert_holds(bench, reader, bench->history,
				             oldest + test_random(&seed) % count);
		}
		assert_true(assert_intact(bench, bench->history) >=
		            (size == 16 * MIB ? bench->samples.sample.seq : 1));
	}
}

/* The samples that are read lack the parts that were idle, so their positions are others. */
static void test_a_block_is_packed_again_for_a_smaller_ring(UNUSED void **state)
{
	for (uint64_t round = 0; round < 40; round++) {
		AUTO(bench) bench = bench_new(KEYS, FOREVER, MIB);
		uint64_t seed = round;

		test_samples_add_row(&bench->samples, 0, "all");
		for (unsigned tick = 0; tick < 300; tick++) {
			test_samples_tick(&bench->samples, USEC_PER_SEC);
			/* Parts that take turns, with totals that are often equal. */
			test_samples_count_part(
			        &bench->samples, 0, 0,
			        (char[]){ (char)('a' + (tick + test_random(&seed) % 8 / 7) % 3),
			                  0 },
			        1);
			test_samples_count(&bench->samples, 0, 2, INT64_MAX / 1000);
			bench_add(bench, test_samples_done(&bench->samples));
			if (tick < 100 || tick % 50 != round)
				continue;
			struct history *heir = history_taken_over(bench->history, FOREVER, 4 * KIB);

			assert_true(assert_intact(bench, heir) > 0);
			history_free(heir);
		}
	}
}

static void test_a_replay_merges_to_the_same_as_live_samples(UNUSED void **state)
{
	AUTO(bench) bench = bench_new(KEYS, FOREVER, 16 * MIB);
	AUTO(history_reader) reader = NULL;
	AUTO(merge) live = NULL;
	AUTO(merge) replayed = NULL;
	uint64_t seed = 2;

	assert_ok(history_reader_new(&reader) ?: merge_new(&live) ?: merge_new(&replayed));
	for (uint64_t seq = 1; seq <= 700; seq++) {
		const struct sample *sample = test_samples_random(&bench->samples, &seed, 8);

		bench_add(bench, sample);
		assert_ok(merge_add(live, sample));
		assert_ok(history_read(reader, bench->history, seq, &sample));
		assert_ok(merge_add(replayed, sample));
		if (seq % 7 == 0)
			assert_int_equal(test_sample_digest(merge_take(live)),
			                 test_sample_digest(merge_take(replayed)));
	}
}

/* Each of the first n_busy rows gains in n_parts parts. */
static void tick_parts(struct test_samples *samples, size_t n_busy, unsigned n_parts)
{
	test_samples_tick(samples, USEC_PER_SEC);
	for (size_t row = 0; row < n_busy; row++)
		for (unsigned i = 0; i < n_parts; i++) {
			char name[64];

			snprintf(name, sizeof(name), "system.slice/a-rather-long-name-%03u.service",
			         i);
			test_samples_count_part(samples, row, 1, name, 50);
		}
}

static size_t record_size(struct record_writer *writer, struct test_samples *samples, bool whole)
{
	struct snapshot record;

	assert_ok(record_write(writer, test_samples_done(samples), USEC_PER_SEC, whole, &record));
	return record.size;
}

static void test_only_changes_take_room_and_each_name_once(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(record_writer) writer = { 0 };

	test_samples_start(&samples, KEYS);
	for (size_t row = 0; row < 100; row++)
		test_samples_add_row(&samples, row, "a");
	tick_parts(&samples, 100, 100);
	assert_in_range(record_size(&writer, &samples, true), 0, 100 * 44 + 10000 * 3 + 100 * 25);
	tick_parts(&samples, 100, 100);
	assert_in_range(record_size(&writer, &samples, false), 0, 10000 + 100 * 12);
	tick_parts(&samples, 1, 1);
	assert_in_range(record_size(&writer, &samples, false), 0, 25);
	tick_parts(&samples, 0, 0);
	assert_in_range(record_size(&writer, &samples, false), 0, 13);
	tick_parts(&samples, 0, 0);
	assert_in_range(record_size(&writer, &samples, true), 0, 100 * 25);
}

static void test_a_steady_add_allocates_nothing(UNUSED void **state)
{
	size_t before = test_count_allocations();
	AUTO(bench) bench = bench_new(KEYS, FOREVER, 64 * KIB);

	for (size_t row = 0; row < 5; row++)
		test_samples_add_row(&bench->samples, row, "a");
	for (unsigned tick = 0; tick < 1500; tick++) {
		tick_parts(&bench->samples, 5, 20 - tick % 20);
		bench_add(bench, test_samples_done(&bench->samples));
		if (tick == 500)
			before = test_count_allocations();
	}
	assert_int_equal(test_count_allocations(), before);
	assert_true(history_oldest_seq(bench->history) > 501);
}

/* Changes a byte, and mends the checksum so that the reader has to find out for itself. */
static void forge(char *bytes, size_t size, uint64_t seq, uint64_t *seed)
{
	struct snapshot in = { bytes, size };
	size_t rest = snapshot_get_varint(&in);
	char *body = bytes + size - rest;
	uint64_t junk = test_random(seed);
	uint32_t checksum;

	body[test_random(seed) % rest] = (char)(junk % 2 ? junk >> 8 : junk >> 8 & 3);
	checksum = record_checksum(seq, body, rest);
	memcpy(body - sizeof(checksum), &checksum, sizeof(checksum));
}

static void test_nonsense_is_refused_or_harmless(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(record_writer) writer = { 0 };
	AUTO_CLEAR(record_reader) reader = { 0 };
	size_t n_refused = 0, n_read = 0;
	uint64_t seed = 3;
	bool whole = true;

	test_samples_start(&samples, KEYS);
	for (uint64_t seq = 1; seq <= 6000; seq++) {
		AUTO(merge) merge = NULL;
		AUTO_FREE char *bytes = NULL;
		struct snapshot record;
		int r;

		assert_ok(record_write(&writer, test_samples_random(&samples, &seed, 4), 1, whole,
		                       &record));
		bytes = malloc(record.size);
		memcpy(bytes, record.data, record.size);
		if (!whole || seq % 8 == 0)
			forge(bytes, record.size, seq, &seed);
		r = record_read(&reader, bytes, record.size, seq, whole);
		whole = r < 0;
		if (r < 0) {
			assert_int_equal(r, -EBADMSG);
			n_refused++;
			continue;
		}
		assert_ok(merge_new(&merge));
		assert_ok(merge_add(merge, record_reader_sample(&reader)));
		n_read += test_sample_digest(merge_take(merge)) != 0;
	}
	assert_true(n_refused > 1000 && n_read > 1000);
}

static void test_a_layout_keeps_its_flags(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	AUTO(layout) layout = NULL;

	test_samples_start(&samples, KEYS "\nby = cpu");
	layout_save(samples.sample.layout, &saved);
	assert_ok(layout_load(&(struct snapshot){ saved.data, saved.size }, &layout));
	assert_int_equal(layout->by, BY_CPU);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(layout->events[i].keyed, i < 2);
		assert_int_equal(layout->events[i].histogram, i % 3 == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_anything_comes_back_as_it_went_in),
		cmocka_unit_test(test_a_block_is_packed_again_for_a_smaller_ring),
		cmocka_unit_test(test_a_replay_merges_to_the_same_as_live_samples),
		cmocka_unit_test(test_only_changes_take_room_and_each_name_once),
		cmocka_unit_test(test_a_steady_add_allocates_nothing),
		cmocka_unit_test(test_nonsense_is_refused_or_harmless),
		cmocka_unit_test(test_a_layout_keeps_its_flags),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
