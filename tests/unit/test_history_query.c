/* The replies of History, held to a model made of the raw ticks. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/arena.h"
#include "history/describe.h"
#include "history/query.h"
#include "history/ring_walk.h"
#include "history/store_walk.h"
#include "set/wall_clock.h"
#include "support/model_store.h"
#include "support/test.h"

#define PASTS 40
#define QUERIES 20
#define MAX_BYTES (1 << 20)

struct scene {
	uint64_t seed;
	unsigned number;
	struct history_store store;
	struct history_request request;
	bool with_ring;
	/* How often a query's step lets the store lose a block; 0 for never. */
	unsigned loss_period;
	/* After so many replies the store loses all its blocks; 0 for never. */
	size_t wipe_after;
	/* Unless it is 0, the wipe spares this block and those after it. */
	size_t first_spared;
	json_t *replies;
};

static uint64_t number_of(const json_t *object, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(object, name));
}

static uint64_t time_of(const struct scene *scene, const struct model_tick *tick)
{
	return tick->time_usec + (scene->request.as_recorded ? 0 : (uint64_t)tick->step_usec);
}

static bool in_range(const struct scene *scene, const struct model_tick *tick)
{
	return time_of(scene, tick) >= scene->request.since_usec &&
	       time_of(scene, tick) <= scene->request.until_usec;
}

static bool in_ring(const struct scene *scene, const struct model_tick *tick)
{
	return scene->with_ring && strcmp(tick->epoch, scene->store.layout->epoch) == 0 &&
	       tick->seq >= history_oldest_seq(scene->store.ring);
}

static bool is_kept(const struct scene *scene, enum tier below_tier, const struct model_tick *tick)
{
	for (enum tier tier = 0; tier < below_tier; tier++)
		if (model_store_has(&scene->store, tier, tick))
			return true;
	return in_ring(scene, tick);
}

/* At a tick's end or next to it, at a round time, or anywhere. */
static uint64_t any_time(struct scene *scene)
{
	uint64_t time =
	        time_of(scene, &scene->store.ticks[test_below(&scene->seed, scene->store.n_ticks)]);

	switch (test_below(&scene->seed, 4)) {
	case 0:
		return time - 1 + test_below(&scene->seed, 3);
	case 1:
		return time - time % USEC_PER_MINUTE + test_below(&scene->seed, 2);
	case 2:
		return time - time % USEC_PER_HOUR + test_below(&scene->seed, 2);
	default:
		return time - USEC_PER_MINUTE + test_below(&scene->seed, 2 * USEC_PER_MINUTE);
	}
}

static void choose_request(struct scene *scene)
{
	static const uint64_t seconds[] = { 0, 0, 1, 25, 60, 90, 600, 900, 3600, 5400, 86400 };
	struct history_request *request = &scene->request;
	uint64_t a, b;

	*request = (struct history_request){
		.set = scene->store.set.name,
		.step_usec = seconds[test_below(&scene->seed, ARRAY_SIZE(seconds))] * USEC_PER_SEC,
		.summaries = test_below(&scene->seed, 3) > 0,
		.as_recorded = test_below(&scene->seed, 3) == 0,
	};
	a = any_time(scene);
	b = test_below(&scene->seed, 4)
	            ? any_time(scene)
	            : a + test_below(&scene->seed, 2) * test_below(&scene->seed, USEC_PER_MINUTE);
	request->since_usec = test_below(&scene->seed, 5) ? MIN(a, b) : 0;
	request->until_usec = test_below(&scene->seed, 5) ? MAX(a, b) : UINT64_MAX;
}

/* Under AddressSanitizer, a malloc() for each value of each reply would take most of the time. */
static struct arena reply_memory;

static void *allocate_for_reply(size_t size)
{
	return arena_new(&reply_memory, 1, size);
}

static void free_with_all_replies(UNUSED void *memory)
{
}

