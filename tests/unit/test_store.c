/* What a store holds, through restarts and kills, and for how long. */
#include "support/test.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "support/store_bench.h"

static const struct story_plan eventful = { .seed = 1,
	                                    .n_commits = 120,
	                                    .n_ticks = 6,
	                                    .interval_usec = 20 * USEC_PER_SEC,
	                                    .n_rows = 2,
	                                    .n_sets = 3,
	                                    .upheaval = 15 };

static const struct story_plan calm = { .seed = 2,
	                                .n_commits = 300,
	                                .n_ticks = 8,
	                                .interval_usec = USEC_PER_SEC,
	                                .n_rows = 2,
	                                .n_sets = 1 };

static void assert_all_summarised(struct store_bench *bench)
{
	const struct story *story = &bench->story;

	store_bench_wait(bench, USEC_PER_HOUR);
	story_assert_whole(story, bench->store, story->plan.n_commits);
	for (size_t set = 0; set < story->plan.n_sets; set++) {
		const struct stored_set *stored =
		        history_store_find_set(bench->store, story_set_name(set));

		assert_int_equal(stored->tick_limit, LIMIT_START);
		assert_int_equal(stored->limit, LIMIT_START);
		for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
			struct story_found found = story_read(story, bench->store, set, tier);
			uint64_t n_listed = 0;

			for (size_t i = 0; i < stored->n_runs; i++)
				n_listed += stored->runs[i].tiers[tier].n_samples;
			assert_int_equal(found.n_samples, n_listed);
			assert_int_equal(found.n_ticks,
			                 story->plan.n_commits * story->plan.n_ticks);
		}
	}
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void test_it_holds_every_tick_once_whatever_happens(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = eventful;

	for (plan.seed = 1; plan.seed <= 3; plan.seed++) {
		uint64_t seed = plan.seed;

		/* Small files, so that there are several of each tier. */
		bench->max_bytes = 4 * MIB;
		store_bench_start(bench, plan, 0);
		for (size_t commit = 1; commit <= plan.n_commits; commit++) {
			assert_ok(story_commit(&bench->story, bench->store, commit, NULL));
			if (test_random(&seed) % 3 == 0)
				assert_ok(
				        story_maintain(&bench->story, bench->store, commit, NULL));
			if (test_random(&seed) % 30 != 0)
				continue;
			store_bench_open(bench);
			assert_ok(story_commit(&bench->story, bench->store, commit, NULL));
			story_assert_whole(&bench->story, bench->store, commit);
		}
		assert_all_summarised(bench);
	}
}

static void test_a_read_begins_at_the_block_that_has_the_tick_or_time(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = calm;
	AUTO(block_reader) reader = NULL;
	AUTO_CLEAR(buffer) block = { 0 };
	const struct block_head *head;
	uint64_t run;

	bench->max_bytes = 2 * MIB;
	plan.keep_usec = 1000 * USEC_PER_MINUTE;
	store_bench_start(bench, plan, plan.n_commits);
	run = history_store_find_set(bench->store, "s0")->runs[0].id;
	assert_ok(block_reader_new(&reader));
	for (size_t seq = 1; seq <= bench->story.n_ticks; seq += 7)
		for (int by_time = 0; by_time < 2; by_time++) {
			uint64_t time_usec = bench->story.ticks[0][seq].time_usec;

			assert_int_equal(history_store_read(bench->store, "s0", run, TIER_TICKS,
			                                    by_time ? 0 : seq,
			                                    by_time ? time_usec : 0, &block, NULL),
			                 1);
			assert_ok(block_reader_open(reader, block.data, block.size, &head));
			assert_in_range(seq, head->range.first_seq, head->range.last_seq);
		}
	assert_ok(history_store_read(bench->store, "s0", run, TIER_TICKS, bench->story.n_ticks + 1,
	                             0, &block, NULL));
	assert_ok(history_store_read(bench->store, "s1", run, TIER_TICKS, 0, 0, &block, NULL));
	assert_int_equal(store_bench_last_seq(bench, "s0", "0"), bench->story.n_ticks);
	assert_int_equal(store_bench_last_seq(bench, "s0", "1"), 0);
}

