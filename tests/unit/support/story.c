#include "support/story.h"

#include <sys/param.h>

#include "base/array.h"
#include "support/samples.h"
#include "support/test.h"

#define PLAIN_KEYS "events = cs, page-faults\n"

/* The alerts of this many commits share a firing. */
#define FIRING_LENGTH 4

/* Large counts fill a store with little work. The sum of an hour's ticks must not wrap. */
#define COUNT_BITS 51

struct teller {
	struct story *story;
	uint64_t seed;
	struct test_samples sets[STORY_SETS];
	struct wall_clock clock;
	uint64_t time_usec, uptime_usec;
};

const char *story_set_name(size_t set)
{
	static const char *const names[STORY_SETS] = { "s0", "s1", "s2" };

	return names[set % STORY_SETS];
}

static void reload(struct teller *teller, size_t set, size_t epoch)
{
	struct test_samples *samples = &teller->sets[set];
	struct layout *layout;

	test_samples_reload(samples, set == 0 ? PLAIN_KEYS : BREAKDOWN_EVENTS);
	layout = samples->sample.layout;
	free(TAKE(layout->set, strdup(story_set_name(set))));
	snprintf(layout->epoch, EPOCH_SIZE, "%zu", epoch);
	layout->interval_usec = teller->story->plan.interval_usec;
	samples->sample.seq = teller->story->n_ticks - epoch;
	for (size_t r = 0; set == 0 && r < teller->story->plan.n_rows; r++)
		test_samples_add_row(samples, r, "a.service");
}

static size_t epoch_of(const struct layout *layout)
{
	return strtoul(layout->epoch, NULL, 10);
}

static void pass_time(struct teller *teller, uint64_t usec)
{
	teller->time_usec += usec;
	teller->uptime_usec += usec;
}

static void upheave(struct teller *teller)
{
	struct story *story = teller->story;
	uint64_t amount = USEC_PER_SEC + test_random(&teller->seed) % (3 * USEC_PER_DAY);
	size_t set = test_random(&teller->seed) % story->plan.n_sets;

	switch (test_random(&teller->seed) % 4) {
	case 0:
		reload(teller, set, epoch_of(teller->sets[set].sample.layout));
		break;
	case 1:
		amount = test_random(&teller->seed) % 2 ? amount : -amount;
		teller->time_usec += amount;
		teller->clock.offset_usec += (int64_t)amount;
		break;
	case 2:
		story->n_ticks++;
		for (set = 0; set < story->plan.n_sets; set++)
			teller->sets[set].sample.seq++;
		pass_time(teller, story->plan.interval_usec);
		break;
	default:
		teller->time_usec += amount;
		teller->clock = (struct wall_clock){ test_random(&teller->seed),
			                             (int64_t)teller->time_usec };
		for (set = 0; set < story->plan.n_sets; set++)
			reload(teller, set, story->n_ticks);
	}
}

static const struct sample *next_tick(struct teller *teller, size_t set)
{
	struct test_samples *samples = &teller->sets[set];

	if (set == 0) {
		test_samples_tick(samples, 0);
		for (size_t r = 0; r < samples->sample.n_rows; r++)
			for (size_t i = 0; i < samples->sample.layout->n_events; i++)
				test_samples_count(samples, r, i,
				                   test_random(&teller->seed) >> (64 - COUNT_BITS));
	} else {
		test_samples_random(samples, &teller->seed, 2);
	}
	samples->sample.time_usec = teller->time_usec;
	samples->sample.duration_usec = teller->story->plan.interval_usec;
	samples->sample.clock = teller->clock;
	return test_samples_done(samples);
}

static void tell_commit(struct teller *teller, size_t number, struct block_writer **writers)
{
	struct story *story = teller->story;
	struct story_commit *commit = &story->commits[number];

	for (size_t i = 0; i < story->plan.n_ticks; i++) {
		pass_time(teller, story->plan.interval_usec);
		story->n_ticks++;
		for (size_t set = 0; set < story->plan.n_sets; set++) {
			const struct sample *tick = next_tick(teller, set);

			story->ticks[set][story->n_ticks] = (struct story_tick){
				.digest = test_sample_digest(tick),
				.time_usec = tick->time_usec,
				.clock = tick->clock,
				.uptime_usec = teller->uptime_usec,
				.delta = set == 0 ? tick->rows[0].values[0].delta : 0,
				.commit = number,
			};
			assert_ok(block_writer_add(writers[set], TIER_TICKS, tick));
		}
	}
	for (size_t set = 0; set < story->plan.n_sets; set++)
		assert_ok(block_writer_take(writers[set], true, &commit->blocks[set]));
	commit->clock = teller->clock;
	commit->time_usec = teller->time_usec;
	commit->uptime_usec = teller->uptime_usec;
}

