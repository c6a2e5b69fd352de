/* A store at its max, and on a disk that is full, read-only or failing. */
#include "support/test.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "support/samples.h"
#include "support/store_bench.h"

/* Each commit takes about 12K. */
static const struct story_plan heavy = { .seed = 1,
	                                 .n_commits = 150,
	                                 .n_ticks = 20,
	                                 .interval_usec = USEC_PER_SEC,
	                                 .n_rows = 47,
	                                 .n_sets = 1 };

/* So many of them are too much for 1 MiB. */
#define OVERFLOWING_COMMITS 90

static struct story_found read_tier(struct store_bench *bench, enum tier tier)
{
	struct story_found found = story_read(&bench->story, bench->store, 0, tier);

	assert_true(found.whole);
	return found;
}

static void assert_limits(struct store_bench *bench, enum history_limit of_ticks,
                          enum history_limit of_all)
{
	for (int i = 0; i < 2; i++) {
		assert_int_equal(history_store_find_set(bench->store, "s0")->tick_limit, of_ticks);
		assert_int_equal(history_store_find_set(bench->store, "s0")->limit, of_all);
		store_bench_open(bench);
	}
}

static void test_ticks_go_first_and_the_max_always_holds(void **state)
{
	struct store_bench *bench = *state;
	size_t n_fds = count_fds();
	struct story_plan plan = heavy;
	struct story_found ticks, minutes;

	plan.n_sets = 2;
	plan.n_commits = 70;
	plan.upheaval = 20;
	bench->max_bytes = MIB;
	bench->measuring = true;
	store_bench_start(bench, plan, plan.n_commits);
	ticks = read_tier(bench, TIER_TICKS);
	minutes = read_tier(bench, TIER_MINUTES);
	assert_true(ticks.first > 1 && ticks.last == bench->story.n_ticks);
	assert_true(minutes.first == 1 && minutes.last >= ticks.first);
	assert_int_equal(story_read_alerts(&bench->story, bench->store).n_samples, plan.n_commits);
	assert_in_range(history_store_bytes(bench->store), store_bench_bytes(bench) - 4 * KIB,
	                store_bench_bytes(bench) + 4 * KIB);
	assert_limits(bench, LIMIT_STORE_MAX, LIMIT_START);
	assert_in_range(bench->peak_bytes, MIB * 3 / 4, MIB);
	assert_in_range(bench->peak_fds - n_fds, 1, HISTORY_STORE_MAX_FDS);
}

static void test_then_minutes_go_and_then_hours_but_never_the_newest_ticks(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = heavy;
	bool lost[TIER_COUNT] = { 0 };

	plan.interval_usec = 20 * USEC_PER_MINUTE;
	plan.n_ticks = 9;
	plan.n_commits = 120;
	bench->max_bytes = MIB;
	bench->measuring = true;
	store_bench_start(bench, plan, 0);
	for (size_t commit = 1; commit <= plan.n_commits; commit++) {
		const struct sample_range *tiers;

		story_play(&bench->story, bench->store, commit, commit);
		tiers = history_store_find_set(bench->store, "s0")->runs[0].tiers;
		for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
			lost[tier] = tiers[tier].first_seq > 1;
			assert_true(tier == 0 || !lost[tier] || lost[tier - 1]);
		}
		assert_int_equal(tiers[TIER_TICKS].last_seq, commit * plan.n_ticks);
		assert_true(!lost[TIER_TICKS] || tiers[TIER_TICKS].n_samples >= 10 * plan.n_ticks);
	}
	assert_true(lost[TIER_HOURS]);
	assert_true(read_tier(bench, TIER_HOURS).last >= read_tier(bench, TIER_TICKS).first);
	assert_limits(bench, LIMIT_STORE_MAX, LIMIT_STORE_MAX);
	assert_in_range(bench->peak_bytes, MIB * 3 / 4, MIB);
}

static void test_ticks_are_summarised_before_they_go_even_without_maintenance(void **state)
{
	struct store_bench *bench = *state;
	struct story_found minutes;

	bench->max_bytes = MIB;
	store_bench_start(bench, heavy, 0);
	for (size_t commit = 1; commit <= OVERFLOWING_COMMITS; commit++)
		assert_ok(story_commit(&bench->story, bench->store, commit, NULL));
	minutes = read_tier(bench, TIER_MINUTES);
	assert_int_equal(minutes.first, 1);
	assert_in_range(read_tier(bench, TIER_TICKS).first, 2, minutes.last + 1);
}

