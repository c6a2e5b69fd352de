#include "support/model_store.h"

#include <sys/param.h>

#include "base/array.h"
#include "history/walk.h"
#include "set/merge.h"
#include "set/wall_clock.h"
#include "support/test.h"

#define KEYS "events = cs\ninterval = 20s\nby = cpu\n"

struct maker {
	struct history_store *store;
	uint64_t *seed;
	struct test_samples samples;
	struct block_writer *writers[TIER_COUNT];
	struct merge *merges[TIER_COUNT];
	uint64_t last_time_usec;
};

static void end_block(struct maker *maker, enum tier tier)
{
	struct history_store *store = maker->store;
	const struct block_head *head = block_writer_head(maker->writers[tier]);
	struct model_block *block;

	if (!head)
		return;
	assert_ok(ARRAY_RESERVE(store->blocks, store->blocks_capacity, store->n_blocks + 1));
	block = &store->blocks[store->n_blocks++];
	*block = (struct model_block){ store->set.n_runs - 1, tier, head->range };
	for (size_t i = store->n_ticks; i-- > 0 && store->ticks[i].run == block->run &&
	                                store->ticks[i].seq >= block->range.first_seq;)
		if (store->ticks[i].seq <= block->range.last_seq)
			store->ticks[i].blocks[tier] = store->n_blocks - 1;
	assert_ok(block_writer_take(maker->writers[tier], true, &block->bytes));
}

static void write_sample(struct maker *maker, enum tier tier, const struct sample *sample)
{
	static const unsigned mean_length[] = { 10, 15, 2 };

	if (!sample)
		return;
	if (!block_writer_accepts(maker->writers[tier], sample) ||
	    test_below(maker->seed, mean_length[tier]) == 0)
		end_block(maker, tier);
	assert_ok(block_writer_add(maker->writers[tier], tier, sample));
}

static void add_tick(struct maker *maker, bool on_the_dot, bool to_ring)
{
	struct history_store *store = maker->store;
	const struct sample *sample = &maker->samples.sample;
	uint64_t interval = MODEL_INTERVAL_USEC;
	struct model_tick *tick;

	test_samples_tick(&maker->samples,
	                  on_the_dot ? interval - sample->time_usec % interval
	                             : interval - 500 + test_below(maker->seed, 1000));
	/* The two clocks are not read at one instant. */
	if (!on_the_dot)
		maker->samples.sample.duration_usec += test_below(maker->seed, 21) - 10;
	assert_ok(ARRAY_RESERVE(store->ticks, store->ticks_capacity, store->n_ticks + 1));
	tick = &store->ticks[store->n_ticks++];
	*tick = (struct model_tick){ .run = store->set.n_runs - 1,
		                     .seq = sample->seq,
		                     .time_usec = sample->time_usec,
		                     .duration_usec = sample->duration_usec };
	memcpy(tick->epoch, sample->layout->epoch, EPOCH_SIZE);
	for (size_t row = 0; row < MODEL_ROWS; row++) {
		tick->deltas[row] =
		        1 + test_below(maker->seed, test_below(maker->seed, 50) ? 1000 : 1000000);
		test_samples_count(&maker->samples, row, 0, tick->deltas[row]);
	}
	test_samples_done(&maker->samples);

	write_sample(maker, TIER_TICKS, sample);
	for (enum tier tier = TIER_MINUTES; tier < TIER_COUNT; tier++) {
		if (!merge_accepts(maker->merges[tier], sample) ||
		    step_number(sample->time_usec, tier_usec(tier)) !=
		            step_number(maker->last_time_usec, tier_usec(tier)))
			write_sample(maker, tier, merge_take(maker->merges[tier]));
		assert_ok(merge_add(maker->merges[tier], sample));
	}
	maker->last_time_usec = sample->time_usec;
	if (to_ring)
		assert_ok(history_add(store->ring, sample));
}

enum change {
	RELOAD,
	STEP,
	RESTART,
	REBOOT,
	CHANGE_COUNT
};

static void begin_run(struct maker *maker, enum change change, int64_t step_usec)
{
	struct history_store *store = maker->store;
	struct sample *sample = &maker->samples.sample;
	size_t index = store->set.n_runs++;
	char epoch[EPOCH_SIZE];

	memcpy(epoch, sample->layout->epoch, EPOCH_SIZE);
	if (change == RESTART || change == REBOOT) {
		snprintf(epoch, sizeof(epoch), "epoch%zu", index);
		sample->seq = 0;
		sample->time_usec += test_below(maker->seed, 2 * USEC_PER_HOUR);
	}
	if (change != STEP) {
		test_samples_reload(&maker->samples, KEYS);
		memcpy(sample->layout->epoch, epoch, EPOCH_SIZE);
		test_samples_add_row(&maker->samples, 0, "0");
		test_samples_add_row(&maker->samples, 1, "1");
	}
	sample->time_usec += (uint64_t)step_usec;
	sample->clock.offset_usec += step_usec;
	store->runs[index] =
	        (struct history_run){ 10 + 3 * index, layout_ref(sample->layout), sample->clock };
}

