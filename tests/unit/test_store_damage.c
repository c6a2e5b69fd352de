/* Files in a store that are damaged, newer or another program's. */
#include "support/test.h"

#include <sys/stat.h>

#include "support/store_bench.h"

#define PAGE 1024

/* Each commit takes about 1K, and all stay loose in one file. */
static const struct story_plan plain = { .seed = 1,
	                                 .n_commits = 100,
	                                 .n_ticks = 8,
	                                 .interval_usec = 10 * USEC_PER_SEC,
	                                 .n_rows = 5,
	                                 .n_sets = 1,
	                                 .keep_usec = USEC_PER_DAY };

static void overwrite(const char *path, size_t offset, size_t size)
{
	AUTO_CLEAR(buffer) data = read_whole(path);

	memset(data.data + offset, 0x5a, size);
	write_whole(path, data.data, data.size);
}

static void assert_file_is(const char *path, const struct buffer *expected)
{
	AUTO_CLEAR(buffer) data = read_whole(path);

	assert_int_equal(data.size, expected->size);
	assert_memory_equal(data.data, expected->data, data.size);
}

static size_t count_ticks(struct store_bench *bench)
{
	return story_read(&bench->story, bench->store, 0, TIER_TICKS).n_ticks;
}

static size_t count_everything(struct store_bench *bench)
{
	size_t count = story_read_alerts(&bench->story, bench->store).n_samples;

	for (size_t set = 0; set < bench->story.plan.n_sets; set++)
		for (enum tier tier = 0; tier < TIER_COUNT; tier++)
			count += story_read(&bench->story, bench->store, set, tier).n_samples;
	return count;
}

static void test_a_bad_page_costs_only_what_is_on_it(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) sound = { 0 };
	size_t n_costly = 0, n_pages;
	char path[PATH_MAX];

	store_bench_start(bench, plain, plain.n_commits);
	store_bench_close(bench);
	store_bench_find(bench, "ticks-*", false, path);
	sound = read_whole(path);
	n_pages = sound.size / PAGE;
	assert_true(n_pages > 50);
	for (size_t page = 0; page < n_pages; page++) {
		size_t n_lost;

		write_whole(path, sound.data, sound.size);
		overwrite(path, page * PAGE, PAGE);
		buffer_reset(&bench->notices);
		assert_ok(store_bench_open_file(bench, bench->folder));
		n_lost = bench->story.n_ticks - count_ticks(bench);
		if (n_lost > 0)
			assert_contains(buffer_string(&bench->notices), path);
		n_costly += n_lost > 2 * plain.n_ticks;
	}
	/* The header, and the inner pages of the tree. */
	assert_in_range(n_costly, 2, 4);
}

static void damage_at_random(const char *path, uint64_t kind, uint64_t *seed)
{
	AUTO_CLEAR(buffer) data = read_whole(path);
	size_t at = test_random(seed) % data.size, page = at / PAGE * PAGE;

	switch (kind % 5) {
	case 0:
		data.size = at;
		break;
	case 1:
		memset(data.data + page, 0, PAGE);
		break;
	case 2:
		memmove(data.data + page, data.data + test_random(seed) % (data.size / PAGE) * PAGE,
		        PAGE);
		break;
	case 3:
		/* The head of a page has its kind, and where its rows are. */
		at = page + at % 24;
		/* fall through */
	default:
		data.data[at] = (char)(data.data[at] ^ 1 << test_random(seed) % 8);
	}
	write_whole(path, data.data, data.size);
}

