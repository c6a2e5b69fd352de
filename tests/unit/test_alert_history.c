/* Alerts through a ring, a real store and a saved file, beside a plain list of what fired. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "history/alert_export.h"
#include "history/alert_json.h"
#include "history/alert_query.h"
#include "history/file.h"
#include "set/alerts.h"
#include "support/samples.h"
#include "support/store_bench.h"
#include "support/test.h"

#define KEYS "events = page-faults\nalert.busy = page-faults > 0\n"
#define KEEP_USEC (3000 * USEC_PER_DAY)
#define MAX_BOOTS 32
#define MAX_PIECES 32
#define STORM_ROWS 2000

struct expected {
	size_t boot;
	char key[16];
	const char *state;
	/* One for each clock that it fired under. The times are as recorded. */
	struct piece {
		uint64_t since, until;
		int64_t offset;
	} pieces[MAX_PIECES];
	size_t n_pieces;
};

struct world {
	char folder[FOLDER_SIZE];
	struct history_store *store;
	struct test_samples samples;
	struct alerts *alerts;
	/* By row: its next tick has a page fault. */
	bool busy[STORM_ROWS];
	size_t boot;
	/* The last clock of each boot. */
	int64_t offsets[MAX_BOOTS];
	struct expected *firings;
	size_t n_firings, capacity;
};

static void world_clear(struct world *world)
{
	history_store_close(world->store);
	remove_folder(world->folder);
	alerts_free(world->alerts);
	test_samples_clear(&world->samples);
	free(world->firings);
}

static void ignore_notice(UNUSED void *userdata, UNUSED int priority, UNUSED const char *message)
{
}

static void begin_boot(struct world *world)
{
	struct sample *sample = &world->samples.sample;

	snprintf(sample->layout->epoch, EPOCH_SIZE, "%zu", ++world->boot);
	sample->seq = 0;
	sample->time_usec += 10 * USEC_PER_DAY;
	sample->clock = (struct wall_clock){ world->boot, (int64_t)sample->time_usec };
	world->offsets[world->boot] = sample->clock.offset_usec;
	assert_ok(alerts_new(world->samples.config, NULL, &world->alerts));
	alert_ring_hold(alerts_ring(world->alerts), KEEP_USEC);
}

static void start(struct world *world, size_t n_rows)
{
	struct error error;

	make_folder(world->folder);
	assert_ok(history_store_open(world->folder, 1 << 30, ignore_notice, NULL, &world->store,
	                             &error));
	assert_ok(history_store_set_keep(world->store, "test", KEEP_USEC));
	test_samples_start(&world->samples, KEYS);
	for (size_t i = 0; i < n_rows; i++) {
		char key[24];

		snprintf(key, sizeof(key), "%zu", i);
		test_samples_add_row(&world->samples, i, key);
	}
	begin_boot(world);
}

static bool is_firing(const struct expected *firing)
{
	return strcmp(firing->state, "firing") == 0;
}

static void hear(void *userdata, const struct alert *alert)
{
	struct world *world = userdata;
	struct expected *firing;

	for (size_t i = world->n_firings; !alert->firing && i-- > 0;)
		if (strcmp(world->firings[i].key, alert->key) == 0) {
			world->firings[i].state = "resolved";
			return;
		}
	assert_ok(ARRAY_RESERVE(world->firings, world->capacity, world->n_firings + 1));
	firing = &world->firings[world->n_firings++];
	*firing = (struct expected){ world->boot, .state = "firing", .n_pieces = 1 };
	firing->pieces[0] =
	        (struct piece){ alert->time_usec, alert->time_usec, world->offsets[world->boot] };
	snprintf(firing->key, sizeof(firing->key), "%s", alert->key);
}

/* The clock is stepped just before it. */
static void tick(struct world *world, uint64_t duration_usec, int64_t step_usec)
{
	struct sample *sample = &world->samples.sample;
	struct error error;

	test_samples_tick(&world->samples, duration_usec);
	sample->time_usec += (uint64_t)step_usec;
	world->offsets[world->boot] = sample->clock.offset_usec += step_usec;
	for (size_t i = 0; i < world->n_firings; i++) {
		struct expected *firing = &world->firings[i];
		struct piece *piece = &firing->pieces[firing->n_pieces - 1];

		if (!is_firing(firing))
			continue;
		piece->until += duration_usec - (step_usec != 0);
		if (step_usec == 0)
			continue;
		assert_true(firing->n_pieces++ < MAX_PIECES);
		piece[1] = (struct piece){ sample->time_usec, sample->time_usec,
			                   sample->clock.offset_usec };
	}
	for (size_t i = 0; i < sample->n_rows; i++)
		test_samples_count(&world->samples, i, 0, world->busy[i]);
	alerts_judge(world->alerts, test_samples_done(&world->samples), hear, world);
	assert_ok(history_store_add(world->store, sample, &error));
}