static void take_reply(struct scene *scene, struct buffer *out)
{
	json_t *reply;

	if (out->size == 0)
		return;
	json_set_alloc_funcs(allocate_for_reply, free_with_all_replies);
	reply = json_loadb(out->data, out->size, JSON_REJECT_DUPLICATES, NULL);
	json_set_alloc_funcs(malloc, free);
	/* The array must never drop the last reference. */
	assert_ok(json_array_append(scene->replies, reply));
	buffer_reset(out);
}

static void forget_replies(struct scene *scene)
{
	json_decref(TAKE_PTR(scene->replies));
	arena_clear(&reply_memory);
}

/* An earlier boot's steps are told from its last run, so that one keeps its last hour. */
static bool tells_the_clock(const struct scene *scene, const struct model_block *block)
{
	const struct model_block *end = scene->store.blocks + scene->store.n_blocks;

	return block->tier == TIER_HOURS && (block + 1 == end || block[1].run != block->run);
}

static void wipe(struct scene *scene)
{
	struct history_store *store = &scene->store;

	for (size_t i = 0; i < (scene->first_spared ?: store->n_blocks); i++)
		store->blocks[i].lost = true;
	model_store_update(store);
}

/* As the daemon does it. Without a ring, nothing counts now, but the clock is still known. */
static void ask(struct scene *scene)
{
	struct history_store *store = &scene->store;
	struct history_request *request = &scene->request;
	json_auto_t *set = json_pack("{s:s,s:{}}", "state", "counting", "kept");
	AUTO(history_query) query = NULL;
	AUTO_CLEAR(buffer) out = { 0 };
	struct error error;
	int r;

	request->present = history_present_now(TEST_BOOT, store->ring);
	if (scene->with_ring)
		ring_walk_begin(request, store->layout, history_newest_seq(store->ring),
		                store->ring);
	assert_ok(history_query_new(request, set, MAX_BYTES, &query));
	history_query_position(query)->ring_seq = request->present.first_seq;
	forget_replies(scene);
	scene->replies = json_array();
	scene->number++;

	r = store_walk_is_needed(request, &store->set);
	if (!r && scene->with_ring && test_below(&scene->seed, 2)) {
		position_enter(history_query_position(query), request->present.epoch);
		history_query_position(query)->next_seq = request->present.first_seq;
		r = 1;
	}
	while (r > 0) {
		r = history_query_read_store(query, store, &out, &error);
		take_reply(scene, &out);
		if (scene->loss_period > 0 && test_below(&scene->seed, scene->loss_period) == 0) {
			struct model_block *block =
			        &store->blocks[test_below(&scene->seed, store->n_blocks)];

			block->lost = !tells_the_clock(scene, block);
			model_store_update(store);
		}
		if (scene->wipe_after > 0 && json_array_size(scene->replies) == scene->wipe_after)
			wipe(scene);
	}
	assert_ok(r);
	for (r = scene->with_ring; r > 0; take_reply(scene, &out))
		r = history_query_read_ring(query, store->ring, &out);
	assert_ok(r);
	do {
		r = history_query_finish(query, &out);
		check(scene, out.size > 0);
		take_reply(scene, &out);
	} while (r > 0);
	assert_ok(r);
}

/* A sample's ticks, as indexes into the model's. */
struct span {
	size_t first, last;
};

static struct span span_of(const struct scene *scene, const json_t *sample, size_t from)
{
	const char *epoch = json_string_value(json_object_get(sample, "epoch"));
	uint64_t seq = number_of(sample, "seq"), first_seq = number_of(sample, "firstSeq") ?: seq;

	for (size_t i = from; i < scene->store.n_ticks; i++)
		if (scene->store.ticks[i].seq == first_seq &&
		    strcmp(scene->store.ticks[i].epoch, epoch) == 0)
			return (struct span){ i, i + (seq - first_seq) };
	fail_msg("query %u: tick %" PRIu64 " of %s is given twice, or out of order", scene->number,
	         first_seq, epoch);
	return (struct span){ 0 };
}