static void make(struct story *story, struct story_plan plan)
{
	struct teller teller = { .story = story,
		                 .seed = plan.seed,
		                 .clock = { 1, TEST_START_USEC },
		                 .time_usec = TEST_START_USEC };
	struct block_writer *writers[STORY_SETS] = { 0 };

	if (plan.n_sets == 0)
		abort();
	*story = (struct story){ plan, calloc(plan.n_commits + 1, sizeof(*story->commits)) };
	for (size_t set = 0; set < plan.n_sets; set++) {
		story->ticks[set] =
		        calloc(plan.n_commits * (plan.n_ticks + 1) + 1, sizeof(struct story_tick));
		assert_ok(block_writer_new(&writers[set]));
		reload(&teller, set, 0);
	}
	for (size_t commit = 1; commit <= plan.n_commits; commit++) {
		if (commit > 1 && plan.upheaval > 0 &&
		    test_random(&teller.seed) % plan.upheaval == 0)
			upheave(&teller);
		tell_commit(&teller, commit, writers);
	}
	for (size_t set = 0; set < plan.n_sets; set++) {
		block_writer_free(writers[set]);
		test_samples_clear(&teller.sets[set]);
	}
}

struct story story_get(struct story_plan plan)
{
	static struct story *made;
	static size_t count, capacity;

	for (size_t i = 0; i < count; i++)
		if (memcmp(&made[i].plan, &plan, sizeof(plan)) == 0)
			return made[i];
	assert_ok(ARRAY_RESERVE(made, capacity, count + 1));
	make(&made[count], plan);
	return made[count++];
}

static struct stored_alert alert_of(const struct story *story, size_t commit, char json[static 32])
{
	snprintf(json, 32, "{\"commit\":%zu}", commit);
	return (struct stored_alert){ "s0",
		                      "alerts",
		                      commit,
		                      commit - (commit - 1) % FIRING_LENGTH,
		                      story->commits[commit].clock,
		                      story->commits[commit].time_usec,
		                      json };
}

int story_commit(const struct story *story, struct history_store *store, size_t commit,
                 struct error *error)
{
	AUTO(block_reader) reader = NULL;
	char json[32];
	struct stored_alert alert = alert_of(story, commit, json);
	int r = 0;

	assert_ok(block_reader_new(&reader));
	for (size_t set = 0; r == 0 && set < story->plan.n_sets; set++) {
		const struct buffer *block = &story->commits[commit].blocks[set];
		const struct block_head *head;
		const struct sample *tick;

		assert_ok(history_store_set_keep(store, story_set_name(set),
		                                 story->plan.keep_usec ?: 365 * USEC_PER_DAY));
		assert_ok(block_reader_open(reader, block->data, block->size, &head));
		while (r == 0 && block_reader_next(reader, &tick) > 0)
			r = history_store_add(store, tick, error);
	}
	return r ?: history_store_add_alert(store, &alert, error) ?: history_store_commit(store, error);
}

int story_maintain(const struct story *story, struct history_store *store, size_t commit,
                   struct error *error)
{
	const struct story_commit *at = &story->commits[commit];
	int r = 1;

	for (unsigned n_steps = 0; r > 0; n_steps++) {
		assert_true(n_steps < 5000);
		r = history_store_maintain(store, at->clock, at->time_usec, error);
	}
	return r;
}

void story_play(const struct story *story, struct history_store *store, size_t first, size_t last)
{
	struct error error;

	for (size_t commit = first; commit <= last; commit++)
		if (story_commit(story, store, commit, &error) < 0 ||
		    story_maintain(story, store, commit, &error) < 0)
			fail_msg("commit %zu: %s", commit, error.message);
}

static void check_summary(const struct story_tick *first, const struct story_tick *last,
                          const struct sample *summary, enum tier tier)
{
	const struct story_tick *peak = first;
	uint64_t sum = 0;

	assert_true(summary->is_summary);
	assert_int_equal((first->time_usec - 1) / tier_usec(tier),
	                 (last->time_usec - 1) / tier_usec(tier));
	for (const struct story_tick *tick = first; tick <= last; tick++) {
		assert_true(tick->commit > 0);
		sum += tick->delta;
		peak = tick->delta > peak->delta ? tick : peak;
	}
	if (strcmp(summary->layout->set, "s0") != 0)
		return;
	assert_int_equal(summary->rows[0].values[0].delta, sum);
	assert_int_equal(summary->rows[0].summary->values[0].peak_delta, peak->delta);
	assert_int_equal(summary->rows[0].summary->values[0].peak_time_usec, peak->time_usec);
}