/* Without a release it is as if a kill had come first, and the same records are added again. */
static void commit(struct world *world, bool release)
{
	struct alert_ring *ring = alerts_ring(world->alerts);
	AUTO(alert_batch) batch = alert_batch_new("test", world->samples.sample.layout->epoch);
	AUTO_CLEAR(buffer) json = { 0 };
	struct alert_record record;
	struct stored_alert alert;
	struct error error;

	assert_ok(alert_ring_copy(ring, alert_ring_first_unstored(ring), batch));
	for (struct snapshot in = { batch->records.data, batch->records.size };
	     alert_record_load(&in, &record);) {
		record.lost = TAKE(batch->lost, 0);
		assert_ok(alert_json_encode(batch->set, batch->epoch, &record, &json, &alert));
		assert_ok(history_store_add_alert(world->store, &alert, &error));
	}
	assert_ok(history_store_commit(world->store, &error));
	if (release)
		alert_ring_release(ring, batch->last_number);
}

static void restart(struct world *world)
{
	AUTO_CLEAR(buffer) states = { 0 };
	AUTO_CLEAR(buffer) ring = { 0 };
	AUTO_CLEAR(buffer) firings = { 0 };

	alerts_save(world->alerts, &states);
	alert_ring_save(alerts_ring(world->alerts), &ring);
	alerts_save_firings(world->alerts, &firings);
	alerts_free(world->alerts);
	assert_ok(alerts_new(world->samples.config, &(struct snapshot){ states.data, states.size },
	                     &world->alerts));
	assert_ok(alerts_load_history(world->alerts, &(struct snapshot){ ring.data, ring.size },
	                              &(struct snapshot){ firings.data, firings.size }));
}

static void reboot(struct world *world)
{
	commit(world, true);
	for (size_t i = 0; i < world->n_firings; i++)
		if (is_firing(&world->firings[i]))
			world->firings[i].state = "unknown";
	alerts_free(world->alerts);
	test_samples_reload(&world->samples, KEYS);
	begin_boot(world);
}

static struct alert_batch *copy_memory(const struct world *world, struct alert_request *request)
{
	const struct sample *sample = &world->samples.sample;
	struct alert_batch *batch = alert_batch_new("test", sample->layout->epoch);

	request->clock = sample->clock;
	request->now_usec = sample->time_usec;
	assert_ok(alerts_copy_history(world->alerts, sample->clock, sample->time_usec, batch));
	return batch;
}

/* The last reply, with the firings of all. */
static json_t *ask(const struct alert_request *request, struct alert_batch *memory,
                   struct history_store *store)
{
	AUTO(alert_query) query = NULL;
	json_t *firings = json_array(), *reply = NULL;
	struct error error;

	assert_ok(alert_query_new(request, memory, &query));
	for (int r = 1; r > 0;) {
		AUTO_CLEAR(buffer) out = { 0 };

		r = alert_query_next(query, store, &out, &error);
		assert_in_range(r, 0, 1);
		if (out.size == 0)
			continue;
		json_decref(TAKE(reply, json_loadb(out.data, out.size, 0, NULL)));
		assert_ok(json_array_extend(firings, json_object_get(reply, "firings")));
	}
	assert_ok(json_object_set_new(reply, "firings", firings));
	return reply;
}

static json_t *ask_daemon(const struct world *world, struct alert_request request)
{
	return ask(&request, copy_memory(world, &request), world->store);
}

static json_t *ask_saved_file(const struct world *world, struct alert_request saved,
                              struct alert_request asked)
{
	AUTO(history_store) store = NULL;
	AUTO(history_file) file = NULL;
	AUTO(alert_export) export = NULL;
	struct alert_batch *memory = copy_memory(world, &saved);
	struct stored_alert alert;
	struct error error;
	char path[PATH_MAX];
	int r;

	snprintf(path, sizeof(path), "%s/saved", world->folder);
	unlink(path);
	assert_ok(history_file_create(path, &file, &error));
	assert_ok(alert_export_new(&saved, memory, &export));
	while ((r = alert_export_next(export, world->store, &alert, &error)) > 0)
		if (r != ALERT_EXPORT_AGAIN)
			assert_ok(history_file_add_alert(file, &alert, &error));
	assert_ok(r);
	assert_ok(history_file_finish(file, &error));
	history_file_free(TAKE_PTR(file));
	assert_ok(history_store_open_file(path, ignore_notice, NULL, &store, &error));
	return ask(&asked, NULL, store);
}