static void check_sums(const struct scene *scene, const json_t *sample, struct span span)
{
	const struct model_tick *first = &scene->store.ticks[span.first];
	const struct model_tick *last = &scene->store.ticks[span.last];
	bool is_summary = json_is_true(json_object_get(sample, "summary"));

	check(scene, number_of(sample, "timeUsec") == last->time_usec);
	check(scene, is_summary || !scene->request.summaries);
	check(scene, (int64_t)number_of(sample, "clockStepUsec") == last->step_usec);
	for (size_t row = 0; row < MODEL_ROWS; row++) {
		const json_t *values = json_object_get(
		        json_array_get(json_object_get(sample, "rows"), row), "values");
		const json_t *value = json_object_get(values, "cs");
		const struct model_tick *peak = first;
		uint64_t sum = 0, duration = 0;

		for (const struct model_tick *tick = first; tick <= last; tick++) {
			sum += tick->deltas[row];
			duration += tick->duration_usec;
			if (tick->deltas[row] * peak->duration_usec >
			    peak->deltas[row] * tick->duration_usec)
				peak = tick;
		}
		check(scene, number_of(value, "delta") == sum);
		check(scene, number_of(sample, "durationUsec") == duration);
		if (!is_summary)
			continue;
		check(scene,
		      number_of(json_object_get(value, "peak"), "delta") == peak->deltas[row]);
		check(scene,
		      number_of(json_object_get(value, "peak"), "timeUsec") == peak->time_usec);
	}
}

/* Only ticks that are gone count, though it may be an estimate whether they were in the range. */
static void check_skipped(const struct scene *scene, const struct model_tick *before,
                          const struct model_tick *after, uint64_t skipped)
{
	bool lacks_some = false;

	for (const struct model_tick *tick = before + 1; tick < after; tick++)
		lacks_some |= !is_kept(scene, TIER_MINUTES, tick);
	check(scene, skipped < (uint64_t)(after - before));
	check(scene, skipped == 0 || lacks_some);
	if (!scene->request.as_recorded && after < scene->store.ticks + scene->store.n_ticks)
		check(scene, skipped >= after->seq - 1);
}

/* Whatever is lost: each sample is right, none overlaps another, and holes are announced. */
static size_t check_replies(const struct scene *scene, struct span *spans)
{
	const struct model_tick *ticks = scene->store.ticks;
	size_t count = 0, index;
	const json_t *reply;

	json_array_foreach (scene->replies, index, reply) {
		const json_t *sample = json_object_get(reply, "sample"),
		             *set = json_object_get(reply, "set");
		const struct model_tick *before = count > 0 ? &ticks[spans[count - 1].last] : NULL,
		                        *first;
		const struct layout *layout;
		uint64_t skipped = number_of(reply, "skipped");

		if (!sample && before) {
			check(scene, index + 1 == json_array_size(scene->replies) && skipped > 0);
			check_skipped(scene, before, ticks + scene->store.n_ticks, skipped);
			break;
		}
		if (!sample) {
			check(scene,
			      json_array_size(scene->replies) == 1 && json_object_get(set, "kept"));
			break;
		}
		spans[count] = span_of(scene, sample, count > 0 ? spans[count - 1].last + 1 : 0);
		check_sums(scene, sample, spans[count]);
		first = &ticks[spans[count++].first];
		layout = scene->store.runs[first->run].layout;
		check(scene, !set == (before && scene->store.runs[before->run].layout == layout));
		if (set) {
			bool live = scene->with_ring && layout == scene->store.layout;

			assert_string_equal(json_string_value(json_object_get(set, "state")),
			                    live ? "counting" : "ended");
			check(scene, json_object_get(set, "kept"));
		}
		if (!before)
			check(scene, !json_object_get(reply, "skipped"));
		else if (!scene->request.as_recorded && strcmp(before->epoch, first->epoch) == 0)
			check(scene, skipped == first->seq - before->seq - 1);
		else
			check_skipped(scene, before, first, skipped);
	}
	return count;
}

static bool follows(const struct model_tick *tick)
{
	return tick->run == tick[-1].run &&
	       tick->time_usec - tick[-1].time_usec <= tick->duration_usec + USEC_PER_SEC;
}

