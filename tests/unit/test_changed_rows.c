/*
 * The same things happen to the rows of two sets. One looks only at those that changed, and the
 * other at all of them. Their samples, alerts, history, blocks and summaries must be the same.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "history/block.h"
#include "set/alerts.h"
#include "set/history_record.h"
#include "set/merge.h"
#include "set/sample_builder.h"
#include "support/samples.h"
#include "support/test.h"

#define KEYS                                                                                       \
	"cgroup = *\nby = cgroup\nevents = cs\nevent.wait = cpu-wait/key=cause,hist/\n"            \
	"metric.rest = seconds - cs\nmetric.slow = p99(wait)\n"                                    \
	"alert.busy = cs > 50 for 2s\nalert.long = rest > 1.0009\nalert.odd = slow > 0\n"
#define N_EVENTS 2
#define HELD_LIMIT 40

struct twin {
	bool looks_at_all;
	uint64_t seed;
	struct set_config *config;
	struct column columns[N_EVENTS];
	struct plan plan;
	struct interval interval;
	struct rows rows;
	struct row *held[HELD_LIMIT];
	struct readout readout;
	struct sample_builder builder;
	struct record_writer writer;
	struct snapshot record;
	struct alerts *alerts;
	struct buffer told;
};

static void twin_start(struct twin *twin, bool with_remainder)
{
	twin->config = test_set_config(KEYS);
	for (size_t i = 0; i < N_EVENTS; i++)
		twin->columns[i].event = &twin->config->events.events[i];
	twin->plan = (struct plan){ .config = twin->config,
		                    .columns = twin->columns,
		                    .n_columns = N_EVENTS };
	twin->interval = (struct interval){ .was_enabled = true, .was_unpaused = true };
	twin->rows = (struct rows){ .n_columns = N_EVENTS, .max_shown = 25, .max_keys = 4 };
	if (with_remainder) {
		twin->config->remainder_events = calloc(N_EVENTS, sizeof(bool));
		assert_ok(rows_add_remainder(&twin->rows));
	}
	assert_ok(layout_new(twin->config, "e", 1, &twin->builder.sample.layout));
	assert_ok(alerts_new(twin->config, NULL, &twin->alerts));
}

static void twin_clear(struct twin *twin)
{
	buffer_clear(&twin->told);
	alerts_free(twin->alerts);
	record_writer_clear(&twin->writer);
	layout_unref(twin->builder.sample.layout);
	sample_builder_clear(&twin->builder);
	readout_clear(&twin->readout);
	rows_clear(&twin->rows);
	set_config_unref(twin->config);
}

static void change_row(struct twin *twin, struct row **held)
{
	uint64_t dice = test_random(&twin->seed), amount = dice / 16 % 100;
	struct rows *rows = &twin->rows;
	struct row *row = *held;
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, amount);
	if (!row) {
		assert_ok(rows_hold(rows, text, dice, held));
		return;
	}
	rows_activate(rows, row);
	if (dice % 16 < 2)
		rows_release(rows, TAKE_PTR(*held));
	else if (dice % 16 == 2)
		rows_set_name(rows, row, text);
	else if (dice % 16 == 3)
		rows_set_label(rows, row, LABEL_UNIT, text);
	else if (dice % 16 == 4)
		rows_mark(rows, row, amount % N_EVENTS);
	else
		rows_touch(rows, row);
	if (dice % 16 == 5)
		tally_add_part(&row->tallies[1], text, amount, rows->max_keys);
	else if (dice % 16 == 6)
		tally_add_bucket(&row->tallies[1], 1U << amount % 4, 1);
	else if (dice % 16 == 7)
		tally_add_past(&row->tallies[0], (struct counts){ .value = amount });
	else if (dice % 16 == 8)
		tally_add(&row->tallies[0], (struct counts){ amount % 2, 10, amount % 3 }, NULL);
	else if (dice % 16 > 9)
		tally_add_exact(&row->tallies[0], amount);
}

static enum reason no_absence(UNUSED const struct backend *backend, UNUSED size_t column)
{
	return REASON_NONE;
}

static void on_alert(void *userdata, const struct alert *alert)
{
	buffer_printf(userdata, "%s %s %s %d %g\n", alert->rule->name, alert->key,
	              alert->row_name ?: "", alert->firing, alert->value);
}

static const struct sample *tick(struct twin *twin)
{
	static const struct backend_ops ops = { .kind = BACKEND_BPF, .absence = no_absence };
	struct sample *sample = &twin->builder.sample;
	uint64_t dice = test_random(&twin->seed);

	rows_begin_interval(&twin->rows);
	rows_sweep(&twin->rows);
	for (uint64_t n = dice % 7; n > 0; n--)
		change_row(twin, &twin->held[test_random(&twin->seed) % HELD_LIMIT]);
	twin->interval.was_enabled = sample->seq % 100 < 90;
	rows_admit(&twin->rows);
	if (twin->looks_at_all)
		rows_touch_all(&twin->rows);

	assert_ok(readout_reserve(&twin->readout, &twin->rows));
	assert_ok(sample_builder_reserve(&twin->builder, sample->layout, twin->rows.count));
	assert_ok(readout_fill(&twin->readout, &twin->interval, &twin->plan, &twin->rows,
	                       &(struct backend){ &ops }, true));
	sample->first_seq = ++sample->seq;
	sample->duration_usec = USEC_PER_SEC + dice / 7 % 1000;
	sample->time_usec += sample->duration_usec;
	sample_builder_fill(&twin->builder, &twin->readout);
	assert_ok(record_write(&twin->writer, sample, sample->duration_usec, sample->seq % 64 == 1,
	                       &twin->record));
	buffer_reset(&twin->told);
	alerts_judge(twin->alerts, sample, on_alert, &twin->told);
	return sample;
}

static void assert_reads_back(struct record_reader *reader, const struct twin *twin)
{
	const struct sample *sample = &twin->builder.sample, *read;

	assert_ok(record_read(reader, twin->record.data, twin->record.size, sample->seq,
	                      sample->seq % 64 == 1));
	read = record_reader_sample(reader);
	assert_int_equal(sample_n_entries(read), sample_n_entries(sample));
	for (size_t i = 0; i < sample_n_entries(sample); i++) {
		const struct sample_row *ours = &sample->rows[i], *theirs = &read->rows[i];

		assert_int_equal(ours->serial, theirs->serial);
		assert_string_equal(ours->name ?: "", theirs->name ?: "");
		assert_string_equal(ours->labels[LABEL_UNIT] ?: "",
		                    theirs->labels[LABEL_UNIT] ?: "");
		for (size_t j = 0; j < N_EVENTS; j++) {
			assert_int_equal(ours->values[j].delta, theirs->values[j].delta);
			assert_int_equal(ours->values[j].total, theirs->values[j].total);
			assert_int_equal(ours->values[j].reason, theirs->values[j].reason);
			assert_int_equal(ours->values[j].incomplete, theirs->values[j].incomplete);
		}
	}
}

static void following_changes_gives_what_a_look_at_all_rows_does(UNUSED void **state)
{
	size_t n_rows = 0, n_looked_at = 0, n_told = 0;

	for (uint64_t seed = 1; seed <= 6; seed++) {
		AUTO_CLEAR(twin) some = { false, seed }, all = { true, seed };
		AUTO_CLEAR(record_reader) reader = { 0 };

		twin_start(&some, seed % 2);
		twin_start(&all, seed % 2);
		for (int i = 0; i < 600; i++) {
			const struct sample *sample = tick(&some);

			assert_int_equal(test_sample_digest(sample),
			                 test_sample_digest(tick(&all)));
			assert_string_equal(buffer_string(&some.told), buffer_string(&all.told));
			assert_reads_back(&reader, &some);
			n_rows += sample->n_rows;
			n_looked_at += some.readout.n_rows;
			n_told += some.told.size;
		}
	}
	assert_true(n_looked_at < n_rows / 3);
	assert_true(n_told > 0);
}

/* What a store makes of some ticks: a block of them, and a block with their summary. */
struct stored {
	bool ignores_changes;
	struct block_writer *writer;
	struct merge *merge;
	struct buffer ticks, summary;
};