static void test_any_damage_is_told_gives_no_wrong_number_and_stops_nothing(void **state)
{
	static const char *const patterns[] = { "ticks-*", "minutes-*", "hours-*", "notes-*" };
	struct store_bench *bench = *state;
	struct story_plan plan = plain;
	char sound[PATH_MAX], path[PATH_MAX];
	size_t n_all, n_told = 0;

	plan.n_commits = 18;
	plan.n_rows = 2;
	plan.upheaval = 5;
	store_bench_start(bench, plan, 16);
	n_all = count_everything(bench);
	store_bench_close(bench);
	snprintf(sound, sizeof(sound), "%s/sound", bench->top);
	copy_folder(bench->folder, sound);
	/* Each kind of damage comes to each type of file four times. */
	for (uint64_t round = 0; round < 200; round++) {
		AUTO_CLEAR(buffer) damaged = { 0 };
		uint64_t seed = round;
		bool lost, told;

		store_bench_wipe(bench);
		copy_folder(sound, bench->folder);
		store_bench_find(bench, patterns[round % ARRAY_SIZE(patterns)], true, path);
		damage_at_random(path, round, &seed);
		damaged = read_whole(path);

		store_bench_open(bench);
		lost = count_everything(bench) < n_all ||
		       history_store_set_at(bench->store, 0)->keep_usec == 0;
		story_play(&bench->story, bench->store, 17, 18);
		for (uint64_t hours = 1; hours <= ARRAY_SIZE(patterns); hours++)
			store_bench_wait(bench, hours * USEC_PER_HOUR);
		if (lost)
			assert_contains(buffer_string(&bench->notices), path);
		told = bench->notices.size > 0;
		store_bench_open(bench);
		count_everything(bench);
		assert_int_equal(story_read(&bench->story, bench->store, 0, TIER_TICKS).last,
		                 bench->story.n_ticks);
		if (told)
			assert_file_is(path, &damaged);
		n_told += told;
	}
	assert_true(n_told > 40);
}

static void test_damage_is_why_nothing_is_older_and_goes_only_with_a_notice(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];

	store_bench_start(bench, plain, 2);
	store_bench_close(bench);
	store_bench_find(bench, "ticks-*", false, path);
	overwrite(path, 0, 100);
	store_bench_open(bench);
	story_play(&bench->story, bench->store, 3, plain.n_commits);
	store_bench_open(bench);
	assert_int_equal(history_store_find_set(bench->store, "s0")->tick_limit, LIMIT_DAMAGE);
	assert_int_equal(history_store_find_set(bench->store, "s0")->limit, LIMIT_DAMAGE);
	assert_ok(access(path, F_OK));

	store_bench_wait(bench, USEC_PER_DAY);
	assert_int_equal(access(path, F_OK), -1);
	assert_contains(buffer_string(&bench->notices), "removed the damaged file");
}

static void test_rows_that_damage_hides_in_an_old_file_are_missed_within_hours(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) data = { 0 };
	struct story_plan plan = plain;
	char path[PATH_MAX];

	plan.n_commits = 1;
	store_bench_start(bench, plan, 1);
	store_bench_wait(bench, USEC_PER_HOUR);
	store_bench_close(bench);
	store_bench_find(bench, "ticks-*", false, path);
	data = read_whole(path);
	/* The count of rows in the table's only page. */
	assert_int_equal(TAKE(data.data[2 * PAGE + 4], 0), 1);
	write_whole(path, data.data, data.size);

	store_bench_open(bench);
	assert_int_equal(count_ticks(bench), 0);
	assert_string_equal(buffer_string(&bench->notices), "");
	for (uint64_t hours = 2; hours <= 6; hours++)
		store_bench_wait(bench, hours * USEC_PER_HOUR);
	assert_contains(buffer_string(&bench->notices), path);
}

static void test_damage_under_a_running_store_is_found_by_reading(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];

	store_bench_start(bench, plain, 90);
	store_bench_open(bench);
	story_play(&bench->story, bench->store, 91, 91);
	store_bench_find(bench, "ticks-*.db", false, path);
	overwrite(path, (size_t)20 * PAGE, (size_t)4 * PAGE);
	assert_in_range(count_ticks(bench), 80 * plain.n_ticks, 90 * plain.n_ticks);
	assert_contains(buffer_string(&bench->notices), "is damaged");
	story_play(&bench->story, bench->store, 92, plain.n_commits);
	store_bench_open(bench);
	assert_in_range(count_ticks(bench), 89 * plain.n_ticks, 99 * plain.n_ticks);
}

