#include <errno.h>

#include "engine/rows/rows.h"
#include "state/records.h"
#include "support/test.h"

#define NO_ROWS(max) ((struct rows){ .n_columns = 2, .max_shown = (max) })

static const int same_columns[] = { 0, 1 };

static struct row *hold(struct rows *rows, const char *key, uint64_t id)
{
	struct row *row = NULL;

	assert_ok(rows_hold(rows, key, id, &row));
	return row;
}

static struct row *add(struct rows *rows, const char *key, uint64_t id)
{
	struct row *row = hold(rows, key, id);

	rows_activate(rows, row);
	return row;
}

/* The keys in order: "?a" is pending, "(a)" omitted, "[a]" reported, and "a!" gone. */
static const char *picture(const struct rows *rows)
{
	static const char *const before[] = { "?", "(", "", "[" }, *after[] = { "", ")", "", "]" };
	static char text[512];
	size_t size = 0;

	text[0] = '\0';
	for (const struct row *row = rows->list; row; row = row->next)
		size += snprintf(text + size, sizeof(text) - size, "%s%s%s%s%s", size ? " " : "",
		                 before[row->visibility], row->key, row->gone ? "!" : "",
		                 after[row->visibility]);
	return text;
}

static void tick(struct rows *rows)
{
	rows_admit(rows);
	for (struct row *row = rows->list; row; row = row->next) {
		for (size_t i = 0; i < rows->n_columns; i++)
			tally_close(&row->tallies[i], REASON_NONE);
		if (row->gone)
			rows_set_reported(rows, row);
	}
	rows->n_omitted_gone = 0;
}

static void next_interval(struct rows *rows)
{
	tick(rows);
	rows_sweep(rows);
	rows_admit(rows);
}

static void copy_rows(struct rows *from, struct rows *to, const int *columns)
{
	struct column_state saved_columns[2] = { 0 };
	struct engine_state saved = { .n_omitted_gone = from->n_omitted_gone,
		                      .counters = { saved_columns, 2 } };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(arena) arena = { 0 };
	struct snapshot in;

	rows_save(from, false, &(struct journal){ &bytes });
	in = (struct snapshot){ bytes.data, bytes.size };
	assert_int_equal(snapshot_get(&in), SECTION_ROWS);
	in = snapshot_get_section(&in);
	decode_rows(&in, &arena, true, &saved);
	assert_ok(decode_result(&in, &arena));
	assert_int_equal(in.size, 0);
	to->last_serial = from->last_serial;
	assert_ok(rows_restore(to, &saved, columns));
}

static void the_oldest_omitted_row_is_let_in_first(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(2);
	struct row *a = add(&rows, "a", 0), *b = add(&rows, "b", 0);

	hold(&rows, "p", 0);
	add(&rows, "c", 0);
	add(&rows, "d", 0);
	assert_string_equal(picture(&rows), "a b ?p (c) (d)");

	/* A gone row keeps its room until a tick has shown it. */
	rows_release(&rows, a);
	rows_admit(&rows);
	assert_string_equal(picture(&rows), "a! b ?p (c) (d)");
	tick(&rows);
	assert_string_equal(picture(&rows), "[a!] b ?p (c) (d)");
	rows_sweep(&rows);
	add(&rows, "e", 0);
	rows_admit(&rows);
	assert_string_equal(picture(&rows), "b ?p c (d) (e)");

	rows_release(&rows, b);
	next_interval(&rows);
	assert_string_equal(picture(&rows), "?p c d (e)");
}

static void a_row_that_is_let_in_has_its_whole_total(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(1);
	struct row *a = add(&rows, "a", 0), *b = add(&rows, "b", 0);
	struct value value;

	tally_add_exact(&b->tallies[1], 30);
	rows_release(&rows, a);
	next_interval(&rows);
	tally_add_exact(&b->tallies[1], 4);
	value = tally_close(&b->tallies[1], REASON_NONE);
	assert_string_equal(picture(&rows), "b");
	assert_int_equal(value.delta, 4);
	assert_int_equal(value.total, 34);
	assert_false(value.estimated);
}