static bool joins_step(const struct scene *scene, struct span span)
{
	const struct history_request *request = &scene->request;
	const struct model_tick *tick = &scene->store.ticks[span.last + 1];

	if (request->summaries)
		return follows(tick) && step_number(tick->time_usec, request->step_usec) ==
		                                step_number(tick[-1].time_usec, request->step_usec);
	return scene->store.runs[tick->run].layout == scene->store.runs[tick[-1].run].layout &&
	       (span.last - span.first + 1) * MODEL_INTERVAL_USEC < request->step_usec;
}

/* The samples are those that the ticks of the range make. */
static void check_exact(const struct scene *scene)
{
	const struct history_store *store = &scene->store;
	AUTO_FREE struct span *spans = calloc(store->n_ticks, sizeof(*spans));
	size_t count = check_replies(scene, spans), index = 0;

	for (size_t i = 0; i < store->n_ticks; i++) {
		struct span span = { i, i };

		if (!in_range(scene, &store->ticks[i]))
			continue;
		while (i + 1 < store->n_ticks && in_range(scene, &store->ticks[i + 1]) &&
		       joins_step(scene, span))
			span.last = ++i;
		check(scene, index < count && spans[index].first == span.first &&
		                     spans[index].last == span.last);
		check(scene, !json_object_get(json_array_get(scene->replies, index), "skipped"));
		index++;
	}
	check(scene, index == count);
}

/* All that any tier has of the range is in some sample. */
static void check_complete(const struct scene *scene)
{
	const struct history_store *store = &scene->store;
	AUTO_FREE struct span *spans = calloc(store->n_ticks, sizeof(*spans));
	size_t count = check_replies(scene, spans), index = 0;
	bool lacks_ticks = false;

	for (size_t i = 0; i < store->n_ticks; i++) {
		const struct model_tick *tick = &store->ticks[i];

		while (index < count && spans[index].last < i)
			index++;
		/* Where a lost tick ended is known only from the start of the next, to some µs. */
		if (in_range(scene, tick) && is_kept(scene, TIER_COUNT, tick) &&
		    (time_of(scene, tick) > scene->request.since_usec + 1000 ||
		     is_kept(scene, TIER_MINUTES, tick)))
			check(scene, index < count && spans[index].first <= i);
		/* A lost tick next to the range might have been in it. */
		if (!is_kept(scene, TIER_MINUTES, tick) &&
		    time_of(scene, tick) + USEC_PER_HOUR >= scene->request.since_usec &&
		    time_of(scene, tick) - USEC_PER_HOUR <= scene->request.until_usec)
			lacks_ticks = true;
	}
	if (!lacks_ticks)
		check_exact(scene);
}

/* Each past is made once, and has all its blocks at the start of each scene. */
static struct scene *start_scene(unsigned past)
{
	static struct scene scenes[PASTS];
	struct scene *scene = &scenes[past];
	struct history_store *store = &scene->store;
	uint64_t seed = past + 1;

	if (!store->ticks)
		model_store_make(store, &seed, 1 + test_below(&seed, 2 * USEC_PER_HOUR));
	*scene = (struct scene){ .seed = PASTS + past + 1, .number = past * 1000, .store = *store };
	for (size_t i = 0; i < store->n_blocks; i++)
		store->blocks[i].lost = false;
	memset(store->n_reads, 0, sizeof(store->n_reads));
	model_store_update(store);
	return scene;
}

/* Returns whether it is lost. */
typedef bool (*loss_fn)(struct scene *scene, const struct model_block *block, const uint64_t *dice);

static void run_queries(loss_fn loses, void (*verify)(const struct scene *), unsigned loss_period)
{
	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);

		scene->loss_period = loss_period;
		for (unsigned i = 0; i < QUERIES; i++) {
			uint64_t dice[TIER_COUNT];

			for (enum tier tier = 0; tier < TIER_COUNT; tier++)
				dice[tier] = test_random(&scene->seed);
			scene->with_ring = test_below(&scene->seed, 2);
			for (size_t b = 0; b < scene->store.n_blocks; b++)
				scene->store.blocks[b].lost =
				        loses(scene, &scene->store.blocks[b], dice);
			model_store_update(&scene->store);
			choose_request(scene);
			ask(scene);
			verify(scene);
		}
		forget_replies(scene);
	}
}