static void test_a_log_that_is_cut_is_a_power_cut_and_one_with_a_bad_frame_is_damage(void **state)
{
	struct store_bench *bench = *state;
	char killed[PATH_MAX], path[PATH_MAX];
	struct stat status;

	store_bench_start(bench, plain, 20);
	snprintf(killed, sizeof(killed), "%s/killed", bench->top);
	copy_folder(bench->folder, killed);
	for (int cut = 0; cut < 2; cut++) {
		store_bench_wipe(bench);
		copy_folder(killed, bench->folder);
		store_bench_find(bench, "ticks-*-wal", false, path);
		assert_ok(stat(path, &status));
		if (cut)
			assert_ok(truncate(path, status.st_size - 100));
		else
			overwrite(path, (size_t)status.st_size / 2, 8);
		store_bench_open(bench);
		if (cut) {
			assert_int_equal(count_ticks(bench), 19 * plain.n_ticks);
			assert_string_equal(buffer_string(&bench->notices), "");
		} else {
			assert_in_range(count_ticks(bench), 8 * plain.n_ticks, 12 * plain.n_ticks);
			assert_contains(buffer_string(&bench->notices), "is damaged");
		}
		story_play(&bench->story, bench->store, 21, 22);
		assert_ok(access(path, F_OK));
	}
}

static void test_a_newer_file_is_left_as_it_is_even_at_the_max(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) newer = { 0 };
	struct story_plan plan = plain;
	char path[PATH_MAX];

	plan.n_commits = 70;
	plan.n_rows = 120;
	bench->max_bytes = MIB;
	store_bench_start(bench, plan, 2);
	store_bench_close(bench);
	store_bench_find(bench, "ticks-*", false, path);
	run_sql(path, "PRAGMA user_version = 2; ALTER TABLE records ADD COLUMN more");
	newer = read_whole(path);

	store_bench_open(bench);
	story_play(&bench->story, bench->store, 3, plan.n_commits);
	assert_int_equal(history_store_find_set(bench->store, "s0")->tick_limit, LIMIT_STORE_MAX);
	store_bench_close(bench);
	assert_file_is(path, &newer);
	assert_contains(buffer_string(&bench->notices), "is from a newer version of counterd");
	assert_ptr_equal(strchr(bench->notices.data, '\n'),
	                 bench->notices.data + bench->notices.size - 1);
}

static void test_runs_stay_apart_through_a_downgrade_and_back(void **state)
{
	static const char *const patterns[] = { "ticks-*", "hours-*", "notes-*" };
	struct store_bench *bench = *state;
	char paths[ARRAY_SIZE(patterns)][PATH_MAX];
	struct story_plan plan = plain;

	plan.n_commits = 2;
	plan.n_sets = 3;
	store_bench_start(bench, plan, 1);
	store_bench_close(bench);
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		store_bench_find(bench, patterns[i], false, paths[i]);
		run_sql(paths[i], "PRAGMA user_version = 2");
	}
	store_bench_open(bench);
	story_play(&bench->story, bench->store, 2, 2);
	store_bench_close(bench);
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		run_sql(paths[i], "PRAGMA user_version = 1");
	store_bench_open(bench);
	assert_int_equal(history_store_find_set(bench->store, "s0")->n_runs, 2);
	story_assert_whole(&bench->story, bench->store, 2);
}

static void test_a_database_of_another_program_is_left_as_it_is(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) theirs = { 0 };
	char path[PATH_MAX];

	store_bench_start(bench, plain, 0);
	snprintf(path, sizeof(path), "%s/ticks-000001.db", bench->folder);
	run_sql(path, "CREATE TABLE records(a)");
	theirs = read_whole(path);
	story_play(&bench->story, bench->store, 1, 3);
	story_assert_whole(&bench->story, bench->store, 3);
	assert_contains(buffer_string(&bench->notices), "it is not a file of counterd");
	assert_file_is(path, &theirs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_bench_test(test_a_bad_page_costs_only_what_is_on_it),
		store_bench_test(test_any_damage_is_told_gives_no_wrong_number_and_stops_nothing),
		store_bench_test(test_damage_is_why_nothing_is_older_and_goes_only_with_a_notice),
		store_bench_test(
		        test_rows_that_damage_hides_in_an_old_file_are_missed_within_hours),
		store_bench_test(test_damage_under_a_running_store_is_found_by_reading),
		store_bench_test(
		        test_a_log_that_is_cut_is_a_power_cut_and_one_with_a_bad_frame_is_damage),
		store_bench_test(test_a_newer_file_is_left_as_it_is_even_at_the_max),
		store_bench_test(test_runs_stay_apart_through_a_downgrade_and_back),
		store_bench_test(test_a_database_of_another_program_is_left_as_it_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