static void rows_with_one_key_are_shown_in_turn(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(9);
	struct row *first = add(&rows, "a", 1), *second = add(&rows, "a", 2);
	struct row *third = add(&rows, "a", 3);

	rows_admit(&rows);
	assert_string_equal(picture(&rows), "a (a) (a)");
	assert_ptr_equal(rows_find(&rows, "a", 0), first);
	assert_ptr_equal(rows_find(&rows, "a", 3), third);
	assert_null(rows_find(&rows, "a", 4));

	rows_release(&rows, second);
	rows_admit(&rows);
	assert_string_equal(picture(&rows), "a a! (a)");
	assert_null(rows_find(&rows, "a", 2));
	rows_release(&rows, first);
	rows_admit(&rows);
	assert_string_equal(picture(&rows), "a! a! a");
	assert_ptr_equal(rows_find(&rows, "a", 0), third);
	assert_int_equal(third->serial, 3);
}

static void two_tasks_with_one_pid_and_id_have_two_rows(UNUSED void **state)
{
	struct rows rows = NO_ROWS(5);
	struct row *restored = hold(&rows, "7", 100), *first, *second, *renamed;

	assert_ok(rows_hold_task(&rows, "7", 100, 1001, &first));
	assert_ok(rows_hold_task(&rows, "7", 100, 1002, &second));
	assert_ok(rows_hold_task(&rows, "7", 100, 1002, &renamed));
	assert_ptr_equal(first, restored);
	assert_ptr_not_equal(second, first);
	assert_ptr_equal(renamed, second);
	rows_clear(&rows);
}

static void a_row_goes_with_its_last_holder(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(1);
	struct row *row = add(&rows, "a", 0);

	assert_ptr_equal(hold(&rows, "a", 7), row);
	assert_int_equal(row->id, 7);
	rows_release(&rows, row);
	assert_string_equal(picture(&rows), "a");
	rows_release(&rows, row);
	assert_string_equal(picture(&rows), "a!");

	/* No sample shows these two, and only the second was being counted. */
	rows_release(&rows, hold(&rows, "pending", 0));
	assert_int_equal(rows.n_omitted_gone, 0);
	rows_release(&rows, add(&rows, "omitted", 0));
	assert_int_equal(rows.n_omitted_gone, 1);

	assert_int_equal(add(&rows, "a", 7)->serial, 4);
	assert_string_equal(picture(&rows), "a! (a)");
}

/* A bit for each tally, from the first row's first. */
static unsigned marks(const struct rows *rows)
{
	unsigned bits = 0, at = 0;

	for (const struct row *row = rows->list; row; row = row->next)
		for (size_t i = 0; i < rows->n_columns; i++)
			bits |= (unsigned)row->tallies[i].incomplete << at++;
	return bits;
}

static void marks_last_one_interval(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(1);
	struct row *shown = add(&rows, "a", 0), *omitted = add(&rows, "b", 0);

	rows_mark(&rows, shown, 1);
	assert_int_equal(marks(&rows), 0x2);
	tick(&rows);
	assert_int_equal(marks(&rows), 0);
	assert_false(shown->tallies[0].estimated);
	assert_true(shown->tallies[1].estimated);

	rows_mark(&rows, omitted, ALL_COLUMNS);
	assert_int_equal(marks(&rows), 0xc);
	tick(&rows);
	rows_mark(&rows, NULL, 0);
	assert_int_equal(marks(&rows), 0x5);
	rows_mark(&rows, NULL, ALL_COLUMNS);
	assert_int_equal(marks(&rows), 0xf);
}

static void texts_are_made_valid(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(1);
	struct row *row = add(&rows, "a\xff", 0);

	assert_string_equal(row->key, "a\\xff");
	assert_ptr_equal(hold(&rows, "a\xff", 0), row);
	rows_set_name(&rows, row, "old");
	rows_set_name(&rows, row, "caf\xc3");
	assert_string_equal(row->name, "caf\\xc3");
	rows_set_label(&rows, row, LABEL_CGROUP, "caf\xc3\xa9/\x80");
	assert_string_equal(row->labels[LABEL_CGROUP], "caf\xc3\xa9/\\x80");
	assert_null(row->labels[LABEL_PID]);
	rows_set_label(&rows, row, LABEL_CGROUP, NULL);
	assert_null(row->labels[LABEL_CGROUP]);
}