static void check_sample(const struct story *story, size_t set, enum tier tier,
                         const struct sample *sample, struct story_found *found)
{
	size_t first = epoch_of(sample->layout) + sample->first_seq;
	size_t last = epoch_of(sample->layout) + sample->seq;
	const struct story_tick *ticks = story->ticks[set];

	assert_string_equal(sample->layout->set, story_set_name(set));
	assert_true(found->last < first && first <= last && last <= story->n_ticks);
	assert_int_equal(sample->time_usec, ticks[last].time_usec);
	assert_memory_equal(&sample->clock, &ticks[last].clock, sizeof(sample->clock));
	if (tier == TIER_TICKS)
		assert_int_equal(test_sample_digest(sample), ticks[last].digest);
	else
		check_summary(&ticks[first], &ticks[last], sample, tier);
	for (size_t i = found->last + 1; found->first > 0 && i < first; i++)
		found->whole &= ticks[i].commit == 0;
	found->first = found->first ?: first;
	found->last = last;
	found->n_ticks += last - first + 1;
	found->n_samples++;
}

struct story_found story_read(const struct story *story, struct history_store *store, size_t set,
                              enum tier tier)
{
	const struct stored_set *stored = history_store_find_set(store, story_set_name(set));
	struct story_found found = { .whole = true };
	AUTO(block_reader) reader = NULL;
	AUTO_CLEAR(buffer) block = { 0 };
	const struct block_head *head;
	const struct sample *sample;
	int r;

	assert_ok(block_reader_new(&reader));
	for (size_t i = 0; stored && i < stored->n_runs; i++) {
		for (uint64_t seq = 0;
		     (r = history_store_read(store, stored->name, stored->runs[i].id, tier, seq, 0,
		                             &block, NULL)) > 0;
		     seq = head->range.last_seq + 1) {
			assert_ok(block_reader_open(reader, block.data, block.size, &head));
			assert_int_equal(head->tier, tier);
			while ((r = block_reader_next(reader, &sample)) > 0)
				check_sample(story, set, tier, sample, &found);
			assert_ok(r);
			found.n_blocks++;
		}
		assert_ok(r);
	}
	return found;
}

struct story_found story_read_alerts(const struct story *story, struct history_store *store)
{
	struct story_found found = { .whole = true };
	struct stored_alert alert, expected;
	const struct alert_run *run;
	char json[32];
	int r;

	for (size_t i = 0; (run = history_store_alert_run_at(store, i)); i++) {
		for (uint64_t number = 0;
		     (r = history_store_read_alert(store, run->id, number, 0, &alert, NULL)) > 0;
		     number = alert.number + 1) {
			assert_in_range(alert.number, found.last + 1, story->plan.n_commits);
			expected = alert_of(story, alert.number, json);
			assert_string_equal(alert.set, expected.set);
			assert_string_equal(alert.epoch, expected.epoch);
			assert_string_equal(alert.json, expected.json);
			assert_int_equal(alert.firing, expected.firing);
			assert_int_equal(alert.time_usec, expected.time_usec);
			assert_memory_equal(&alert.clock, &expected.clock, sizeof(alert.clock));
			found.whole &= found.first == 0 || alert.number == found.last + 1;
			found.first = found.first ?: alert.number;
			found.last = alert.number;
			found.n_samples++;
		}
		assert_ok(r);
	}
	return found;
}

size_t story_last_tick(const struct story *story, size_t commit)
{
	size_t place = story->n_ticks;

	while (place > 0 && story->ticks[0][place].commit != commit)
		place--;
	return commit > 0 ? place : 0;
}

void story_assert_whole(const struct story *story, struct history_store *store, size_t commit)
{
	struct story_found alerts = story_read_alerts(story, store);

	assert_int_equal(alerts.n_samples, commit);
	assert_int_equal(alerts.last, commit);
	for (size_t set = 0; set < story->plan.n_sets; set++) {
		struct story_found ticks = story_read(story, store, set, TIER_TICKS);

		assert_int_equal(ticks.n_ticks, commit * story->plan.n_ticks);
		assert_int_equal(ticks.last, story_last_tick(story, commit));
		for (enum tier tier = TIER_MINUTES; tier < TIER_COUNT; tier++) {
			struct story_found summaries = story_read(story, store, set, tier);

			assert_true(summaries.whole && summaries.first <= 1);
		}
	}
}
