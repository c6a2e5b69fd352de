/* changedOnly from end to end: the diff, its JSON, and the client that makes samples whole again.
 */
#include "support/test.h"

#include <errno.h>

#include "base/clock.h"
#include "client/reply.h"
#include "set/merge.h"
#include "set/sample_json.h"
#include "support/samples.h"

DEFINE_AUTO(counterd_reply, counterd_reply_free)

#define MAX_ROWS 40
#define KEYS                                                                                       \
	BREAKDOWN_EVENTS "metric.rate = (cs + 1) / seconds\nmetric.ratio = wait / cs\n"            \
	                 "metric.slow = p99(time)\n"
enum {
	WAIT,
	CAUSE,
	CS,
	TIME,
	N_EVENTS,
	N_METRICS = 3
};

/* A set whose rows are mostly idle. The last row of `samples` is its remainder. */
struct quiet_set {
	struct test_samples samples;
	uint64_t seed;
	/* Most ticks have the same length, and so the same metrics in their idle rows. */
	bool is_punctual;
	/* Of all rows but the odd ones. */
	uint8_t cs_reason;
	/* By serial, the last tick in which the row was not idle. */
	uint64_t stirred[4096];

	struct sample tick;
	struct sample_changes changes;
	size_t indexes[MAX_ROWS + 1];
	struct value idle_values[N_EVENTS];
	double idle_metrics[N_METRICS];
};

static bool one_in(struct quiet_set *set, unsigned n)
{
	return test_random(&set->seed) % n == 0;
}

static void begin_generation(struct quiet_set *set)
{
	test_samples_add_row(&set->samples, 0, REMAINDER_KEY)->serial = REMAINDER_SERIAL;
}

static void stir_row(struct quiet_set *set, size_t index)
{
	static const char *const words[] = { "a", "b", "", "a longer \"é\"", NULL };
	const char *word = words[test_random(&set->seed) % ARRAY_SIZE(words)];
	struct sample_row *row = &set->samples.sample.rows[index];
	struct value *value = &row->values[TIME];

	switch (test_random(&set->seed) % 13) {
	case 0:
		row->name = word;
		break;
	case 1:
		row->labels[test_random(&set->seed) % LABEL_COUNT] = word;
		break;
	case 2:
		row->id++;
		break;
	case 3:
		row->gone = row->serial != REMAINDER_SERIAL;
		break;
	case 4:
		value->incomplete = value->estimated = true;
		break;
	case 5:
		value->coverage = (float)(1 + test_random(&set->seed) % 999) / 1000;
		break;
	case 6:
		value->total += 7;
		break;
	case 7:
		value->estimated = true;
		break;
	case 8:
		value->reason = (uint8_t)(1 + test_random(&set->seed) % (REASON_COUNT - 1));
		value->has_total = one_in(set, 2);
		break;
	case 9:
		test_samples_count_bucket(&set->samples, index, TIME, 0, 1);
		break;
	case 10:
		test_samples_count_part(&set->samples, index, CAUSE, word ?: "self", 5);
		break;
	default:
		test_samples_count(&set->samples, index, TIME, test_random(&set->seed) % 3);
	}
}

static void list_changes(struct quiet_set *set)
{
	struct sample idle = set->tick;

	set->changes = (struct sample_changes){
		.indexes = set->indexes,
		.idle = { .values = set->idle_values, .metrics = set->idle_metrics },
	};
	for (size_t i = 0; i < sample_n_entries(&set->tick); i++)
		if (i == set->tick.n_rows ||
		    set->stirred[set->tick.rows[i].serial] + 1 >= set->tick.seq)
			set->indexes[set->changes.count++] = i;
	for (size_t i = 0; i < N_EVENTS; i++)
		set->idle_values[i] =
		        (struct value){ .coverage = 1, .reason = i == CS ? set->cs_reason : 0 };
	idle.rows = &set->changes.idle;
	idle.n_rows = 1;
	idle.has_remainder = false;
	sample_compute_metrics(&idle);
	set->tick.changed = &set->changes;
}