static void test_the_last_alert_of_each_firing_is_found(void **state)
{
	struct store_bench *bench = *state;
	const struct alert_run *run;
	struct stored_alert alert;

	store_bench_start(bench, calm, 10);
	run = history_store_alert_run_at(bench->store, 0);
	for (uint64_t firing = 1; firing <= 12; firing++) {
		int r = history_store_read_last_alert(bench->store, run->id, firing, &alert, NULL);

		assert_int_equal(r, firing % 4 == 1);
		if (r > 0)
			assert_int_equal(alert.number, MIN(firing + 3, 10));
	}
}

static void test_commits_are_small_and_get_packed(void **state)
{
	struct store_bench *bench = *state;
	struct story_found minutes;

	store_bench_start(bench, calm, calm.n_commits);
	/* Each commit of the story writes to two files, for its ticks and for its alert. */
	assert_in_range(bench->written_bytes / calm.n_commits, 1, 8 * KIB);
	assert_in_range(story_read(&bench->story, bench->store, 0, TIER_TICKS).n_blocks, 1,
	                2 + calm.n_commits % 128);

	/* It began 20 s into a minute. */
	minutes = story_read(&bench->story, bench->store, 0, TIER_MINUTES);
	assert_in_range(minutes.n_samples, 35, 40);
	assert_int_equal(minutes.last, minutes.n_samples * 60 - 20);
}

static void test_files_are_private_and_the_folder_is_locked(void **state)
{
	struct store_bench *bench = *state;
	mode_t mask = umask(0);
	struct history_store *second;
	char path[PATH_MAX];
	struct stat status;

	store_bench_start(bench, calm, 2);
	umask(mask);
	assert_ok(stat(bench->folder, &status));
	assert_int_equal(status.st_mode & 0777, 0700);
	for (int wal = 0; wal < 2; wal++) {
		store_bench_find(bench, "ticks-*", wal, path);
		assert_ok(stat(path, &status));
		assert_int_equal(status.st_mode & 0777, 0600);
	}
	assert_int_equal(history_store_open(bench->folder, MIB, NULL, NULL, &second, &bench->error),
	                 -EBUSY);
	assert_contains(bench->error.message, "in use by another counterd");
	assert_int_equal(history_store_open_file(bench->folder, NULL, NULL, &second, &bench->error),
	                 -EBUSY);
}

static void test_a_folder_that_is_removed_is_made_again(void **state)
{
	struct store_bench *bench = *state;
	struct story_found found;
	char copy[PATH_MAX];

	store_bench_start(bench, calm, 5);
	remove_folder(bench->folder);
	story_play(&bench->story, bench->store, 6, 7);
	/* What a kill would leave. */
	snprintf(copy, sizeof(copy), "%s/copy", bench->top);
	copy_folder(bench->folder, copy);
	assert_ok(store_bench_open_file(bench, copy));
	found = story_read(&bench->story, bench->store, 0, TIER_TICKS);
	assert_int_equal(found.first, 41);
	assert_int_equal(found.n_ticks, 16);
	assert_int_equal(history_store_find_set(bench->store, "s0")->keep_usec, 365 * USEC_PER_DAY);
}

static void test_storing_goes_on_when_a_file_or_its_log_is_removed(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];

	for (int wal = 0; wal < 2; wal++) {
		struct story_found before, after;

		store_bench_start(bench, calm, 5);
		store_bench_find(bench, "ticks-*", wal, path);
		assert_ok(unlink(path));
		story_play(&bench->story, bench->store, 6, 150);
		before = story_read(&bench->story, bench->store, 0, TIER_TICKS);
		assert_int_equal(
		        history_store_find_set(bench->store, "s0")->runs[0].tiers[0].n_samples,
		        before.n_ticks);
		store_bench_open(bench);
		after = story_read(&bench->story, bench->store, 0, TIER_TICKS);
		assert_true(after.whole && after.first == 41 && after.last == 1200);
		assert_int_equal(before.n_ticks, after.n_ticks);
	}
}