static void stored_clear(struct stored *stored)
{
	block_writer_free(stored->writer);
	merge_free(stored->merge);
	buffer_clear(&stored->ticks);
	buffer_clear(&stored->summary);
}

static void store(struct stored *stored, struct sample sample)
{
	if (!stored->writer)
		assert_ok(block_writer_new(&stored->writer) ?: merge_new_summary(&stored->merge));
	if (stored->ignores_changes)
		sample.changed = NULL;
	assert_ok(block_writer_add(stored->writer, TIER_TICKS, &sample));
	assert_ok(merge_add(stored->merge, &sample));
}

static void end_store(struct stored *stored)
{
	assert_ok(block_writer_take(stored->writer, true, &stored->ticks));
	assert_ok(block_writer_add(stored->writer, TIER_MINUTES, merge_take(stored->merge)));
	assert_ok(block_writer_take(stored->writer, true, &stored->summary));
}

static void assert_same_bytes(const struct buffer *one, const struct buffer *other)
{
	assert_int_equal(one->size, other->size);
	assert_ok(memcmp(one->data, other->data, one->size));
}

/* Returns how many rows the block's reader passed over. */
static size_t copy_block(const struct buffer *block, const uint64_t *digests, struct stored *copy)
{
	AUTO(block_reader) reader = NULL;
	const struct block_head *head;
	const struct sample *sample;
	size_t n_skipped = 0;

	assert_ok(block_reader_new(&reader));
	assert_ok(block_reader_open(reader, block->data, block->size, &head));
	while (block_reader_next(reader, &sample) > 0) {
		assert_int_equal(test_sample_digest(sample), *digests++);
		n_skipped +=
		        sample->changed ? sample_n_entries(sample) - sample->changed->count : 0;
		store(copy, *sample);
	}
	return n_skipped;
}

