/* Parts and buckets on their way from a tally through a readout, and through saved state. */
#include <inttypes.h>

#include "engine/readout.h"
#include "state/breakdowns.h"
#include "state/records.h"
#include "support/test.h"

/* One column, in a row that is shown and one that is omitted. */
struct bench {
	struct measure measure;
	struct event_spec event;
	struct column column;
	struct sched_group sched_group;
	struct plan plan;
	struct rows rows;
	struct interval interval;
	struct readout readout;
};

static int setup(void **state)
{
	static struct bench bench;
	struct row *row;

	bench = (struct bench){
		.event = { .measure = &bench.measure },
		.column = { .event = &bench.event },
		.plan = { .columns = &bench.column,
		          .n_columns = 1,
		          .sched_groups = &bench.sched_group },
		.rows = { .n_columns = 1, .max_shown = 1, .max_keys = 3 },
		.interval = { .was_enabled = true, .was_unpaused = true },
	};
	for (size_t i = 0; i < 2; i++) {
		assert_ok(rows_hold(&bench.rows, i ? "omitted" : "shown", 0, &row));
		rows_activate(&bench.rows, row);
	}
	*state = &bench;
	return 0;
}

static int teardown(void **state)
{
	struct bench *bench = *state;

	rows_clear(&bench->rows);
	readout_clear(&bench->readout);
	return 0;
}

static struct tally *shown(const struct bench *bench)
{
	return bench->rows.list->tallies;
}

static void add(struct bench *bench, const char *name, uint64_t amount)
{
	for (struct row *row = bench->rows.list; row; row = row->next)
		tally_add_part(row->tallies, name, amount, bench->rows.max_keys);
}

static enum reason no_absence(UNUSED const struct backend *backend, UNUSED size_t column)
{
	return REASON_NONE;
}

static struct value read_out(struct bench *bench, bool commit)
{
	static const struct backend_ops ops = { .absence = no_absence };

	rows_touch_all(&bench->rows);
	assert_ok(readout_reserve(&bench->readout, &bench->rows));
	assert_ok(rows_copy_tallies(&bench->rows, &bench->readout.scratch));
	assert_ok(readout_fill(&bench->readout, &bench->interval, &bench->plan, &bench->rows,
	                       &(struct backend){ &ops }, commit));
	if (!commit)
		rows_restore_tallies(&bench->rows, &bench->readout.scratch);
	return bench->readout.rows[0]->values[0];
}

#define tick(bench) read_out(bench, true)
#define peek(bench) read_out(bench, false)

/* Each as delta/total: the value, its parts and its buckets. */
static const char *picture(struct value value)
{
	const struct breakdown *breakdown = value.breakdown;
	static char text[512];
	FILE *out = fmemopen(text, sizeof(text), "w");

	fprintf(out, "%" PRIu64 "/%" PRIu64, value.delta, value.total);
	for (size_t i = 0; breakdown && i < breakdown->n_parts; i++)
		fprintf(out, " %s=%" PRIu64 "/%" PRIu64, breakdown->parts[i].name,
		        breakdown->parts[i].delta, breakdown->parts[i].total);
	if (breakdown)
		fprintf(out, "%s%s", breakdown->sampled ? " sampled" : "",
		        breakdown->estimated ? " estimated" : "");
	for (size_t i = 0; breakdown && i < breakdown->n_buckets; i++)
		fprintf(out, " <=%" PRIu64 ":%" PRIu64 "/%" PRIu64, breakdown->buckets[i].bound,
		        breakdown->buckets[i].delta, breakdown->buckets[i].total);
	fclose(out);
	return text;
}

static struct snapshot next_section(struct snapshot *in, enum state_section tag)
{
	assert_int_equal(snapshot_get(in), tag);
	return snapshot_get_section(in);
}

