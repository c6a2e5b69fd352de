/* Saved files and copies of a folder, which are not trusted. */
#include "support/test.h"

#include <sys/stat.h>

#include "history/file.h"
#include "history/store/database.h"
#include "support/store_bench.h"

static const struct story_plan plan = { .seed = 3,
	                                .n_commits = 12,
	                                .n_ticks = 4,
	                                .interval_usec = USEC_PER_SEC,
	                                .n_rows = 2,
	                                .n_sets = 2,
	                                .upheaval = 3 };

/* Each commit is a run of its own. The folder holds the file alone, under a name like a URI. */
static void save(struct store_bench *bench, char path[static PATH_MAX])
{
	AUTO(history_file) file = NULL;
	struct stored_alert alert;
	const struct alert_run *run;
	uint64_t id = 0;

	store_bench_start(bench, plan, plan.n_commits);
	snprintf(path, PATH_MAX, "%s/saved", bench->top);
	assert_ok(history_file_create(path, &file, NULL));
	assert_ok(
	        history_file_add_set(file, "s0", USEC_PER_DAY, LIMIT_STORE_MAX, LIMIT_KEEP, NULL));
	for (size_t set = 0; set < plan.n_sets; set++)
		for (size_t commit = 1; commit <= plan.n_commits; commit++) {
			const struct buffer *block = &bench->story.commits[commit].blocks[set];

			assert_ok(
			        history_file_add_block(file, ++id, block->data, block->size, NULL));
		}
	for (size_t i = 0; (run = history_store_alert_run_at(bench->store, i)); i++)
		for (alert.number = 0;
		     history_store_read_alert(bench->store, run->id, alert.number + 1, 0, &alert,
		                              NULL) > 0;)
			assert_ok(history_file_add_alert(file, &alert, NULL));
	assert_ok(history_file_finish(file, NULL));

	store_bench_wipe(bench);
	assert_ok(mkdir(bench->folder, 0700));
	{
		AUTO_CLEAR(buffer) data = read_whole(path);

		snprintf(path, PATH_MAX, "%s/file:a b?mode=rwc#%%41", bench->folder);
		write_whole(path, data.data, data.size);
	}
}

static void assert_refused(struct store_bench *bench, const char *path, const char *message)
{
	assert_true(store_bench_open_file(bench, path) < 0);
	assert_contains(bench->error.message, message);
}

static void test_a_saved_file_opens_whole_and_is_never_written(void **state)
{
	struct store_bench *bench = *state;
	const struct stored_set *set;
	struct stored_alert alert;
	char path[PATH_MAX];
	uint64_t digest;

	save(bench, path);
	digest = digest_of_folder(bench->folder);
	assert_ok(store_bench_open_file(bench, path));
	story_assert_whole(&bench->story, bench->store, plan.n_commits);
	set = history_store_find_set(bench->store, "s0");
	assert_int_equal(set->keep_usec, USEC_PER_DAY);
	assert_int_equal(set->tick_limit, LIMIT_STORE_MAX);
	assert_int_equal(set->limit, LIMIT_KEEP);
	assert_int_equal(history_store_read_last_alert(
	                         bench->store, history_store_alert_run_at(bench->store, 0)->id, 1,
	                         &alert, NULL),
	                 1);
	assert_int_equal(history_store_commit(bench->store, NULL), -EROFS);
	store_bench_close(bench);
	assert_int_equal(digest_of_folder(bench->folder), digest);
}

static void test_a_copy_of_a_running_folder_opens_whole_and_is_never_written(void **state)
{
	struct store_bench *bench = *state;
	char copy[PATH_MAX];
	uint64_t digest;

	store_bench_start(bench, plan, plan.n_commits);
	snprintf(copy, sizeof(copy), "%s/copy", bench->top);
	copy_folder(bench->folder, copy);
	digest = digest_of_folder(copy);
	assert_ok(store_bench_open_file(bench, copy));
	story_assert_whole(&bench->story, bench->store, plan.n_commits);
	store_bench_close(bench);
	assert_int_equal(digest_of_folder(copy), digest);
	assert_string_equal(buffer_string(&bench->notices), "");
}

static void test_what_is_no_saved_file_gets_a_clear_error(void **state)
{
	static const char text[] = "time,row,cs\n1,a.service,100\n";
	struct store_bench *bench = *state;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/file", bench->top);
	assert_refused(bench, path, "No such file or directory");
	assert_refused(bench, bench->top, "is a folder with no history");
	assert_ok(mkfifo(path, 0600));
	assert_refused(bench, path, "is not a file of counterd's history");
	assert_ok(unlink(path));
	write_whole(path, text, sizeof(text));
	assert_refused(bench, path, "is not a file of counterd's history");
	write_whole(path, text, 0);
	assert_refused(bench, path, "is not a file of counterd's history");
	run_sql(path, "CREATE TABLE records(a)");
	assert_refused(bench, path, "is not a file of counterd's history");
}

static void test_a_path_too_long_for_sqlite_is_not_taken_for_damage(void **state)
{
	struct store_bench *bench = *state;
	AUTO(history_file) file = NULL;
	char path[PATH_MAX], deep[PATH_MAX], *end = stpcpy(deep, bench->top);

	save(bench, path);
	for (int i = 0; i < 3; i++) {
		end += sprintf(end, "/%0200d", i);
		assert_ok(mkdir(deep, 0700));
	}
	sprintf(end, "/saved");
	assert_ok(rename(path, deep));
	assert_refused(bench, deep, "File name too long");
	assert_ok(truncate(deep, 0));
	assert_int_equal(history_file_create(deep, &file, NULL), -ENAMETOOLONG);
}