static void stored_ticks_do_not_depend_on_following_changes(UNUSED void **state)
{
	size_t n_skipped_in_ring = 0, n_skipped_in_blocks = 0;
	AUTO_CLEAR(record_reader) reader = { 0 };
	AUTO_CLEAR(twin) twin = { false, 7 };

	twin_start(&twin, true);
	for (size_t round = 0; round < 150; round++) {
		AUTO_CLEAR(stored) some = { false }, all = { true }, copy = { false };
		uint64_t digests[24] = { 0 };

		for (size_t i = 0; i <= round % ARRAY_SIZE(digests); i++) {
			const struct sample *sample;

			tick(&twin);
			assert_reads_back(&reader, &twin);
			sample = &reader.sample;
			n_skipped_in_ring +=
			        sample->changed ? sample_n_entries(sample) - sample->changed->count
			                        : 0;
			digests[i] = test_sample_digest(sample);
			store(&some, *sample);
			store(&all, *sample);
		}
		end_store(&some);
		end_store(&all);
		n_skipped_in_blocks += copy_block(&some.ticks, digests, &copy);
		end_store(&copy);
		assert_same_bytes(&some.ticks, &all.ticks);
		assert_same_bytes(&copy.ticks, &all.ticks);
		assert_same_bytes(&some.summary, &all.summary);
		assert_same_bytes(&copy.summary, &all.summary);
	}
	assert_true(n_skipped_in_ring > 10000 && n_skipped_in_blocks > 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(following_changes_gives_what_a_look_at_all_rows_does),
		cmocka_unit_test(stored_ticks_do_not_depend_on_following_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