static const struct sample *next_tick(struct quiet_set *set)
{
	struct sample *all = &set->samples.sample;
	bool knows_changes = !one_in(set, 10);

	if (one_in(set, 150)) {
		test_samples_reload(&set->samples, KEYS);
		begin_generation(set);
		knows_changes = false;
	}
	test_samples_tick(&set->samples, USEC_PER_SEC + one_in(set, set->is_punctual ? 20 : 2));
	if (one_in(set, 30))
		set->cs_reason = one_in(set, 2) ? 0 : test_random(&set->seed) % REASON_COUNT;
	/* As past max-rows. */
	if (all->n_rows > 1 && one_in(set, 20)) {
		test_samples_remove_row(&set->samples, test_random(&set->seed) % (all->n_rows - 1));
		knows_changes = false;
	}
	while (all->n_rows < MAX_ROWS && one_in(set, all->n_rows < 20 ? 2 : 8)) {
		size_t index =
		        one_in(set, 5) ? test_random(&set->seed) % all->n_rows : all->n_rows - 1;

		/* All have one key, which must not matter. */
		set->stirred[test_samples_add_row(&set->samples, index, "key")->serial] = all->seq;
	}
	for (size_t i = 0; i < all->n_rows; i++) {
		struct sample_row *row = &all->rows[i];
		bool is_odd = row->serial % 11 == 0, stirs = one_in(set, 10);

		row->values[CS].reason = is_odd ? REASON_OFFLINE : set->cs_reason;
		if (stirs)
			stir_row(set, i);
		if ((stirs || is_odd) && row->serial != REMAINDER_SERIAL)
			set->stirred[row->serial] = all->seq;
	}
	all->omitted_rows = one_in(set, 10);
	set->tick = *test_samples_done(&set->samples);
	set->tick.n_rows--;
	set->tick.has_remainder = true;
	if (knows_changes)
		list_changes(set);
	return &set->tick;
}

/* Both ends of one call. */
struct wire {
	struct sample_encoder encoder;
	struct sample_differ differ;
	struct client_rebuild rebuild;
	size_t n_rows, n_left_out, n_whole;
};

static void wire_clear(struct wire *wire)
{
	sample_encoder_clear(&wire->encoder);
	sample_differ_clear(&wire->differ);
	client_rebuild_clear(&wire->rebuild);
}

static struct counterd_reply *transmit(struct wire *wire, const struct sample *sample,
                                       const struct sample_diff *diff,
                                       struct client_rebuild *rebuild)
{
	AUTO_CLEAR(buffer) text = { 0 };
	struct counterd_reply *reply;

	buffer_add_string(&text, "{\"parameters\":{\"sample\":");
	assert_true(diff ? sample_encode_diff(&wire->encoder, sample, diff, SIZE_MAX, &text)
	                 : sample_encode(&wire->encoder, sample, SIZE_MAX, &text));
	buffer_add_string(&text, "}}");
	assert_ok(client_reply_parse(text.data, text.size, rebuild, &reply));
	return reply;
}

/* What arrives of `sample` is `expected`, down to the order of its members. */
static void assert_rebuilt(struct wire *wire, const struct sample *sample,
                           const struct sample *expected)
{
	const struct sample_diff *diff = sample_differ_next(&wire->differ, sample);
	AUTO(counterd_reply) rebuilt = transmit(wire, sample, diff, &wire->rebuild);
	AUTO(counterd_reply) whole = transmit(wire, expected, NULL, NULL);
	AUTO_FREE char *ours = json_dumps(client_reply_parameters(rebuilt), 0);
	AUTO_FREE char *theirs = json_dumps(client_reply_parameters(whole), 0);

	assert_string_equal(ours, theirs);
	wire->n_whole += !diff;
	wire->n_rows += sample->n_rows;
	for (size_t i = 0; i < sample->n_rows; i++)
		wire->n_left_out += !counterd_row_changed(
		        counterd_sample_row(counterd_reply_sample(rebuilt), i));
}

/* Of the two merges, the second is never told which rows changed. */
static void check_stream(uint64_t seed, uint64_t span, int (*new_merge)(struct merge **))
{
	struct quiet_set set = { .seed = seed };
	AUTO(merge) merge = NULL;
	AUTO(merge) plain = NULL;
	AUTO_CLEAR(wire) wire = { 0 };

	test_samples_start(&set.samples, KEYS);
	begin_generation(&set);
	assert_ok(new_merge(&merge) ?: new_merge(&plain));
	for (int i = 0; i < 400; i++) {
		const struct sample *tick = next_tick(&set);
		struct sample unlisted = *tick;

		unlisted.changed = NULL;
		if (one_in(&set, 100))
			continue;
		if (span == 1) {
			assert_rebuilt(&wire, tick, tick);
			continue;
		}
		if (merge_count(merge) == span || !merge_accepts(merge, tick))
			assert_rebuilt(&wire, merge_take(merge), merge_take(plain));
		assert_ok(merge_add(merge, tick) ?: merge_add(plain, &unlisted));
	}
	assert_in_range(wire.n_whole, 1, 20);
	assert_true(wire.n_left_out > wire.n_rows / (2 * span));
	test_samples_clear(&set.samples);
}

static void test_ticks_are_rebuilt_exactly(UNUSED void **state)
{
	for (uint64_t seed = 1; seed <= 2; seed++)
		check_stream(seed, 1, merge_new);
}