static uint64_t step_of(const struct world *world, const struct expected *firing, size_t piece)
{
	return (uint64_t)(world->offsets[firing->boot] - firing->pieces[piece].offset);
}

static bool is_wanted(const struct world *world, const struct expected *firing,
                      const struct alert_request *request)
{
	for (size_t i = 0; i < firing->n_pieces; i++) {
		uint64_t step = request->as_recorded ? 0 : step_of(world, firing, i);

		if (firing->pieces[i].since + step <= request->until_usec &&
		    firing->pieces[i].until + step >= request->since_usec)
			return true;
	}
	return false;
}

static uint64_t number_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* Takes the answer. The steps of a saved file come from its samples, and this has none. */
static size_t check(const struct world *world, const struct alert_request *request, json_t *answer,
                    bool has_steps)
{
	const json_t *firings = json_object_get(answer, "firings");
	size_t count = 0;

	for (size_t i = 0; i < world->n_firings; i++) {
		const struct expected *firing = &world->firings[i];
		size_t last = firing->n_pieces - 1;
		const json_t *got;

		if (!is_wanted(world, firing, request))
			continue;
		got = json_array_get(firings, count++);
		assert_string_equal(text_of(got, "key"), firing->key);
		assert_string_equal(text_of(got, "state"), firing->state);
		assert_string_equal(text_of(got, "rule"), "page-faults > 0");
		assert_int_equal(number_of(got, "sinceUsec"), firing->pieces[0].since);
		assert_int_equal(number_of(got, "untilUsec"), firing->pieces[last].until);
		assert_int_equal(number_of(got, "durationUsec"),
		                 firing->pieces[last].until + step_of(world, firing, last) -
		                         firing->pieces[0].since - step_of(world, firing, 0));
		if (has_steps)
			assert_int_equal(number_of(got, "clockStepUsec"),
			                 step_of(world, firing, 0));
	}
	assert_int_equal(json_array_size(firings), count);
	assert_int_equal(number_of(answer, "lostRecords"), 0);
	json_decref(answer);
	return count;
}

/* At an edge of some firing, a microsecond off it, or somewhere near. */
static uint64_t random_time(const struct world *world, uint64_t *seed, bool as_recorded)
{
	const struct expected *firing = &world->firings[test_random(seed) % world->n_firings];
	size_t i = test_random(seed) % firing->n_pieces;
	uint64_t spread = test_random(seed) % 2 ? 1 : 600 * USEC_PER_SEC;

	return (test_random(seed) % 2 ? firing->pieces[i].since : firing->pieces[i].until) +
	       (as_recorded ? 0 : step_of(world, firing, i)) +
	       test_random(seed) % (2 * spread + 1) - spread;
}

static struct alert_request random_request(const struct world *world, uint64_t *seed)
{
	bool as_recorded = test_random(seed) % 2;
	uint64_t a = random_time(world, seed, as_recorded);
	uint64_t b = test_random(seed) % 2 ? a : random_time(world, seed, as_recorded);

	return (struct alert_request){ test_random(seed) % 2 ? "test" : NULL,
		                       test_random(seed) % 16 ? MIN(a, b) : 0,
		                       test_random(seed) % 16 ? MAX(a, b) : UINT64_MAX,
		                       as_recorded };
}

#define N_ROWS 5

static void live_randomly(struct world *world, uint64_t *seed, bool steps, size_t *n_checked)
{
	/* One flaps, and one changes hardly ever. */
	static const unsigned odds[N_ROWS] = { 2, 3, 20, 150, 450 };

	memset(world->busy, true, N_ROWS);
	for (unsigned i = 0; i < 1250; i++) {
		int64_t step = (int64_t)(test_random(seed) % 4000) * 1000000 - 1999500000;
		uint64_t luck = test_random(seed) % 500;

		for (size_t row = 0; row < N_ROWS; row++)
			world->busy[row] ^= test_random(seed) % odds[row] == 0;
		tick(world, (1 + test_random(seed) % 20) * USEC_PER_SEC,
		     steps && test_random(seed) % 200 == 0 ? step : 0);
		if (luck < 6) {
			commit(world, luck < 4);
		} else if (luck < 20) {
			restart(world);
		} else if (luck == 20 && world->boot + 1 < MAX_BOOTS) {
			reboot(world);
			for (size_t row = 0; row < N_ROWS; row++)
				test_samples_add_row(&world->samples, row,
				                     (char[]){ '0' + row, 0 });
		} else if (luck < 32 && world->n_firings > 0) {
			struct alert_request request = random_request(world, seed);

			*n_checked += check(world, &request, ask_daemon(world, request), true);
		}
	}
	tick(world, USEC_PER_SEC, 0);
}