static void test_a_file_that_was_edited_is_refused(void **state)
{
	static const char *const edits[][2] = {
		{ "PRAGMA user_version = 2", "is from a newer version" },
		{ "UPDATE records SET until = until + 1 WHERE run = 3", "is damaged" },
		{ "UPDATE records SET data = zeroblob(length(data)) WHERE run = 3", "is damaged" },
		{ "UPDATE records SET firing = 2 WHERE firing = 1", "is damaged" },
		{ "CREATE TRIGGER t AFTER INSERT ON records BEGIN SELECT 1; END", "is damaged" },
		{ "DROP TABLE records; CREATE VIEW records AS WITH RECURSIVE r(key) AS "
		  "(SELECT 1 UNION ALL SELECT key + 1 FROM r) SELECT * FROM r",
		  "is damaged" },
	};
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) sound = { 0 };
	char path[PATH_MAX];

	save(bench, path);
	sound = read_whole(path);
	snprintf(path, sizeof(path), "%s/edited", bench->top);
	for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
		write_whole(path, sound.data, sound.size);
		run_sql(path, edits[i][0]);
		assert_refused(bench, path, edits[i][1]);
	}
}

static void test_a_file_with_any_damage_is_refused_or_whole(void **state)
{
	struct store_bench *bench = *state;
	AUTO_CLEAR(buffer) data = { 0 };
	size_t n_refused = 0;
	char path[PATH_MAX];
	uint64_t seed = 1;

	save(bench, path);
	data = read_whole(path);
	for (size_t size = 100; size < data.size; size += 700) {
		write_whole(path, data.data, size);
		assert_refused(bench, path, "is damaged or cut short");
	}
	for (size_t round = 0; round < 400; round++) {
		size_t at = round < 100 ? round : test_random(&seed) % data.size;
		char old = TAKE(data.data[at], (char)test_random(&seed));

		write_whole(path, data.data, data.size);
		data.data[at] = old;
		if (store_bench_open_file(bench, path) < 0) {
			assert_contains(bench->error.message, path);
			n_refused++;
		} else {
			story_assert_whole(&bench->story, bench->store, plan.n_commits);
		}
	}
	assert_true(n_refused > 200);
}

static void test_a_block_that_is_not_what_its_record_says_is_passed_over(void **state)
{
	struct store_bench *bench = *state;
	AUTO(block_reader) reader = NULL;
	AUTO(database) database = NULL;
	struct story_plan calm = plan;
	uint64_t key = LANE_START(FIRST_LANE);
	char path[PATH_MAX];

	calm.upheaval = 0;
	bench->story = story_get(calm);
	snprintf(path, sizeof(path), "%s/mixed", bench->top);
	write_whole(path, "", 0);
	assert_ok(block_reader_new(&reader));
	assert_ok(database_create(path, &database));
	/* The second is another set's, with all checksums right. */
	for (size_t commit = 1; commit <= 3; commit++) {
		const struct buffer *block = &bench->story.commits[commit].blocks[commit == 2];
		const struct block_head *head;
		struct record record;

		assert_ok(block_reader_open(reader, block->data, block->size, &head));
		key += head->range.n_samples;
		record = (struct record){
			key, 1, TIER_TICKS, head->clock, head->range, block->size
		};
		assert_ok(database_put(database, &record, block->data));
	}
	assert_ok(database_finish(database, false));

	assert_ok(store_bench_open_file(bench, path));
	assert_int_equal(story_read(&bench->story, bench->store, 0, TIER_TICKS).n_blocks, 2);
	assert_contains(buffer_string(&bench->notices), "is damaged");
}

static void test_a_writer_refuses_bad_blocks_and_files_that_exist(void **state)
{
	struct store_bench *bench = *state;
	AUTO(history_file) file = NULL;
	const struct buffer *block;
	char path[PATH_MAX];

	save(bench, path);
	assert_int_equal(history_file_create(path, &file, NULL), -EEXIST);
	assert_ok(truncate(path, 0));
	assert_ok(history_file_create(path, &file, NULL));
	block = &bench->story.commits[1].blocks[0];
	assert_int_equal(history_file_add_block(file, 1, block->data, block->size - 1, NULL),
	                 -EBADMSG);
	assert_ok(history_file_add_block(file, 1, block->data, block->size, NULL));
	assert_int_equal(history_file_add_block(file, 1, block->data, block->size, NULL), -EBADMSG);
	history_file_free(TAKE_PTR(file));
	assert_refused(bench, path, "is not a file of counterd's history");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_bench_test(test_a_saved_file_opens_whole_and_is_never_written),
		store_bench_test(test_a_copy_of_a_running_folder_opens_whole_and_is_never_written),
		store_bench_test(test_what_is_no_saved_file_gets_a_clear_error),
		store_bench_test(test_a_path_too_long_for_sqlite_is_not_taken_for_damage),
		store_bench_test(test_a_file_that_was_edited_is_refused),
		store_bench_test(test_a_file_with_any_damage_is_refused_or_whole),
		store_bench_test(test_a_block_that_is_not_what_its_record_says_is_passed_over),
		store_bench_test(test_a_writer_refuses_bad_blocks_and_files_that_exist),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