/* Any summaries, and any ticks that the ring has. */
static bool loses_no_tick(struct scene *scene, const struct model_block *block,
                          const uint64_t *dice)
{
	if (block->tier != TIER_TICKS)
		return test_below(&scene->seed, 4) < dice[block->tier] % 5;
	return scene->with_ring && test_below(&scene->seed, 4) < dice[TIER_TICKS] % 5 &&
	       strcmp(scene->store.runs[block->run].layout->epoch, scene->store.layout->epoch) ==
	               0 &&
	       block->range.first_seq >= history_oldest_seq(scene->store.ring);
}

static bool loses_the_oldest(struct scene *scene, const struct model_block *block,
                             const uint64_t *dice)
{
	return (size_t)(block - scene->store.blocks) < dice[block->tier] % scene->store.n_blocks &&
	       !tells_the_clock(scene, block);
}

static bool loses_any(struct scene *scene, const struct model_block *block, const uint64_t *dice)
{
	return test_below(&scene->seed, 16) < (1U << dice[block->tier] % 6) / 2 &&
	       !tells_the_clock(scene, block);
}

static void check_sound(const struct scene *scene)
{
	AUTO_FREE struct span *spans = calloc(scene->store.n_ticks, sizeof(*spans));

	check_replies(scene, spans);
}

static void test_with_every_tick_the_answer_is_that_of_the_ticks(UNUSED void **state)
{
	run_queries(loses_no_tick, check_exact, 0);
}

static void test_summaries_stand_in_for_the_oldest_ticks(UNUSED void **state)
{
	run_queries(loses_the_oldest, check_complete, 0);
}

static void test_summaries_stand_in_for_damaged_blocks(UNUSED void **state)
{
	run_queries(loses_any, check_complete, 0);
}

static void test_blocks_that_go_meanwhile_count_no_tick_twice(UNUSED void **state)
{
	run_queries(loses_any, check_sound, 5);
}

static bool loses_nothing(UNUSED struct scene *scene, UNUSED const struct model_block *block,
                          UNUSED const uint64_t *dice)
{
	return false;
}

static void test_nothing_lost(UNUSED void **state)
{
	run_queries(loses_nothing, check_exact, 0);
}

/* The range is the first run, or a part of it. */
static void test_an_answer_that_the_store_cuts_short_says_so(UNUSED void **state)
{
	unsigned n_cut = 0;

	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		struct history_store *store = &scene->store;
		uint64_t run_end, range_end, given = 0, skipped = 0;
		const json_t *reply;
		size_t index;

		run_end = store->runs[0].tiers[TIER_TICKS].last_seq;
		range_end =
		        run_end - test_below(&scene->seed, 2) * test_below(&scene->seed, run_end);
		scene->wipe_after = 1;
		scene->request =
		        (struct history_request){ store->set.name, 0,
			                          time_of(scene, &store->ticks[range_end - 1]) };
		ask(scene);
		json_array_foreach (scene->replies, index, reply) {
			if (json_object_get(reply, "sample"))
				given = number_of(json_object_get(reply, "sample"), "seq");
			else
				skipped = number_of(reply, "skipped");
		}
		check(scene, given + skipped >= range_end && given + skipped <= run_end);
		n_cut += given < range_end;
		forget_replies(scene);
	}
	assert_true(n_cut >= PASTS / 4);
}

/* Each tick of the range after the first sample is in a sample, or counts as skipped. */
static unsigned check_gaps_are_told(const struct scene *scene)
{
	const struct history_store *store = &scene->store;
	unsigned n_told = 0;
	size_t next = 0;

	for (size_t index = 0; index <= json_array_size(scene->replies); index++) {
		const json_t *reply = json_array_get(scene->replies, index);
		const json_t *sample = json_object_get(reply, "sample");
		struct span span = sample ? span_of(scene, sample, next)
		                          : (struct span){ store->n_ticks, store->n_ticks };
		uint64_t skipped = number_of(reply, "skipped"), missing = 0;
		bool is_exact = true;

		for (size_t i = next; index > 0 && i < span.first; i++) {
			missing += in_range(scene, &store->ticks[i]);
			is_exact &= in_range(scene, &store->ticks[i]);
		}
		check(scene, is_exact ? skipped == missing : skipped > 0 || missing == 0);
		n_told += skipped > 0;
		next = span.last + 1;
	}
	return n_told;
}