static uint64_t fatal_write;
static char remains[PATH_MAX];

/*
 * Copies the folder as a kill would leave it. The write gets to the last sector that it begins, as
 * it might in a power cut.
 */
static int die_in_write(struct store_bench *bench, int fd, const void *data, size_t size,
                        off_t offset)
{
	off_t end = (offset + (off_t)size - 1) / 512 * 512;

	if (bench->n_writes == fatal_write) {
		assert_true(end <= offset || pwrite(fd, data, (size_t)(end - offset), offset) > 0);
		copy_folder(bench->folder, remains);
	}
	return bench->n_writes >= fatal_write ? EIO : 0;
}

/* Returns the last commit that it had been told was done. */
static size_t play_until_killed(struct store_bench *bench, size_t first, uint64_t n_writes)
{
	size_t done = first - 1;

	store_bench_close(bench);
	snprintf(remains, sizeof(remains), "%s/remains", bench->top);
	fatal_write = bench->n_writes + n_writes;
	bench->before_write = die_in_write;
	store_bench_open(bench);
	while (done < bench->story.plan.n_commits && bench->n_writes <= fatal_write) {
		int r = story_commit(&bench->story, bench->store, done + 1, NULL);

		if (r == 0 && bench->n_writes <= fatal_write)
			r = story_maintain(&bench->story, bench->store, ++done, NULL);
		assert_true(r == 0 || bench->n_writes > fatal_write);
	}
	if (bench->n_writes <= fatal_write)
		copy_folder(bench->folder, remains);
	fatal_write = 0;
	store_bench_close(bench);
	bench->before_write = NULL;
	remove_folder(bench->folder);
	assert_ok(rename(remains, bench->folder));
	return done;
}

static void test_a_kill_in_any_write_loses_and_doubles_nothing(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = eventful;
	uint64_t seed = 5;
	size_t done = 0, n_kills = 0;

	bench->max_bytes = 2 * MIB;
	plan.n_sets = 2;
	plan.n_commits = 60;
	plan.upheaval = 10;
	store_bench_start(bench, plan, 0);
	for (; done < plan.n_commits; n_kills++) {
		done = play_until_killed(bench, done + 1, test_random(&seed) % 120);
		store_bench_open(bench);
		for (size_t set = 0; set < plan.n_sets; set++) {
			struct story_found found =
			        story_read(&bench->story, bench->store, set, TIER_TICKS);

			assert_true(found.whole && found.first <= 1);
			assert_true(found.last >= story_last_tick(&bench->story, done));
		}
		assert_true(n_kills < 1000);
	}
	assert_true(n_kills > 30);
	assert_all_summarised(bench);
}