static void test_a_backlog_larger_than_the_max_is_taken_in(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = heavy;

	plan.n_commits = 2;
	plan.n_ticks = 1000;
	plan.n_rows = 90;
	bench->max_bytes = MIB;
	bench->measuring = true;
	store_bench_start(bench, plan, plan.n_commits);
	assert_int_equal(read_tier(bench, TIER_TICKS).last, 2000);
	assert_int_equal(read_tier(bench, TIER_MINUTES).first, 1);
	assert_in_range(bench->peak_bytes, MIB * 3 / 4, MIB);
}

static void test_a_lower_max_keeps_the_newest_of_a_large_file(void **state)
{
	struct store_bench *bench = *state;
	struct story_found ticks;

	store_bench_start(bench, heavy, heavy.n_commits - 1);
	assert_true(store_bench_bytes(bench) > 2 * MIB);
	history_store_set_max(bench->store, bench->max_bytes = 3 * MIB / 2);
	assert_in_range(store_bench_bytes(bench), 1, bench->max_bytes);
	story_play(&bench->story, bench->store, heavy.n_commits, heavy.n_commits);
	ticks = read_tier(bench, TIER_TICKS);
	assert_true(ticks.first > 1 && ticks.n_ticks > 500 && ticks.last == bench->story.n_ticks);
	assert_int_equal(read_tier(bench, TIER_MINUTES).first, 1);
	assert_limits(bench, LIMIT_STORE_MAX, LIMIT_START);
}

static void test_a_far_lower_max_does_not_rewrite_the_files_that_go(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = heavy;

	plan.n_commits = 20;
	plan.n_ticks = 300;
	bench->max_bytes = 16 * MIB;
	store_bench_start(bench, plan, plan.n_commits);
	assert_true(store_bench_bytes(bench) > 3 * MIB);
	bench->written_bytes = 0;
	history_store_set_max(bench->store, bench->max_bytes = MIB);
	assert_in_range(store_bench_bytes(bench), MIB / 2, MIB);
	assert_in_range(bench->written_bytes, 0, MIB);
	assert_int_equal(read_tier(bench, TIER_TICKS).last, bench->story.n_ticks);
	assert_int_equal(read_tier(bench, TIER_MINUTES).first, 1);
}

static void test_a_tick_too_large_for_the_max_holds_up_no_other(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(test_samples) samples = { 0 };
	uint64_t seed = 1;

	bench->max_bytes = MIB;
	store_bench_open(bench);
	test_samples_start(&samples, "events = cs, page-faults, task-clock, cpu-migrations");
	test_samples_tick(&samples, USEC_PER_SEC);
	assert_ok(history_store_add(bench->store, test_samples_done(&samples), NULL));
	test_samples_tick(&samples, USEC_PER_SEC);
	for (size_t r = 0; r < 4000; r++) {
		char key[128] = "";

		for (size_t i = 0; i < sizeof(key) - 1; i++)
			key[i] = (char)('a' + test_random(&seed) % 26);
		test_samples_add_row(&samples, r, key);
		for (size_t i = 0; i < 4; i++)
			test_samples_count(&samples, r, i, test_random(&seed) >> 8);
	}
	assert_int_equal(
	        history_store_add(bench->store, test_samples_done(&samples), &bench->error),
	        -EMSGSIZE);
	assert_contains(bench->error.message, "raise store-max");
	assert_ok(history_store_commit(bench->store, NULL));
	assert_int_equal(store_bench_last_seq(bench, "test", "epoch"), 1);
}

static void make_ballast(const char *folder, off_t bytes, char path[static PATH_MAX])
{
	AUTO_CLOSE int fd = -1;

	snprintf(path, PATH_MAX, "%s/ballast", folder);
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_ok(posix_fallocate(fd, 0, bytes));
}

static void test_other_files_count_and_are_never_removed(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];

	bench->max_bytes = 2 * MIB;
	store_bench_start(bench, heavy, 10);
	make_ballast(bench->folder, 2 * MIB, path);
	assert_int_equal(story_commit(&bench->story, bench->store, 11, &bench->error), -EDQUOT);
	assert_contains(bench->error.message, "files that counterd may not remove");
	story_assert_whole(&bench->story, bench->store, 10);

	assert_ok(truncate(path, MIB));
	bench->measuring = true;
	story_play(&bench->story, bench->store, 11, OVERFLOWING_COMMITS);
	assert_in_range(bench->peak_bytes, MIB, 2 * MIB);
	assert_ok(access(path, F_OK));
}