/* The oldest blocks go, up to any point. Only times as recorded are sure to outlast that. */
static void test_what_the_store_drops_under_a_query_counts_across_epochs(UNUSED void **state)
{
	unsigned n_told = 0;

	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		struct history_store *store = &scene->store;

		for (unsigned i = 0; i < 6; i++) {
			for (size_t b = 0; b < store->n_blocks; b++)
				store->blocks[b].lost = store->blocks[b].tier != TIER_TICKS;
			model_store_update(store);
			choose_request(scene);
			scene->request.summaries = false;
			scene->request.step_usec = i % 3 ? 5 * MODEL_INTERVAL_USEC : 0;
			scene->with_ring = test_below(&scene->seed, 2);
			scene->wipe_after = 1;
			scene->first_spared = test_below(&scene->seed, store->n_blocks);
			if (!scene->request.as_recorded) {
				scene->request.since_usec = 0;
				scene->request.until_usec = UINT64_MAX;
			}
			ask(scene);
			n_told += check_gaps_are_told(scene);
		}
		forget_replies(scene);
	}
	assert_true(n_told >= PASTS);
}

static void test_a_hole_at_the_end_of_the_range_is_told(UNUSED void **state)
{
	unsigned n_told = 0;

	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		struct history_store *store = &scene->store;
		const struct model_tick *end;
		size_t last;

		/* The run has other blocks before and after that of the range's end. */
		last = store->runs[0].tiers[TIER_TICKS].last_seq - 1;
		end = &store->ticks[last / 2];
		for (size_t b = 0; b < store->n_blocks; b++)
			store->blocks[b].lost =
			        store->blocks[b].run == 0 && (store->blocks[b].tier != TIER_TICKS ||
			                                      b == end->blocks[TIER_TICKS]);
		model_store_update(store);
		for (unsigned i = 0; i < 4 && is_kept(scene, TIER_COUNT, store->ticks) &&
		                     is_kept(scene, TIER_COUNT, &store->ticks[last]);
		     i++) {
			scene->with_ring = i / 2;
			scene->request =
			        (struct history_request){ store->set.name, .as_recorded = i % 2 };
			scene->request.until_usec = time_of(scene, end);
			ask(scene);
			n_told += check_gaps_are_told(scene);
		}
		forget_replies(scene);
	}
	assert_true(n_told >= PASTS);
}

/* No tick just before the range shows the walk that it had left it. */
static void test_a_range_that_begins_again_in_a_suspend_skips_nothing(UNUSED void **state)
{
	unsigned n_asked = 0;

	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		const struct model_tick *ticks;

		ticks = scene->store.ticks;
		for (const struct model_tick *tick = ticks + 1; tick < ticks + scene->store.n_ticks;
		     tick++) {
			if (tick->run != tick[-1].run || follows(tick))
				continue;
			scene->request = (struct history_request){
				scene->store.set.name,
				(tick[-1].time_usec + tick->time_usec - tick->duration_usec) / 2,
				UINT64_MAX,
				USEC_PER_HOUR,
				true,
				true
			};
			ask(scene);
			check_exact(scene);
			n_asked++;
		}
		forget_replies(scene);
	}
	assert_true(n_asked > 0);
}

/* Where the clock was set back, the store has an earlier pass of that range. */
static void test_a_range_as_recorded_that_begins_in_the_ring(UNUSED void **state)
{
	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		struct history_store *store = &scene->store;

		scene->with_ring = true;
		scene->request =
		        (struct history_request){ store->set.name,
			                          store->ticks[store->n_ticks - 1].time_usec,
			                          UINT64_MAX,
			                          USEC_PER_HOUR,
			                          true,
			                          true };
		ask(scene);
		check_exact(scene);
		forget_replies(scene);
	}
}