static void a_row_is_restored_into_other_columns(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(1);
	AUTO_CLEAR(rows) copy = NO_ROWS(1);
	struct row *row = add(&rows, "a", 7);

	rows_set_name(&rows, row, "name");
	rows_set_label(&rows, row, LABEL_PID, "12");
	row->absence = REASON_DENIED;
	tally_add_exact(&row->tallies[0], 100);
	tally_add_exact(&row->tallies[1], 9);
	tick(&rows);
	tally_add_exact(&row->tallies[0], 5);
	rows_mark(&rows, row, 0);

	copy_rows(&rows, &copy, (const int[]){ 1, -1 });
	row = rows_find(&copy, "a", 7);
	assert_string_equal(row->name, "name");
	assert_string_equal(row->labels[LABEL_PID], "12");
	assert_null(row->labels[LABEL_CGROUP]);
	assert_int_equal(row->id, 7);
	assert_int_equal(row->serial, 1);
	assert_int_equal(row->holders, 0);
	assert_int_equal(row->absence, REASON_DENIED);
	assert_true(row->cut_short);
	assert_false(row->tallies[0].has_total);
	assert_int_equal(row->tallies[1].total, 100);
	assert_int_equal(row->tallies[1].raw, 5);
	assert_int_equal(marks(&copy), 0x2);
}

static void a_restart_shows_a_gone_row_just_once(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(9);
	AUTO_CLEAR(rows) before = NO_ROWS(9);
	AUTO_CLEAR(rows) after = NO_ROWS(9);

	rows_release(&rows, add(&rows, "a", 0));
	copy_rows(&rows, &before, same_columns);
	assert_string_equal(picture(&before), "a!");
	tick(&rows);
	copy_rows(&rows, &after, same_columns);
	assert_string_equal(picture(&after), "");
	assert_int_equal(after.n_omitted_gone, 0);
}

static void restored_rows_meet_a_lower_limit_and_end_unless_held(UNUSED void **state)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(4);
	AUTO_CLEAR(rows) copy = NO_ROWS(2);

	add(&rows, "a", 0);
	add(&rows, "b", 0);
	add(&rows, "c", 0);
	rows_release(&rows, add(&rows, "d", 0));
	copy_rows(&rows, &copy, same_columns);
	assert_string_equal(picture(&copy), "a b (c)");
	assert_int_equal(copy.n_omitted_gone, 1);

	hold(&copy, "a", 0);
	rows_release_unheld(&copy);
	assert_string_equal(picture(&copy), "a b!");
	assert_int_equal(marks(&copy), 0xc);
	assert_int_equal(copy.n_omitted_gone, 2);
}

static void nonsense_in_saved_rows_is_refused(UNUSED void **state)
{
	struct row_state twice[] = { { .key = "a", .id = 1 }, { .key = "a", .id = 1 } };
	struct row_state unknown = { .key = "b", .absence = REASON_COUNT };
	struct engine_state saved = { .rows = twice, .n_rows = 2 };
	AUTO_CLEAR(rows) rows = NO_ROWS(9);

	assert_int_equal(rows_restore(&rows, &saved, NULL), -EBADMSG);
	saved = (struct engine_state){ .rows = &unknown, .n_rows = 1 };
	assert_int_equal(rows_restore(&rows, &saved, NULL), -EBADMSG);
}

/* Something that counts into a row. Several have the same key. */
struct model {
	char key[2];
	bool active, shown;
	/* 0 while it has no row. */
	uint64_t id;
	uint64_t serial, count;
};

#define MODELS 12

static void assert_rows_are_consistent(const struct rows *rows)
{
	size_t n_with[ROW_REPORTED + 1] = { 0 }, count = 0;
	uint64_t serial = 0;

	for (const struct row *row = rows->list; row; row = row->next, count++) {
		n_with[row->visibility]++;
		assert_true(row->serial > TAKE(serial, row->serial));
		if (row->gone)
			assert_int_equal(row->visibility, ROW_SHOWN);
		else if (row->visibility == ROW_SHOWN)
			assert_ptr_equal(rows_find(rows, row->key, 0), row);
	}
	assert_int_equal(count, rows->count);
	assert_memory_equal(n_with, rows->n_with, sizeof(n_with));
	assert_true(n_with[ROW_SHOWN] <= rows->max_shown);
}