static void test_every_range_has_exactly_what_fired_in_it(UNUSED void **state)
{
	size_t n_checked = 0;

	for (uint64_t round = 1; round <= 4; round++) {
		AUTO_CLEAR(world) world = { 0 };
		bool steps = round > 1;
		uint64_t seed = round;

		start(&world, N_ROWS);
		live_randomly(&world, &seed, steps, &n_checked);
		for (unsigned i = 0; i < 6; i++) {
			struct alert_request saved = random_request(&world, &seed), asked = saved;

			/* Without steps, one may ask a file for a part of it, or for all. */
			if (!steps && i % 2)
				asked.since_usec = asked.until_usec = saved.since_usec ?: 1;
			else
				asked = (struct alert_request){ .until_usec = UINT64_MAX };
			if (steps)
				saved.as_recorded = false;
			n_checked += check(&world, asked.since_usec ? &asked : &saved,
			                   ask_saved_file(&world, saved, asked), !steps);
		}
	}
	assert_true(n_checked > 5000);
}

static void test_records_that_are_dropped_are_counted(UNUSED void **state)
{
	struct alert_request all = { .until_usec = UINT64_MAX };
	AUTO_CLEAR(world) world = { 0 };
	bool *busy = world.busy;
	uint64_t n_records = 0, last;

	start(&world, STORM_ROWS);
	busy[0] = busy[1] = true;
	tick(&world, USEC_PER_SEC, 0);
	commit(&world, true);
	/* The end of row 1's firing is dropped, and row 0's goes on. */
	busy[1] = false;
	for (unsigned i = 0; i < 8; i++) {
		memset(busy + 2, i % 2 == 0, STORM_ROWS - 2);
		tick(&world, USEC_PER_SEC, 0);
	}
	last = alert_ring_last_number(alerts_ring(world.alerts));
	for (unsigned stored = 0; stored < 2; stored++) {
		json_auto_t *answer = ask_daemon(&world, all);
		const json_t *firings = json_object_get(answer, "firings");
		uint64_t previous = 0;

		assert_string_equal(text_of(json_array_get(firings, 0), "state"), "firing");
		assert_string_equal(text_of(json_array_get(firings, 1), "state"), "unknown");
		assert_int_equal(number_of(json_array_get(firings, 1), "durationUsec"), 0);
		for (size_t i = 0; i < json_array_size(firings); i++) {
			assert_true(number_of(json_array_get(firings, i), "number") > previous);
			previous = number_of(json_array_get(firings, i), "number");
		}
		commit(&world, true);
		n_records = history_store_alert_run_at(world.store, 0)->range.n_samples;
		assert_true(n_records < last);
		assert_int_equal(number_of(answer, "lostRecords"), last - n_records);
	}
}

static void test_an_export_lets_others_at_the_disk_between_its_records(UNUSED void **state)
{
	struct alert_request request = { .until_usec = UINT64_MAX };
	AUTO_CLEAR(world) world = { 0 };
	AUTO(alert_export) export = NULL;
	struct alert_batch *memory;
	struct stored_alert alert;
	struct error error;
	size_t n_calls = 0;

	start(&world, STORM_ROWS);
	memset(world.busy, true, STORM_ROWS);
	tick(&world, USEC_PER_SEC, 0);
	commit(&world, true);
	tick(&world, USEC_PER_SEC, 0);
	request.since_usec = world.samples.sample.time_usec;
	memory = copy_memory(&world, &request);
	assert_ok(alert_export_new(&request, memory, &export));
	while (alert_export_next(export, world.store, &alert, &error) == ALERT_EXPORT_AGAIN)
		n_calls++;
	assert_true(n_calls > STORM_ROWS / 100);
}

static void test_memory_alone_says_how_far_back_it_is_whole(UNUSED void **state)
{
	struct alert_request request = { .until_usec = UINT64_MAX };
	AUTO_CLEAR(world) world = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	json_auto_t *answer = NULL;

	start(&world, 2);
	alert_ring_hold(alerts_ring(world.alerts), 0);
	world.busy[0] = true;
	for (unsigned i = 0; i < 3000; i++) {
		world.busy[1] = i % 2;
		tick(&world, USEC_PER_SEC, 0);
	}
	alert_ring_save(alerts_ring(world.alerts), &saved);
	assert_in_range(saved.size, ALERT_RING_BYTES - 200, ALERT_RING_BYTES + 200);

	answer = ask(&request, copy_memory(&world, &request), NULL);
	request.since_usec = number_of(json_object_get(answer, "keptSinceUsec"), "test");
	assert_true(request.since_usec > world.firings[1].pieces[0].until);
	assert_true(check(&world, &request, ask(&request, copy_memory(&world, &request), NULL),
	                  true) > 500);
}