static void test_only_the_tier_that_suits_is_read(UNUSED void **state)
{
	for (unsigned past = 0; past < PASTS; past++) {
		struct scene *scene = start_scene(past);
		struct history_store *store = &scene->store;
		size_t *n_reads = store->n_reads;
		const struct model_tick *tick;

		scene->request = (struct history_request){ store->set.name, 0, UINT64_MAX,
			                                   USEC_PER_DAY, true };
		ask(scene);
		check(scene, n_reads[TIER_TICKS] <= 2 * store->set.n_runs &&
		                     n_reads[TIER_MINUTES] <= 2 * store->set.n_runs);
		memset(store->n_reads, 0, sizeof(store->n_reads));
		scene->request.step_usec = 10 * USEC_PER_MINUTE;
		ask(scene);
		check(scene, n_reads[TIER_TICKS] <= 2 * store->set.n_runs);

		memset(store->n_reads, 0, sizeof(store->n_reads));
		tick = &store->ticks[test_below(&scene->seed, store->n_ticks)];
		scene->request = (struct history_request){ store->set.name, time_of(scene, tick),
			                                   time_of(scene, tick) };
		ask(scene);
		check_exact(scene);
		check(scene,
		      n_reads[TIER_TICKS] <= 2 && n_reads[TIER_MINUTES] + n_reads[TIER_HOURS] == 0);
		forget_replies(scene);
	}
}

__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

/* Only calls that are reading the store are limited in number. */
static void test_a_walk_that_has_ended_holds_no_blocks(UNUSED void **state)
{
	size_t (*allocated_bytes)(void) = __sanitizer_get_current_allocated_bytes;
	struct history_position position = { 0 };
	struct store_walk *walk;
	struct sample sample;
	struct scene *scene = start_scene(0);
	size_t before;
	int r;

	if (!allocated_bytes) {
		skip_because("memory is measured through AddressSanitizer");
		return;
	}
	scene->request = (struct history_request){ scene->store.set.name, 0, UINT64_MAX };
	assert_ok(store_walk_new(&scene->request, &position, &walk));
	before = allocated_bytes();
	while ((r = store_walk_next(walk, &scene->store, &sample, NULL)) > WALK_END)
		if (r == WALK_SAMPLE)
			position.next_seq = sample.seq + 1;
	assert_true(r == WALK_END && position.next_seq > 1);
	assert_int_equal(allocated_bytes(), before);
	store_walk_free(walk);
	forget_replies(scene);
}

static struct history_run run_of(uint64_t boot, int64_t offset, uint64_t since, uint64_t until)
{
	return (struct history_run){
		.clock = { boot, offset * (int64_t)USEC_PER_SEC },
		.tiers[TIER_HOURS] = { 1, 1, 1, since * USEC_PER_SEC, until * USEC_PER_SEC },
	};
}

static void assert_steps(const struct stored_set *set, struct history_present present,
                         const int64_t *seconds)
{
	AUTO_FREE int64_t *steps = history_clock_steps(set, &present);

	for (size_t i = 0; i < set->n_runs; i++)
		assert_int_equal(steps[i], seconds[i] * (int64_t)USEC_PER_SEC);
}

static void test_a_boot_that_ends_after_the_next_began_is_moved_back(UNUSED void **state)
{
	const struct history_run runs[] = {
		run_of(1, 900, 1000, 2000),
		/* This boot's clock was far ahead, and then stepped further. */
		run_of(2, 8900, 9000, 9100),
		run_of(2, 8950, 9150, 9250),
		run_of(3, 4900, 5000, 6000),
	};
	const struct stored_set set = { .runs = runs, .n_runs = ARRAY_SIZE(runs) };
	const uint64_t s = USEC_PER_SEC;

	assert_steps(&set, (struct history_present){ 0 }, (int64_t[]){ 0, -4200, -4250, 0 });
	assert_steps(&set, (struct history_present){ { 4, 0 }, 7000 * s },
	             (int64_t[]){ 0, -4200, -4250, 0 });
	assert_steps(&set, (struct history_present){ { 3, 4000 * (int64_t)s }, 5100 * s },
	             (int64_t[]){ 0, -5100, -5150, -900 });
	/* A machine that has booted with its clock far behind. */
	assert_steps(&set, (struct history_present){ { 4, 0 }, 3000 * s },
	             (int64_t[]){ -200, -7200, -7250, -3000 });
}