static void assert_rows_match(const struct rows *rows, struct model *models)
{
	for (struct model *model = models; model < models + MODELS; model++) {
		const struct row *row = model->id ? rows_find(rows, model->key, model->id) : NULL;

		assert_int_equal(row ? row->id : 0, model->id);
		if (!row)
			continue;
		assert_int_equal(row->serial, model->serial);
		assert_int_equal(row->tallies[1].total + row->tallies[1].raw, model->count);
		assert_int_equal(row->visibility != ROW_PENDING, model->active);
		/* No row loses its place to another. */
		assert_true(row->visibility == ROW_SHOWN || !model->shown);
		model->shown = row->visibility == ROW_SHOWN;
	}
}

static void assert_no_room_is_unused(const struct rows *rows)
{
	for (const struct row *row = rows->list; row; row = row->next)
		if (row->visibility == ROW_OMITTED && rows_find(rows, row->key, 0) == row)
			assert_int_equal(rows->n_with[ROW_SHOWN], rows->max_shown);
}

static void restart(struct rows *rows, const struct model *models)
{
	struct rows copy = { .n_columns = 2, .max_shown = rows->max_shown };
	AUTO_FREE char *before = strdup(picture(rows));

	copy_rows(rows, &copy, same_columns);
	rows_clear(rows);
	*rows = copy;
	for (size_t i = 0; i < MODELS; i++)
		if (models[i].id)
			hold(rows, models[i].key, models[i].id);
	rows_release_unheld(rows);
	assert_string_equal(picture(rows), before);
}

/* How many rows the next sample would tell of as gone, by name or in a number. */
static size_t count_gone(const struct rows *rows)
{
	size_t count = rows->n_omitted_gone;

	for (const struct row *row = rows->list; row; row = row->next)
		count += row->gone;
	return count;
}

static void run_random_changes(uint64_t seed)
{
	AUTO_CLEAR(rows) rows = NO_ROWS(seed);
	struct model models[MODELS] = { 0 };
	uint64_t n_made = 0, n_ended = 0;

	for (int step = 0; step < 2000; step++) {
		struct model *model = &models[test_random(&seed) % MODELS];
		uint64_t dice = test_random(&seed) % 10;

		if (!model->id) {
			n_made++;
			*model = (struct model){ .key = { (char)('a' + dice % 6) },
				                 .id = 100 + n_made,
				                 .serial = n_made };
			hold(&rows, model->key, model->id);
		} else if (dice < 5) {
			struct row *row = rows_find(&rows, model->key, model->id);

			rows_activate(&rows, row);
			tally_add_exact(&row->tallies[1], step);
			model->active = true;
			model->count += step;
		} else if (dice < 8) {
			rows_release(&rows, rows_find(&rows, model->key, TAKE(model->id, 0)));
			n_ended += model->active;
		} else if (dice == 8) {
			next_interval(&rows);
			assert_no_room_is_unused(&rows);
			n_ended = 0;
		} else {
			restart(&rows, models);
		}
		assert_rows_are_consistent(&rows);
		assert_rows_match(&rows, models);
		assert_int_equal(count_gone(&rows), n_ended);
	}
}

static void no_count_and_no_end_is_lost_under_random_changes(UNUSED void **state)
{
	for (uint64_t seed = 1; seed <= 8; seed++)
		run_random_changes(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_oldest_omitted_row_is_let_in_first),
		cmocka_unit_test(a_row_that_is_let_in_has_its_whole_total),
		cmocka_unit_test(rows_with_one_key_are_shown_in_turn),
		cmocka_unit_test(two_tasks_with_one_pid_and_id_have_two_rows),
		cmocka_unit_test(a_row_goes_with_its_last_holder),
		cmocka_unit_test(marks_last_one_interval),
		cmocka_unit_test(texts_are_made_valid),
		cmocka_unit_test(a_row_is_restored_into_other_columns),
		cmocka_unit_test(a_restart_shows_a_gone_row_just_once),
		cmocka_unit_test(restored_rows_meet_a_lower_limit_and_end_unless_held),
		cmocka_unit_test(nonsense_in_saved_rows_is_refused),
		cmocka_unit_test(no_count_and_no_end_is_lost_under_random_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