void model_store_make(struct history_store *store, uint64_t *seed, uint64_t ring_usec)
{
	/* A run is within a few minutes, half an hour, or two hours and a half. */
	static const uint64_t most_ticks[] = { 6, 90, 450 };
	struct maker maker = { store, seed };
	size_t n_runs = 1 + test_below(seed, MODEL_MAX_RUNS), last_epoch = 0;
	struct wall_clock clock = instant_now(TEST_BOOT).clock;
	enum change changes[MODEL_MAX_RUNS];
	/* The step before each run, and all steps after it within its boot. */
	int64_t steps[MODEL_MAX_RUNS + 1] = { 0 }, since[MODEL_MAX_RUNS + 1] = { 0 };
	bool on_the_dot = test_below(seed, 3) == 0;

	*store = (struct history_store){ .set = { "test", 0, store->runs } };
	for (size_t i = 0; i < n_runs; i++) {
		enum change change = i == 0 ? REBOOT : test_below(seed, CHANGE_COUNT);

		if (change == STEP)
			steps[i] = (int64_t)(USEC_PER_SEC + test_below(seed, 2 * USEC_PER_HOUR)) *
			           (test_below(seed, 2) ? 1 : -1);
		changes[i] = change;
		if (change >= RESTART)
			last_epoch = i;
	}
	for (size_t i = n_runs; i-- > 0;)
		since[i] = i + 1 < n_runs && changes[i + 1] == REBOOT ? 0
		                                                      : since[i + 1] + steps[i + 1];
	for (size_t i = 0; i < n_runs; i++)
		clock.boot -= changes[i] == REBOOT;

	test_samples_start(&maker.samples, KEYS);
	assert_ok(history_new(ring_usec, 1 << 20, TEST_BOOT, NULL, NULL, &store->ring));
	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		assert_ok(block_writer_new(&maker.writers[tier]));
		assert_ok(merge_new_summary(&maker.merges[tier]));
	}
	for (size_t i = 0; i < n_runs; i++) {
		size_t first = store->n_ticks;

		if (changes[i] == REBOOT) {
			maker.samples.sample.clock =
			        (struct wall_clock){ ++clock.boot, clock.offset_usec - since[i] };
			/* So that no boot seems to overlap the last. */
			maker.samples.sample.time_usec +=
			        USEC_PER_SEC + (uint64_t)MAX(-since[i], 0);
		}
		begin_run(&maker, changes[i], steps[i]);
		for (uint64_t n = 1 + test_below(seed, most_ticks[test_below(seed, 3)]); n > 0;
		     n--) {
			if (store->n_ticks > first && test_below(seed, 150) == 0)
				maker.samples.sample.time_usec +=
				        2 * USEC_PER_SEC + test_below(seed, USEC_PER_HOUR);
			add_tick(&maker, on_the_dot, i >= last_epoch);
			store->ticks[store->n_ticks - 1].step_usec = since[i];
		}
		for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
			write_sample(&maker, tier, merge_take(maker.merges[tier]));
			end_block(&maker, tier);
		}
	}
	store->layout = layout_ref(maker.samples.sample.layout);
	store->set.name = store->layout->set;
	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		block_writer_free(maker.writers[tier]);
		merge_free(maker.merges[tier]);
	}
	test_samples_clear(&maker.samples);
	model_store_update(store);
}

void model_store_clear(struct history_store *store)
{
	for (size_t i = 0; i < store->n_blocks; i++)
		buffer_clear(&store->blocks[i].bytes);
	for (size_t i = 0; i < store->set.n_runs; i++)
		layout_unref(store->runs[i].layout);
	free(store->blocks);
	free(store->ticks);
	history_free(store->ring);
	layout_unref(store->layout);
}

void model_store_update(struct history_store *store)
{
	for (size_t i = 0; i < store->set.n_runs; i++)
		memset(store->runs[i].tiers, 0, sizeof(store->runs[i].tiers));
	for (const struct model_block *block = store->blocks;
	     block < store->blocks + store->n_blocks; block++) {
		struct sample_range *range = &store->runs[block->run].tiers[block->tier];

		if (block->lost)
			continue;
		if (range->n_samples == 0)
			*range = block->range;
		else
			range->n_samples += block->range.n_samples;
		range->last_seq = block->range.last_seq;
		range->until_usec = block->range.until_usec;
	}
}

bool model_store_has(const struct history_store *store, enum tier tier,
                     const struct model_tick *tick)
{
	return !store->blocks[tick->blocks[tier]].lost;
}

const struct stored_set *history_store_find_set(struct history_store *store, const char *name)
{
	return strcmp(name, store->set.name) == 0 ? &store->set : NULL;
}

int history_store_read(struct history_store *store, UNUSED const char *set, uint64_t run,
                       enum tier tier, uint64_t seq, uint64_t time_usec, struct buffer *out,
                       UNUSED struct error *error)
{
	for (const struct model_block *block = store->blocks;
	     block < store->blocks + store->n_blocks; block++) {
		if (block->lost || store->runs[block->run].id != run || block->tier != tier ||
		    block->range.last_seq < seq || block->range.until_usec < time_usec)
			continue;
		buffer_add(out, block->bytes.data, block->bytes.size);
		store->n_reads[tier]++;
		return 1;
	}
	return 0;
}