static void test_a_firing_keeps_its_rule_and_unit_when_the_rule_goes(UNUSED void **state)
{
	struct alert_request all = { .until_usec = UINT64_MAX };
	AUTO_CLEAR(world) world = { 0 };
	struct set_config *with_rule;
	json_auto_t *answer = NULL;
	const json_t *firing;

	start(&world, 0);
	alerts_free(world.alerts);
	test_samples_reload(&world.samples,
	                    "event.wait = cpu-wait/hist/\nalert.slow = max(wait) > 0");
	with_rule = set_config_ref(world.samples.config);
	begin_boot(&world);
	test_samples_add_row(&world.samples, 0, "a");
	test_samples_tick(&world.samples, USEC_PER_SEC);
	test_samples_count_bucket(&world.samples, 0, 0, 1023, 1);
	alerts_judge(world.alerts, test_samples_done(&world.samples), NULL, NULL);
	test_samples_reload(&world.samples, "events = cs");
	restart(&world);
	set_config_unref(with_rule);
	test_samples_tick(&world.samples, USEC_PER_SEC);
	alerts_judge(world.alerts, test_samples_done(&world.samples), NULL, NULL);

	answer = ask(&all, copy_memory(&world, &all), NULL);
	firing = json_array_get(json_object_get(answer, "firings"), 0);
	assert_string_equal(text_of(firing, "state"), "resolved");
	assert_string_equal(text_of(firing, "rule"), "max(wait) > 0");
	assert_string_equal(text_of(firing, "unit"), "s");
}

static void test_records_allocate_nothing(UNUSED void **state)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	struct alerts *alerts;
	size_t n_allocations = 0;

	test_count_allocations();
	test_samples_start(&samples, KEYS);
	test_samples_add_row(&samples, 0, "a");
	assert_ok(alerts_new(samples.config, NULL, &alerts));
	alert_ring_hold(alerts_ring(alerts), KEEP_USEC);
	for (unsigned i = 0; i < 50000; i++) {
		size_t before;

		test_samples_tick(&samples, USEC_PER_SEC);
		test_samples_count(&samples, 0, 0, i % 2 == 0);
		test_samples_done(&samples);
		before = test_count_allocations();
		alerts_judge(alerts, &samples.sample, NULL, NULL);
		n_allocations += i > 0 ? test_count_allocations() - before : 0;
	}
	assert_true(alert_ring_last_number(alerts_ring(alerts)) >= 50000);
	alerts_free(alerts);
	assert_int_equal(n_allocations, 0);
}

static void test_a_damaged_ring_is_refused_or_works(UNUSED void **state)
{
	struct alert_request request = { .until_usec = UINT64_MAX };
	AUTO_CLEAR(world) world = { 0 };
	AUTO_CLEAR(buffer) saved = { 0 };
	size_t n_refused = 0;

	start(&world, 2);
	world.busy[0] = true;
	for (unsigned i = 0; i < 4; i++) {
		world.busy[1] = i % 2;
		tick(&world, USEC_PER_SEC, 0);
	}
	alert_ring_save(alerts_ring(world.alerts), &saved);
	for (size_t i = 0; i < saved.size; i++) {
		AUTO(alert_batch) batch = alert_batch_new("test", "1");
		AUTO(alert_ring) ring = NULL;
		int r;

		assert_ok(alert_ring_new(&ring));
		saved.data[i] ^= (char)0x81;
		r = alert_ring_load(ring, &(struct snapshot){ saved.data, saved.size });
		saved.data[i] ^= (char)0x81;
		n_refused += r == -EBADMSG;
		if (r == -EBADMSG)
			continue;
		assert_ok(r ?: alert_ring_copy(ring, 0, batch));
		json_decref(ask(&request, TAKE_PTR(batch), NULL));
	}
	assert_true(n_refused > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_range_has_exactly_what_fired_in_it),
		cmocka_unit_test(test_records_that_are_dropped_are_counted),
		cmocka_unit_test(test_an_export_lets_others_at_the_disk_between_its_records),
		cmocka_unit_test(test_memory_alone_says_how_far_back_it_is_whole),
		cmocka_unit_test(test_a_firing_keeps_its_rule_and_unit_when_the_rule_goes),
		cmocka_unit_test(test_records_allocate_nothing),
		cmocka_unit_test(test_a_damaged_ring_is_refused_or_works),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
