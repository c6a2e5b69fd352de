/* The blocks of Export, held to a model made of the raw ticks. */
#include <sys/param.h>

#include "base/base64.h"
#include "history/export.h"
#include "history/ring_walk.h"
#include "set/wall_clock.h"
#include "support/model_store.h"
#include "support/test.h"

#define PASTS 30
#define EXPORTS 8

/* The model has no alerts. */
const struct stored_set *history_store_set_at(struct history_store *store, size_t index)
{
	return index == 0 ? &store->set : NULL;
}

const struct alert_run *history_store_alert_run_at(UNUSED struct history_store *store,
                                                   UNUSED size_t index)
{
	return NULL;
}

int history_store_read_alert(UNUSED struct history_store *store, UNUSED uint64_t run,
                             UNUSED uint64_t number, UNUSED uint64_t time_usec,
                             UNUSED struct stored_alert *ret, UNUSED struct error *error)
{
	return 0;
}

int history_store_read_last_alert(UNUSED struct history_store *store, UNUSED uint64_t run,
                                  UNUSED uint64_t firing, UNUSED struct stored_alert *ret,
                                  UNUSED struct error *error)
{
	return 0;
}

struct scene {
	uint64_t seed;
	unsigned number;
	struct history_store store;
	struct history_request request;
	bool with_ring;
	/* The ring's ticks below this were dropped while the export ran. */
	uint64_t dropped_seq;

	/* For each tick of the model, a bit for each tier that has given it. */
	uint8_t *given;
	/* The last block's run, as the export and the model number it, and each tier's next tick.
	 */
	uint64_t run;
	size_t model_run, next[TIER_COUNT];
	uint64_t skipped;
};

static uint64_t time_of(const struct scene *scene, size_t tick)
{
	const struct model_tick *model = &scene->store.ticks[tick];

	return model->time_usec + (scene->request.as_recorded ? 0 : (uint64_t)model->step_usec);
}

static bool in_range(const struct scene *scene, size_t tick)
{
	return scene->request.since_usec <= time_of(scene, tick) &&
	       time_of(scene, tick) <= scene->request.until_usec;
}

static bool in_ring(const struct scene *scene, size_t tick)
{
	const struct model_tick *model = &scene->store.ticks[tick];

	return scene->with_ring && strcmp(model->epoch, scene->store.layout->epoch) == 0 &&
	       model->seq >= history_oldest_seq(scene->store.ring);
}

static bool is_stored(const struct scene *scene, enum tier tier, size_t tick)
{
	return model_store_has(&scene->store, tier, &scene->store.ticks[tick]);
}

/* A summary that reaches past the range must stand in for some tick that is lost. */
static void check_summary(const struct scene *scene, size_t first, size_t last)
{
	bool within = true, whole = true;

	for (size_t i = first; i <= last; i++) {
		within &= in_range(scene, i);
		whole &= is_stored(scene, TIER_TICKS, i) ||
		         (in_ring(scene, i) && scene->store.ticks[i].seq >= scene->dropped_seq);
	}
	check(scene, within || !whole);
	check(scene, time_of(scene, last) >= scene->request.since_usec);
}

static void take_sample(struct scene *scene, enum tier tier, const struct sample *sample)
{
	const struct model_tick *ticks = scene->store.ticks;
	size_t first = scene->next[tier], last;
	uint64_t sum = 0;

	while (first < scene->store.n_ticks &&
	       (ticks[first].seq != sample->first_seq ||
	        strcmp(ticks[first].epoch, sample->layout->epoch) != 0))
		first++;
	last = first + (sample->seq - sample->first_seq);
	check(scene, last < scene->store.n_ticks);
	if (scene->model_run == SIZE_MAX)
		scene->model_run = ticks[first].run;
	check(scene, wall_clock_equal(scene->store.runs[scene->model_run].clock, sample->clock));
	check(scene,
	      scene->store.runs[scene->model_run].layout->generation == sample->layout->generation);
	for (size_t i = first; i <= last; i++) {
		sum += ticks[i].deltas[0];
		scene->given[i] |= 1 << tier;
	}
	check(scene, sample->rows[0].values[0].delta == sum);
	check(scene, sample->time_usec == ticks[last].time_usec);
	if (tier == TIER_TICKS)
		check(scene, in_range(scene, first));
	else
		check_summary(scene, first, last);
	scene->next[tier] = last + 1;
}