static void test_a_kill_while_making_room_leaves_no_hole(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = eventful;
	struct story_found minutes, ticks;
	uint64_t seed = 6;

	bench->max_bytes = MIB;
	plan.n_sets = 1;
	plan.n_commits = 90;
	plan.n_rows = 47;
	plan.n_ticks = 20;
	plan.interval_usec = USEC_PER_SEC;
	store_bench_start(bench, plan, 0);
	for (size_t done = 0; done < plan.n_commits;) {
		done = play_until_killed(bench, done + 1, test_random(&seed) % 600);
		assert_true(store_bench_bytes(bench) <= MIB);
	}
	store_bench_open(bench);
	ticks = story_read(&bench->story, bench->store, 0, TIER_TICKS);
	minutes = story_read(&bench->story, bench->store, 0, TIER_MINUTES);
	assert_true(ticks.whole && ticks.first > 1 && ticks.last == bench->story.n_ticks);
	assert_true(minutes.whole && minutes.first == 1 && minutes.last >= ticks.first);
	assert_int_equal(history_store_find_set(bench->store, "s0")->tick_limit, LIMIT_STORE_MAX);
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void check_keep(struct store_bench *bench, struct story_plan plan)
{
	const struct story *story = &bench->story;
	uint64_t slack = plan.keep_usec * 3 / 16 + (plan.n_ticks + 2) * plan.interval_usec;

	store_bench_start(bench, plan, 0);
	for (size_t commit = 1; commit <= plan.n_commits; commit++) {
		uint64_t now = story->commits[commit].uptime_usec;
		struct story_found found;
		size_t before;

		story_play(story, bench->store, commit, commit);
		if (commit % 10 != 0)
			continue;
		store_bench_open(bench);
		found = story_read(story, bench->store, 0, TIER_TICKS);
		assert_true(found.whole && found.last == story_last_tick(story, commit));
		assert_true(now - story->ticks[0][found.first].uptime_usec <=
		            plan.keep_usec + slack);
		for (before = found.first - 1; before > 0 && !story->ticks[0][before].commit;)
			before--;
		assert_true(before == 0 ||
		            now - story->ticks[0][before].uptime_usec >= plan.keep_usec);
		assert_int_equal(history_store_find_set(bench->store, "s0")->tick_limit,
		                 before > 0 ? LIMIT_KEEP : LIMIT_START);
	}
	assert_int_equal(history_store_find_set(bench->store, "s0")->limit, LIMIT_KEEP);
	assert_true(story_read_alerts(story, bench->store).first > 1);
}

static void test_keep_runs_by_uptime_through_clock_steps_and_reboots(void **state)
{
	struct story_plan plan = eventful;

	plan.n_sets = 1;
	plan.upheaval = 8;
	plan.keep_usec = USEC_PER_HOUR;
	check_keep(*state, plan);
	plan.keep_usec = 5 * USEC_PER_SEC;
	plan.interval_usec = 100 * USEC_PER_MSEC;
	check_keep(*state, plan);
}

static void test_a_set_that_is_in_no_config_still_expires(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = calm;

	plan.n_commits = 20;
	plan.keep_usec = USEC_PER_DAY;
	store_bench_start(bench, plan, plan.n_commits);
	store_bench_open(bench);
	store_bench_wait(bench, 23 * USEC_PER_HOUR);
	story_assert_whole(&bench->story, bench->store, plan.n_commits);
	store_bench_wait(bench, USEC_PER_DAY);
	assert_null(history_store_set_at(bench->store, 0));
	assert_null(history_store_alert_run_at(bench->store, 0));
	assert_in_range(store_bench_bytes(bench), 1, 16 * KIB);
}

static void test_what_has_expired_is_not_stored_again(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = calm;

	plan.n_commits = 2;
	plan.keep_usec = USEC_PER_MINUTE;
	store_bench_start(bench, plan, plan.n_commits);
	store_bench_wait(bench, USEC_PER_HOUR);
	store_bench_open(bench);
	assert_ok(story_commit(&bench->story, bench->store, 2, NULL));
	assert_null(history_store_set_at(bench->store, 0));
	assert_null(history_store_alert_run_at(bench->store, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_bench_test(test_it_holds_every_tick_once_whatever_happens),
		store_bench_test(test_a_read_begins_at_the_block_that_has_the_tick_or_time),
		store_bench_test(test_the_last_alert_of_each_firing_is_found),
		store_bench_test(test_commits_are_small_and_get_packed),
		store_bench_test(test_files_are_private_and_the_folder_is_locked),
		store_bench_test(test_a_folder_that_is_removed_is_made_again),
		store_bench_test(test_storing_goes_on_when_a_file_or_its_log_is_removed),
		store_bench_test(test_a_kill_in_any_write_loses_and_doubles_nothing),
		store_bench_test(test_a_kill_while_making_room_leaves_no_hole),
		store_bench_test(test_keep_runs_by_uptime_through_clock_steps_and_reboots),
		store_bench_test(test_a_set_that_is_in_no_config_still_expires),
		store_bench_test(test_what_has_expired_is_not_stored_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