static void test_merged_samples_are_rebuilt_exactly(UNUSED void **state)
{
	for (uint64_t span = 2; span <= 6; span++)
		check_stream(10 + span, span, merge_new);
}

static void test_summaries_are_rebuilt_exactly(UNUSED void **state)
{
	for (uint64_t span = 2; span <= 4; span++)
		check_stream(20 + span, span, merge_new_summary);
}

static void test_rows_copied_from_the_last_tick_are_as_if_written(UNUSED void **state)
{
	struct quiet_set set = { .seed = 40, .is_punctual = true };
	AUTO_CLEAR(sample_encoder) copying = { 0 }, writing = { 0 };
	size_t n_usable = 0;

	test_samples_start(&set.samples, KEYS);
	begin_generation(&set);
	for (int i = 0; i < 1000; i++) {
		AUTO_CLEAR(buffer) ours = { 0 }, theirs = { 0 };
		struct sample tick = *next_tick(&set);
		size_t max_bytes = one_in(&set, 20) ? 4000 : SIZE_MAX;

		if (one_in(&set, 20))
			continue;
		sample_encode(&copying, &tick, max_bytes, &ours);
		n_usable += tick.changed && copying.cache.is_usable;
		tick.changed = NULL;
		sample_encode(&writing, &tick, max_bytes, &theirs);
		assert_string_equal(buffer_string(&ours), buffer_string(&theirs));
	}
	assert_true(n_usable > 400);
	test_samples_clear(&set.samples);
}

static void test_samples_in_which_anything_happens_are_rebuilt_exactly(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(wire) wire = { 0 };
	uint64_t seed = 30;

	test_samples_start(&samples, KEYS);
	for (int i = 0; i < 300; i++) {
		const struct sample *tick = test_samples_random(&samples, &seed, 8);

		assert_rebuilt(&wire, tick, tick);
	}
	assert_true(wire.n_left_out > 0);
}

static void start_with_rows(struct test_samples *samples, size_t count)
{
	test_samples_start(samples, "events = cs\nmetric.ticks = 1 / seconds\n");
	for (size_t i = 0; i < count; i++)
		test_samples_add_row(samples, i, (char[]){ (char)('a' + i), 0 });
	test_samples_tick(samples, USEC_PER_SEC);
}

static void assert_changes(struct wire *wire, struct test_samples *samples, const char *expected)
{
	const struct sample *tick = test_samples_done(samples);
	const struct sample_diff *diff = sample_differ_next(&wire->differ, tick);
	AUTO_CLEAR(buffer) text = { 0 };

	assert_non_null(diff);
	assert_true(sample_encode_diff(&wire->encoder, tick, diff, SIZE_MAX, &text));
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = (char)(text.data[i] == '"' ? '\'' : text.data[i]);
	assert_string_equal(strstr(buffer_string(&text), "'changedOnly'"), expected);
}

static void test_a_row_is_left_out_from_its_first_idle_tick(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(wire) wire = { 0 };

	start_with_rows(&samples, 3);
	test_samples_count(&samples, 0, 0, 5);
	samples.sample.rows[1].gone = true;
	assert_null(sample_differ_next(&wire.differ, test_samples_done(&samples)));

	test_samples_tick(&samples, USEC_PER_SEC / 2);
	test_samples_add_row(&samples, 2, "b");
	assert_changes(&wire, &samples,
	               "'changedOnly':true,'removed':[1],"
	               "'idle':{'values':{'cs':{'delta':0}},'metrics':{'ticks':2}},"
	               "'rows':[{'index':2,'new':true,'key':'b',"
	               "'values':{'cs':{'delta':0,'total':0}},'metrics':{'ticks':2}}]}");

	test_samples_tick(&samples, USEC_PER_SEC / 4);
	assert_changes(&wire, &samples,
	               "'changedOnly':true,"
	               "'idle':{'values':{'cs':{'delta':0}},'metrics':{'ticks':4}},'rows':[]}");
}

static void test_changes_that_do_not_fit_are_not_cut(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(wire) wire = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };
	const struct sample_diff *diff;

	start_with_rows(&samples, 20);
	sample_differ_next(&wire.differ, test_samples_done(&samples));
	test_samples_tick(&samples, USEC_PER_SEC);
	for (size_t i = 0; i < 20; i++)
		test_samples_count(&samples, i, 0, 1);
	diff = sample_differ_next(&wire.differ, test_samples_done(&samples));
	assert_false(sample_encode_diff(&wire.encoder, &samples.sample, diff, 1000, &text));
	assert_int_equal(text.size, 0);
	assert_false(sample_encode(&wire.encoder, &samples.sample, 1000, &text));
	assert_contains(buffer_string(&text), "omittedRows");
}