static void take_reply(struct scene *scene, struct buffer *out)
{
	json_auto_t *reply = json_loadb(out->data, out->size, 0, NULL);
	const char *text = json_string_value(json_object_get(reply, "block"));
	uint64_t run = (uint64_t)json_integer_value(json_object_get(reply, "run"));
	AUTO(block_reader) reader = NULL;
	AUTO_CLEAR(buffer) block = { 0 };
	const struct block_head *head;
	const struct sample *sample;
	int r;

	check(scene, reply || out->size == 0);
	buffer_reset(out);
	scene->skipped += (uint64_t)json_integer_value(json_object_get(reply, "skipped"));
	if (!text)
		return;
	check(scene, run >= MAX(scene->run, 1) && base64_decode(text, &block));
	assert_ok(block_reader_new(&reader));
	assert_ok(block_reader_open(reader, block.data, block.size, &head));
	if (TAKE(scene->run, run) != run) {
		size_t before = TAKE(scene->model_run, SIZE_MAX);
		size_t end = MAX(scene->next[0], MAX(scene->next[1], scene->next[2]));

		/* Runs do not overlap, and none is split in two. */
		for (enum tier tier = 0; tier < TIER_COUNT; tier++)
			scene->next[tier] = end;
		check(scene, block_reader_next(reader, &sample) == 1);
		take_sample(scene, head->tier, sample);
		check(scene, scene->model_run != before);
	}
	while ((r = block_reader_next(reader, &sample)) > 0)
		take_sample(scene, head->tier, sample);
	assert_ok(r);
}

static void read_store(struct scene *scene, struct history_export *export, struct buffer *out)
{
	int r;

	do {
		r = history_export_read_store(export, &scene->store, out, NULL);
		take_reply(scene, out);
	} while (r > 0);
	assert_ok(r);
}

/* As the daemon does it. */
static void run_export(struct scene *scene, bool falls_behind)
{
	struct history_store *store = &scene->store;
	struct history_request *request = &scene->request;
	const struct alert_request alerts = { request->set };
	AUTO(history_export) export = NULL;
	AUTO_CLEAR(buffer) out = { 0 };
	uint64_t steps = test_below(&scene->seed, 25);
	int r;

	request->present = history_present_now(TEST_BOOT, store->ring);
	if (scene->with_ring)
		ring_walk_begin(request, store->layout, history_newest_seq(store->ring),
		                store->ring);
	assert_ok(history_export_new(request, &alerts, NULL, &export));
	read_store(scene, export, &out);
	while ((r = history_export_read_ring(export, store->ring, &out, NULL)) > 0) {
		take_reply(scene, &out);
		if (!falls_behind || steps-- != 0)
			continue;
		scene->dropped_seq = request->present.first_seq + test_below(&scene->seed, 150);
		history_export_fall_behind(export, scene->dropped_seq);
		read_store(scene, export, &out);
	}
	assert_ok(r);
	do {
		r = history_export_finish(export, &out, NULL);
		take_reply(scene, &out);
	} while (r > 0);
	assert_ok(r);
}

static void check_complete(const struct scene *scene)
{
	uint64_t missed = 0;

	for (size_t i = 0; i < scene->store.n_ticks; i++) {
		bool as_tick = scene->given[i] & 1 << TIER_TICKS;

		if (!in_range(scene, i))
			continue;
		if (in_ring(scene, i) && scene->store.ticks[i].seq < scene->dropped_seq &&
		    !is_stored(scene, TIER_TICKS, i))
			missed += !as_tick;
		else
			check(scene,
			      as_tick == (in_ring(scene, i) || is_stored(scene, TIER_TICKS, i)));
		/* Where a lost tick ended is known only from the start of the next, to some µs. */
		if ((is_stored(scene, TIER_MINUTES, i) || is_stored(scene, TIER_HOURS, i)) &&
		    time_of(scene, i) > scene->request.since_usec + 1000 && !in_ring(scene, i))
			check(scene, scene->given[i]);
	}
	check(scene,
	      scene->skipped == missed || (scene->dropped_seq && scene->request.as_recorded));
}