static void mount_disk(struct store_bench *bench, const char *options)
{
	if (unshare(CLONE_NEWNS) < 0)
		skip_because("mounting a small disk takes CAP_SYS_ADMIN");
	assert_ok(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	assert_ok(mount("disk", bench->top, "tmpfs", 0, options));
}

static void unmount_disk(struct store_bench *bench)
{
	store_bench_close(bench);
	assert_ok(umount(bench->top));
}

static void test_a_full_disk_fails_cleanly_and_storing_resumes(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];
	size_t commit = 1;
	int r;

	mount_disk(bench, "size=4m");
	store_bench_start(bench, heavy, 0);
	make_ballast(bench->top, 4 * MIB, path);
	/* It is full again and again, at the first file and at ever other points. */
	for (off_t room = 0; room < (off_t)(200 * KIB); room += 4 * KIB) {
		assert_ok(truncate(path, (off_t)(4 * MIB) - room));
		while ((r = story_commit(&bench->story, bench->store, commit, &bench->error)) == 0)
			commit++;
		assert_int_equal(r, -ENOSPC);
		assert_contains(bench->error.message, "No space left on device");
		if (room % (20 * KIB) == 0)
			store_bench_open(bench);
		assert_true(read_tier(bench, TIER_TICKS).n_ticks >= (commit - 1) * heavy.n_ticks);
	}
	assert_ok(unlink(path));
	story_play(&bench->story, bench->store, commit, 30);
	store_bench_open(bench);
	story_assert_whole(&bench->story, bench->store, 30);
	assert_string_equal(buffer_string(&bench->notices), "");
	unmount_disk(bench);
}

static void test_a_lower_max_makes_room_on_a_full_disk(void **state)
{
	struct store_bench *bench = *state;
	char path[PATH_MAX];
	struct statvfs disk;

	mount_disk(bench, "size=8m");
	bench->max_bytes = 32 * MIB;
	store_bench_start(bench, heavy, heavy.n_commits - 1);
	store_bench_open(bench);
	assert_ok(statvfs(bench->top, &disk));
	make_ballast(bench->top, (off_t)(disk.f_bavail * disk.f_frsize), path);
	assert_int_equal(story_commit(&bench->story, bench->store, heavy.n_commits, NULL), -ENOSPC);

	history_store_set_max(bench->store, bench->max_bytes = 3 * MIB / 2);
	assert_in_range(store_bench_bytes(bench), 1, bench->max_bytes);
	story_play(&bench->story, bench->store, heavy.n_commits, heavy.n_commits);
	assert_int_equal(read_tier(bench, TIER_TICKS).last, bench->story.n_ticks);
	assert_int_equal(read_tier(bench, TIER_MINUTES).first, 1);
	unmount_disk(bench);
}

static void test_a_read_only_disk_is_read_and_storing_resumes(void **state)
{
	struct store_bench *bench = *state;
	char killed[PATH_MAX];

	mount_disk(bench, "");
	store_bench_start(bench, heavy, 5);
	/* With its logs, as after a kill. */
	snprintf(killed, sizeof(killed), "%s/killed", bench->top);
	copy_folder(bench->folder, killed);
	store_bench_wipe(bench);
	assert_ok(rename(killed, bench->folder));

	assert_ok(mount(NULL, bench->top, NULL, MS_REMOUNT | MS_RDONLY, NULL));
	store_bench_open(bench);
	assert_int_equal(story_commit(&bench->story, bench->store, 6, &bench->error), -EROFS);
	assert_contains(bench->error.message, "Read-only file system");
	story_assert_whole(&bench->story, bench->store, 5);

	assert_ok(mount(NULL, bench->top, NULL, MS_REMOUNT, NULL));
	story_play(&bench->story, bench->store, 6, 10);
	story_assert_whole(&bench->story, bench->store, 10);
	assert_string_equal(buffer_string(&bench->notices), "");
	unmount_disk(bench);
}

static int write_error;

static int fail_always(UNUSED struct store_bench *bench, UNUSED int fd, UNUSED const void *data,
                       UNUSED size_t size, UNUSED off_t offset)
{
	return write_error;
}

/* The daemon tells a quota and a disk that has turned read-only by these. */
static void test_a_write_fails_with_the_error_of_the_disk(void **state)
{
	static const int codes[] = { EDQUOT, EROFS, EIO, EFBIG, ENOSPC };
	struct store_bench *bench = *state;

	store_bench_start(bench, heavy, 0);
	for (size_t commit = 1; commit <= 2; commit++) {
		bench->before_write = fail_always;
		for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
			write_error = codes[i];
			assert_int_equal(
			        story_commit(&bench->story, bench->store, commit, &bench->error),
			        -codes[i]);
			assert_contains(bench->error.message, strerror(codes[i]));
		}
		bench->before_write = NULL;
		story_play(&bench->story, bench->store, commit, commit);
	}
	story_assert_whole(&bench->story, bench->store, 2);
	assert_string_equal(buffer_string(&bench->notices), "");
}

/* What has been written to the log of the ticks since its last sync, and what no sync has saved. */
static struct {
	int fd;
	bool fails;
	off_t start, end, lost_start, lost_end;
} ticks_log = { -1 };