static void restart(struct bench *bench, size_t max_keys)
{
	struct engine_state saved = { .counters = { &(struct column_state){ 0 }, 1 } };
	AUTO_CLEAR(buffer) bytes = { 0 };
	AUTO_CLEAR(arena) arena = { 0 };
	struct snapshot in, section;

	rows_save(&bench->rows, true, &(struct journal){ &bytes });
	in = (struct snapshot){ bytes.data, bytes.size };
	section = next_section(&in, SECTION_ROWS);
	decode_rows(&section, &arena, true, &saved);
	section = next_section(&in, SECTION_BREAKDOWNS);
	decode_breakdowns(&section, &arena, &saved);
	assert_ok(decode_result(&section, &arena));
	rows_clear(&bench->rows);
	bench->rows.max_keys = max_keys;
	assert_ok(rows_restore(&bench->rows, &saved, (const int[]){ 0 }));
}

static void a_tick_ends_the_deltas_and_a_peek_does_not(void **state)
{
	struct bench *bench = *state;

	assert_null(tick(bench).breakdown);
	add(bench, "b", 5);
	add(bench, "a", 2);
	tally_add_bucket(shown(bench), 8, 2);
	assert_string_equal(picture(peek(bench)), "7/7 a=2/2 b=5/5 <=8:2/2");
	assert_string_equal(picture(tick(bench)), "7/7 a=2/2 b=5/5 <=8:2/2");
	assert_string_equal(picture(peek(bench)), "0/7 a=0/2 b=0/5 <=8:0/2");
	add(bench, "b", 1);
	tally_add_bucket(shown(bench), 1, 1);
	assert_string_equal(picture(tick(bench)), "1/8 a=0/2 b=1/6 <=1:1/1 <=8:0/2");
	assert_string_equal(picture(tick(bench)), "0/8 a=0/2 b=0/6 <=1:0/1 <=8:0/2");
}

static void names_past_the_limit_go_to_other(void **state)
{
	struct bench *bench = *state;

	add(bench, PART_OTHER, 100);
	for (const char *name = "zyxwvz"; *name; name++)
		add(bench, (char[]){ *name, 0 }, 1);
	assert_string_equal(picture(tick(bench)), "106/106 other=102/102 x=1/1 y=1/1 z=2/2");
}

static void a_reason_hides_the_deltas_from_a_peek_only(void **state)
{
	struct bench *bench = *state;

	add(bench, "a", 2);
	bench->interval.failed = true;
	assert_null(peek(bench).breakdown);
	bench->interval.failed = false;
	tick(bench);

	add(bench, "b", 3);
	bench->interval.failed = true;
	assert_string_equal(picture(peek(bench)), "0/5 a=0/2 b=0/3");
	bench->interval.failed = false;
	bench->interval.unmatched = true;
	assert_string_equal(picture(peek(bench)), "0/2 a=0/2");
	bench->interval.unmatched = false;
	assert_string_equal(picture(tick(bench)), "3/5 a=0/2 b=3/3");
}

static void a_restarted_interval_leaves_no_names_behind(void **state)
{
	struct bench *bench = *state;

	add(bench, "a", 2);
	tick(bench);
	tally_restart(shown(bench));
	add(bench, "a", 1);
	add(bench, "b", 1);
	tally_add_bucket(shown(bench), 8, 2);
	tally_restart(shown(bench));
	assert_string_equal(picture(tick(bench)), "0/2 a=0/2");
}

static void parts_start_again_when_the_total_wraps(void **state)
{
	struct bench *bench = *state;
	struct value value;

	add(bench, "a", TOTAL_MASK - 10);
	add(bench, "c", 9);
	tick(bench);
	add(bench, "a", 4);
	add(bench, "b", 4);
	assert_string_equal(picture(peek(bench)), "8/6 a=4/4 b=4/2 c=0/0");
	value = tick(bench);
	assert_string_equal(picture(value), "8/6 a=4/4 b=4/2 c=0/0");
	assert_true(value.estimated && !value.incomplete);

	add(bench, "a", UINT64_MAX);
	value = tick(bench);
	assert_true(value.delta == TOTAL_MASK && value.incomplete);
}