/* A ring's oldest tick begins where the one before it ended, even across a suspend. */
static void assert_begins(const struct scene *scene, const struct model_tick *tick, uint64_t usec)
{
	uint64_t start = time_of(scene, tick) - tick->duration_usec;
	bool cut = in_ring(scene, tick) && tick->seq > 1;

	assert_in_range(usec, (cut ? time_of(scene, tick - 1) : start) - 1000, start + 1000);
}

static void test_kept_has_the_oldest_of_both_sources(UNUSED void **state)
{
	for (unsigned past = 0; past < PASTS; past++) {
		json_auto_t *set = json_object();
		const struct model_tick *sample, *tick;
		struct history_present present;
		struct scene *scene = start_scene(past);
		const json_t *kept;
		uint64_t dice[TIER_COUNT];

		scene->with_ring = true;
		scene->store.set.limit = LIMIT_KEEP;
		scene->store.set.tick_limit = LIMIT_STORE_MAX;
		for (enum tier tier = 0; tier < TIER_COUNT; tier++)
			dice[tier] = test_random(&scene->seed);
		for (size_t b = 0; b < scene->store.n_blocks; b++)
			scene->store.blocks[b].lost =
			        loses_the_oldest(scene, &scene->store.blocks[b], dice);
		model_store_update(&scene->store);
		sample = tick = &scene->store.ticks[scene->store.n_ticks - 1];
		for (size_t i = scene->store.n_ticks; i-- > 0;) {
			if (is_kept(scene, TIER_COUNT, &scene->store.ticks[i]))
				sample = &scene->store.ticks[i];
			if (is_kept(scene, TIER_MINUTES, &scene->store.ticks[i]))
				tick = &scene->store.ticks[i];
		}
		present = history_present_now(TEST_BOOT, scene->store.ring);
		assert_ok(
		        history_describe_kept(set, &scene->store.set, scene->store.ring, &present));
		kept = json_object_get(set, "kept");
		assert_begins(scene, sample, number_of(kept, "sinceUsec"));
		assert_begins(scene, tick, number_of(kept, "ticksSinceUsec"));
		assert_int_equal(number_of(kept, "untilUsec"),
		                 time_of(scene, &scene->store.ticks[scene->store.n_ticks - 1]));
		if (model_store_has(&scene->store, TIER_TICKS, tick))
			assert_string_equal(json_string_value(json_object_get(kept, "ticksLimit")),
			                    "store-max");
		if (!in_ring(scene, sample))
			assert_string_equal(json_string_value(json_object_get(kept, "limit")),
			                    "keep");
		forget_replies(scene);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nothing_lost),
		cmocka_unit_test(test_an_answer_that_the_store_cuts_short_says_so),
		cmocka_unit_test(test_what_the_store_drops_under_a_query_counts_across_epochs),
		cmocka_unit_test(test_a_hole_at_the_end_of_the_range_is_told),
		cmocka_unit_test(test_a_range_that_begins_again_in_a_suspend_skips_nothing),
		cmocka_unit_test(test_a_range_as_recorded_that_begins_in_the_ring),
		cmocka_unit_test(test_with_every_tick_the_answer_is_that_of_the_ticks),
		cmocka_unit_test(test_summaries_stand_in_for_the_oldest_ticks),
		cmocka_unit_test(test_summaries_stand_in_for_damaged_blocks),
		cmocka_unit_test(test_blocks_that_go_meanwhile_count_no_tick_twice),
		cmocka_unit_test(test_only_the_tier_that_suits_is_read),
		cmocka_unit_test(test_a_walk_that_has_ended_holds_no_blocks),
		cmocka_unit_test(test_a_boot_that_ends_after_the_next_began_is_moved_back),
		cmocka_unit_test(test_kept_has_the_oldest_of_both_sources),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