/* The rows that are not listed have nothing behind them, so reading one would crash. */
static void
test_known_rows_that_are_not_listed_are_not_read_and_nothing_allocates(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(wire) wire = { 0 };
	AUTO_CLEAR(buffer) text = { 0 };
	AUTO(merge) merge = NULL;
	struct sample_row rows[20] = { 0 };
	struct sample_changes changes = {
		.indexes = (size_t[]){ 7 },
		.count = 1,
		.idle = { .values = &(struct value){ .coverage = 1 }, .metrics = &(double){ 1 } },
	};
	const struct sample *sum;
	size_t allocations = 0;

	start_with_rows(&samples, ARRAY_SIZE(rows));
	assert_ok(merge_new(&merge) ?: merge_add(merge, test_samples_done(&samples)));
	sample_differ_next(&wire.differ, &samples.sample);
	for (int i = 0; i < 5; i++) {
		const struct sample_diff *diff;
		struct sample tick;

		test_samples_tick(&samples, USEC_PER_SEC);
		test_samples_count(&samples, 7, 0, 3);
		tick = *test_samples_done(&samples);
		rows[7] = tick.rows[7];
		tick.rows = rows;
		tick.changed = &changes;
		allocations = test_count_allocations();
		diff = sample_differ_next(&wire.differ, &tick);
		assert_int_equal(diff->n_rows, 1);
		buffer_reset(&text);
		assert_true(sample_encode_diff(&wire.encoder, &tick, diff, SIZE_MAX, &text));
		assert_ok(merge_add(merge, &tick));
	}
	assert_int_equal(test_count_allocations(), allocations);
	sum = merge_take(merge);
	assert_int_equal(sum->n_rows, ARRAY_SIZE(rows));
	assert_int_equal(sum->rows[7].values[0].delta, 15);
}

static int parse_with(struct client_rebuild *rebuild, const char *members)
{
	AUTO_CLEAR(buffer) text = { 0 };
	AUTO(counterd_reply) reply = NULL;

	buffer_printf(&text,
	              "{'parameters':{'sample':{'set':'s','epoch':'e','generation':1,'seq':1,"
	              "'timeUsec':1,'durationUsec':1,%s}}}",
	              members);
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = (char)(text.data[i] == '\'' ? '"' : text.data[i]);
	return client_reply_parse(text.data, text.size, rebuild, &reply);
}

#define CHANGES "'changedOnly':true,'idle':{'values':{}},"
#define ROW(members) "{" members "'key':'k','values':{}}"

static void test_the_client_refuses_changes_that_do_not_fit_the_sample_before(UNUSED void **state)
{
	static const char *const wrong[] = {
		"'changedOnly':true,'rows':[]",
		"'changedOnly':true,'idle':{'values':{'e':1}},'rows':[]",
		CHANGES "'rows':null",
		CHANGES "'rows':[1]",
		CHANGES "'rows':[" ROW("") "]",
		CHANGES "'rows':[" ROW("'index':-1,") "]",
		CHANGES "'rows':[" ROW("'index':2,") "]",
		CHANGES "'rows':[" ROW("'index':3,'new':true,") "]",
		CHANGES "'rows':[" ROW("'index':1,") "," ROW("'index':0,") "]",
		CHANGES "'removed':[2],'rows':[]",
		CHANGES "'removed':[1,0],'rows':[]",
		CHANGES "'removed':['0'],'rows':[]",
	};
	AUTO_CLEAR(client_rebuild) rebuild = { 0 };

	assert_int_equal(parse_with(&rebuild, CHANGES "'rows':[]"), -EBADMSG);
	assert_ok(parse_with(&rebuild, "'rows':[" ROW("") "," ROW("") "]"));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(parse_with(&rebuild, wrong[i]), -EBADMSG);
	assert_ok(parse_with(&rebuild,
	                     CHANGES "'removed':[0],'rows':[" ROW("'index':1,'new':true,") "]"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ticks_are_rebuilt_exactly),
		cmocka_unit_test(test_merged_samples_are_rebuilt_exactly),
		cmocka_unit_test(test_summaries_are_rebuilt_exactly),
		cmocka_unit_test(test_rows_copied_from_the_last_tick_are_as_if_written),
		cmocka_unit_test(test_samples_in_which_anything_happens_are_rebuilt_exactly),
		cmocka_unit_test(test_a_row_is_left_out_from_its_first_idle_tick),
		cmocka_unit_test(test_changes_that_do_not_fit_are_not_cut),
		cmocka_unit_test(
		        test_known_rows_that_are_not_listed_are_not_read_and_nothing_allocates),
		cmocka_unit_test(test_the_client_refuses_changes_that_do_not_fit_the_sample_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