static uint64_t any_time(struct scene *scene)
{
	static const uint64_t grains[] = { 1, USEC_PER_SEC, USEC_PER_MINUTE, USEC_PER_HOUR };
	uint64_t time = time_of(scene, test_below(&scene->seed, scene->store.n_ticks));

	return time - time % grains[test_below(&scene->seed, ARRAY_SIZE(grains))] +
	       test_below(&scene->seed, 3) - 1;
}

static void choose(struct scene *scene, unsigned most_sixteenths_lost)
{
	struct history_store *store = &scene->store;
	uint64_t lost[TIER_COUNT], a, b;

	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		lost[tier] = test_below(&scene->seed, most_sixteenths_lost + 1);
	for (struct model_block *block = store->blocks; block < store->blocks + store->n_blocks;
	     block++) {
		/* An earlier boot's steps are told from the end of its last run. */
		bool ends_run =
		        block + 1 == store->blocks + store->n_blocks || block[1].run != block->run;

		block->lost = test_below(&scene->seed, 16) < lost[block->tier] &&
		              !(ends_run && block->tier == TIER_HOURS);
	}
	model_store_update(store);
	scene->with_ring = test_below(&scene->seed, 3) > 0;
	scene->request = (struct history_request){ store->set.name,
		                                   .as_recorded = !test_below(&scene->seed, 3) };
	a = any_time(scene);
	b = test_below(&scene->seed, 4) ? any_time(scene)
	                                : a + test_below(&scene->seed, USEC_PER_MINUTE);
	scene->request.since_usec = test_below(&scene->seed, 5) ? MIN(a, b) : 0;
	scene->request.until_usec = test_below(&scene->seed, 3) ? MAX(a, b) : UINT64_MAX;
}

/* If the clock was stepped within the ring, its older ticks are passed over one by one. */
static void choose_the_end_as_recorded(struct scene *scene)
{
	scene->with_ring = scene->request.as_recorded = true;
	scene->request.since_usec = time_of(scene, scene->store.n_ticks - 1);
	scene->request.until_usec = UINT64_MAX;
}

static void run_exports(unsigned most_sixteenths_lost, bool falls_behind)
{
	for (unsigned past = 0; past < PASTS; past++) {
		struct scene scene = { .seed = past + 1 };

		model_store_make(&scene.store, &scene.seed,
		                 1 + test_below(&scene.seed, 2 * USEC_PER_HOUR));
		for (unsigned i = 0; i < EXPORTS; i++) {
			AUTO_FREE uint8_t *given = calloc(scene.store.n_ticks, 1);

			scene.number = past * 1000 + i;
			scene.given = given;
			scene.run = scene.skipped = scene.dropped_seq = 0;
			scene.model_run = SIZE_MAX;
			memset(scene.next, 0, sizeof(scene.next));
			choose(&scene, most_sixteenths_lost);
			if (i == 0)
				choose_the_end_as_recorded(&scene);
			run_export(&scene, falls_behind);
			check_complete(&scene);
		}
		model_store_clear(&scene.store);
	}
}

static void test_it_has_each_tick_of_the_range_once_and_no_other(UNUSED void **state)
{
	run_exports(0, false);
}

static void test_the_ring_and_summaries_stand_in_for_lost_blocks(UNUSED void **state)
{
	run_exports(16, false);
}

static void test_what_the_ring_drops_meanwhile_is_read_from_disk_or_counted(UNUSED void **state)
{
	run_exports(16, true);
}

static void test_base64_is_that_of_rfc_4648(UNUSED void **state)
{
	static const char *const texts[] = { "", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==" };
	AUTO_CLEAR(buffer) out = { 0 };

	for (size_t size = 0; size < ARRAY_SIZE(texts); size++) {
		base64_encode("foob", size, &out);
		assert_string_equal(buffer_string(&out), texts[size]);
		buffer_reset(&out);
		assert_true(base64_decode(texts[size], &out));
		assert_int_equal(out.size, size);
		assert_memory_equal(out.data, "foob", size);
		buffer_reset(&out);
	}
	assert_false(base64_decode("Zm9", &out));
	assert_false(base64_decode("Zm9*", &out));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_it_has_each_tick_of_the_range_once_and_no_other),
		cmocka_unit_test(test_the_ring_and_summaries_stand_in_for_lost_blocks),
		cmocka_unit_test(test_what_the_ring_drops_meanwhile_is_read_from_disk_or_counted),
		cmocka_unit_test(test_base64_is_that_of_rfc_4648),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