static int note_log_write(UNUSED struct store_bench *bench, int fd, UNUSED const void *data,
                          size_t size, off_t offset)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || fnmatch("*/ticks-*-wal", path, 0) != 0)
		return 0;
	ticks_log.fd = fd;
	ticks_log.start = ticks_log.end > 0 ? MIN(ticks_log.start, offset) : offset;
	ticks_log.end = MAX(ticks_log.end, offset + (off_t)size);
	if (offset <= ticks_log.lost_start)
		ticks_log.lost_start = MAX(ticks_log.lost_start, offset + (off_t)size);
	return 0;
}

/* SQLite calls it too. After a failure, Linux shows the pages as written, and never writes them. */
int fdatasync(int fildes)
{
	off_t end = fildes == ticks_log.fd ? TAKE(ticks_log.end, 0) : 0;

	if (end == 0 || !TAKE(ticks_log.fails, false))
		return (int)syscall(SYS_fdatasync, fildes);
	ticks_log.lost_start = ticks_log.start;
	ticks_log.lost_end = end;
	errno = EIO;
	return -1;
}

static void test_commits_after_a_failed_sync_outlast_a_power_cut(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) log = { 0 };
	char copy[PATH_MAX], path[PATH_MAX];

	store_bench_start(bench, heavy, 2);
	bench->before_write = note_log_write;
	ticks_log.fails = true;
	assert_int_equal(story_commit(&bench->story, bench->store, 3, NULL), -EIO);
	story_play(&bench->story, bench->store, 3, 5);
	bench->before_write = NULL;

	snprintf(copy, sizeof(copy), "%s/copy", bench->top);
	copy_folder(bench->folder, copy);
	store_bench_wipe(bench);
	assert_ok(rename(copy, bench->folder));
	store_bench_find(bench, "ticks-*-wal", false, path);
	log = read_whole(path);
	for (off_t i = ticks_log.lost_start; i < MIN(ticks_log.lost_end, (off_t)log.size); i++)
		log.data[i] = 0;
	write_whole(path, log.data, log.size);
	store_bench_open(bench);
	story_assert_whole(&bench->story, bench->store, 5);
}

static int fail_now_and_then(struct store_bench *bench, UNUSED int fd, UNUSED const void *data,
                             UNUSED size_t size, UNUSED off_t offset)
{
	uint64_t seed = bench->n_writes;

	return test_random(&seed) % 100 > 0 ? 0 : bench->n_writes % 2 ? EIO : ENOSPC;
}

static void test_any_write_may_fail(void **state)
{
	struct store_bench *bench = *state;
	struct story_plan plan = heavy;
	size_t n_failures = 0;

	plan.n_commits = 75;
	plan.n_rows = 5;
	plan.n_sets = 2;
	plan.upheaval = 10;
	bench->max_bytes = 3 * MIB;
	store_bench_start(bench, plan, 0);
	bench->before_write = fail_now_and_then;
	for (size_t commit = 1; commit <= plan.n_commits; commit++) {
		int r;

		while ((r = story_commit(&bench->story, bench->store, commit, NULL)
		                    ?: story_maintain(&bench->story, bench->store, commit, NULL)) <
		       0) {
			assert_true(r == -EIO || r == -ENOSPC);
			assert_true(++n_failures < 1000);
		}
	}
	assert_true(n_failures > 20);
	store_bench_open(bench);
	story_assert_whole(&bench->story, bench->store, plan.n_commits);
	assert_string_equal(buffer_string(&bench->notices), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_bench_test(test_ticks_go_first_and_the_max_always_holds),
		store_bench_test(test_then_minutes_go_and_then_hours_but_never_the_newest_ticks),
		store_bench_test(test_ticks_are_summarised_before_they_go_even_without_maintenance),
		store_bench_test(test_a_backlog_larger_than_the_max_is_taken_in),
		store_bench_test(test_a_lower_max_keeps_the_newest_of_a_large_file),
		store_bench_test(test_a_far_lower_max_does_not_rewrite_the_files_that_go),
		store_bench_test(test_a_tick_too_large_for_the_max_holds_up_no_other),
		store_bench_test(test_other_files_count_and_are_never_removed),
		store_bench_test(test_a_full_disk_fails_cleanly_and_storing_resumes),
		store_bench_test(test_a_lower_max_makes_room_on_a_full_disk),
		store_bench_test(test_a_read_only_disk_is_read_and_storing_resumes),
		store_bench_test(test_a_write_fails_with_the_error_of_the_disk),
		store_bench_test(test_commits_after_a_failed_sync_outlast_a_power_cut),
		store_bench_test(test_any_write_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