static void saved_state_has_only_the_deltas_that_no_tick_has_shown(void **state)
{
	struct bench *bench = *state;
	struct value value;

	add(bench, "a", 300);
	tally_add_bucket(shown(bench), UINT64_C(1) << 63, 1);
	restart(bench, 3);
	value = tick(bench);
	assert_string_equal(picture(value), "300/300 a=300/300 <=9223372036854775808:1/1");
	restart(bench, 3);
	assert_string_equal(picture(tick(bench)), "0/300 a=0/300 <=9223372036854775808:0/1");
}

static void a_sampled_share_marks_one_interval_and_all_later_totals(void **state)
{
	struct bench *bench = *state;

	add(bench, "a", 2);
	tally_mark_parts_sampled(shown(bench));
	assert_string_equal(picture(peek(bench)), "2/2 a=2/2 sampled estimated");
	restart(bench, 3);
	assert_string_equal(picture(tick(bench)), "2/2 a=2/2 sampled estimated");
	add(bench, "a", 1);
	assert_string_equal(picture(tick(bench)), "1/3 a=1/3 estimated");
	add(bench, "a", 1);
	tally_mark_parts_sampled(shown(bench));
	tick(bench);
	restart(bench, 3);
	assert_string_equal(picture(tick(bench)), "0/4 a=0/4 estimated");
}

static void a_lower_limit_folds_the_smallest_parts(void **state)
{
	struct bench *bench = *state;

	add(bench, "a", 1);
	add(bench, "b", 30);
	add(bench, "c", 20);
	tick(bench);
	add(bench, "a", 2);
	restart(bench, 2);
	assert_string_equal(picture(peek(bench)), "2/53 b=0/30 c=0/20 other=2/3");
	add(bench, "d", 100);
	restart(bench, 1);
	assert_string_equal(picture(tick(bench)), "102/153 b=0/30 other=102/123");
}

static void assert_adds_up(struct value value, size_t max_keys)
{
	const struct breakdown *breakdown = value.breakdown;
	unsigned __int128 delta = 0, total = 0;

	for (size_t i = 0; breakdown && i < breakdown->n_parts; i++) {
		delta += breakdown->parts[i].delta;
		total += breakdown->parts[i].total;
	}
	assert_true(delta == value.delta);
	assert_true(total == (value.has_total ? value.total : 0));
	assert_true(!breakdown ||
	            breakdown->n_parts <= max_keys + !!breakdown_find_part(breakdown, PART_OTHER));
}

static void parts_add_up_whatever_happens(void **state)
{
	struct bench *bench = *state;
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		uint64_t dice = test_random(&seed) % 16, amount = test_random(&seed);
		struct value value;

		bench->interval.failed = test_random(&seed) % 8 == 0;
		bench->interval.unmatched = test_random(&seed) % 8 == 0;
		bench->column.fresh = test_random(&seed) % 8 == 0;
		if (dice < 8) {
			add(bench, (char[]){ (char)('a' + dice), 0 },
			    step % 5 ? amount % 100 : amount << 32);
		} else if (dice < 14) {
			value = read_out(bench, dice % 2);
			assert_adds_up(value, bench->rows.max_keys);
			/* The other row has been through no peek. */
			assert_int_equal(shown(bench)->total,
			                 bench->rows.list->next->tallies->total);
		} else {
			restart(bench, 1 + amount % 6);
		}
	}
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
	const struct CMUnitTest tests[] = {
		TEST(a_tick_ends_the_deltas_and_a_peek_does_not),
		TEST(names_past_the_limit_go_to_other),
		TEST(a_reason_hides_the_deltas_from_a_peek_only),
		TEST(a_restarted_interval_leaves_no_names_behind),
		TEST(parts_start_again_when_the_total_wraps),
		TEST(saved_state_has_only_the_deltas_that_no_tick_has_shown),
		TEST(a_sampled_share_marks_one_interval_and_all_later_totals),
		TEST(a_lower_limit_folds_the_smallest_parts),
		TEST(parts_add_up_whatever_happens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
