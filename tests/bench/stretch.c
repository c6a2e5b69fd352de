/*
 * stretch FOLDER <PLAN: stores a recording of a few servers as many services over a long time.
 * history.py makes the plan, and docs/performance.md gives the method. It prints JSON.
 */
#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <sys/param.h>

#include "history/store.h"
#include "support/samples.h"
#include "support/test.h"

#define SHORTEST_SLICE 8
#define LONGEST_SLICE 40

/* Each factor lies between its inverse and itself. */
#define SERVICE_FACTOR 2.0
#define SLICE_FACTOR 1.2
#define NOISE 0.02

struct plan {
	const char *set, *config;
	json_int_t n_services, n_ticks, start_usec, ticks_per_commit, boot, offset_usec;
	/* Each is [tick, service, the delta of the first event]. */
	json_t *bursts;
	/* Before the first tick, by server and then event. */
	json_t *totals;

	size_t n_recorded, n_servers, n_events;
	/* By tick, then server, then event. */
	uint64_t *deltas;
	uint64_t *lateness_usec;
};

struct service {
	char unit[32];
	double size, factor;
	/* What is left of its slice of the recording. */
	size_t tick, end;
};

static uint64_t number_at(const json_t *array, size_t index)
{
	return (uint64_t)json_integer_value(json_array_get(array, index));
}

static void read_plan(json_t *json, struct plan *plan)
{
	json_t *ticks, *lateness;
	json_error_t error;
	uint64_t *next;

	if (json_unpack_ex(json, &error, 0,
	                   "{s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "set",
	                   &plan->set, "config", &plan->config, "services", &plan->n_services,
	                   "ticks", &plan->n_ticks, "start", &plan->start_usec, "commit",
	                   &plan->ticks_per_commit, "boot", &plan->boot, "offset",
	                   &plan->offset_usec, "bursts", &plan->bursts, "recording", &ticks,
	                   "totals", &plan->totals, "lateness", &lateness) < 0)
		errx(1, "%s", error.text);
	plan->n_recorded = json_array_size(ticks);
	plan->n_servers = json_array_size(json_array_get(ticks, 0));
	plan->n_events = json_array_size(json_array_get(json_array_get(ticks, 0), 0));
	if (plan->n_recorded < LONGEST_SLICE || plan->n_events == 0)
		errx(1, "a recording needs at least %d ticks", LONGEST_SLICE);
	next = plan->deltas =
	        calloc(plan->n_recorded * plan->n_servers * plan->n_events, sizeof(*plan->deltas));
	plan->lateness_usec = calloc(plan->n_recorded, sizeof(*plan->lateness_usec));
	if (!plan->deltas || !plan->lateness_usec)
		err(1, "calloc");
	for (size_t t = 0; t < plan->n_recorded; t++) {
		plan->lateness_usec[t] = number_at(lateness, t);
		for (size_t s = 0; s < plan->n_servers; s++)
			for (size_t e = 0; e < plan->n_events; e++)
				*next++ = number_at(json_array_get(json_array_get(ticks, t), s), e);
	}
}

static const uint64_t *recorded(const struct plan *plan, size_t tick, size_t row)
{
	return plan->deltas + (tick * plan->n_servers + row % plan->n_servers) * plan->n_events;
}

/* From 0 up to 1. */
static double chance(uint64_t *seed)
{
	return (double)(test_random(seed) >> 11) * 0x1p-53;
}

static struct service *start(struct test_samples *samples, const struct plan *plan, size_t n_rows,
                             uint64_t *seed)
{
	struct service *services = calloc(n_rows, sizeof(*services));

	if (!services)
		err(1, "calloc");
	test_samples_start(samples, plan->config);
	free(TAKE(samples->sample.layout->set, strdup(plan->set)));
	assert_non_null(samples->sample.layout->set);
	samples->sample.time_usec = (uint64_t)plan->start_usec;
	samples->sample.clock = (struct wall_clock){ (uint64_t)plan->boot, plan->offset_usec };
	for (size_t r = 0; r < n_rows; r++) {
		struct sample_row *row;
		char key[64];

		snprintf(services[r].unit, sizeof(services[r].unit), "s%zu.service", r);
		snprintf(key, sizeof(key), "system.slice/%s", services[r].unit);
		services[r].size = pow(SERVICE_FACTOR, 2 * chance(seed) - 1);
		row = test_samples_add_row(samples, r, key);
		row->labels[LABEL_UNIT] = services[r].unit;
		row->id = 1000 + 19 * r;
		for (size_t e = 0, first = r % plan->n_servers * plan->n_events; e < plan->n_events;
		     e++)
			row->values[e].total =
			        (uint64_t)((double)number_at(plan->totals, first + e) *
			                   services[r].size);
	}
	return services;
}

static void begin_tick(struct test_samples *samples, const struct plan *plan, size_t like)
{
	uint64_t due_usec = (uint64_t)plan->start_usec + (samples->sample.seq + 1) * USEC_PER_SEC;

	test_samples_tick(samples,
	                  due_usec + plan->lateness_usec[like] - samples->sample.time_usec);
}

/* The size of the recording as it is, in one block. */
static size_t recording_bytes(const struct plan *plan)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	AUTO_CLEAR(buffer) block = { 0 };
	AUTO(block_writer) writer = NULL;
	AUTO_FREE UNUSED struct service *services =
	        start(&samples, plan, plan->n_servers, &(uint64_t){ 0 });

	assert_ok(block_writer_new(&writer));
	for (size_t t = 0; t < plan->n_recorded; t++) {
		begin_tick(&samples, plan, t);
		for (size_t r = 0; r < plan->n_servers; r++)
			for (size_t e = 0; e < plan->n_events; e++)
				test_samples_count(&samples, r, e, recorded(plan, t, r)[e]);
		assert_ok(block_writer_add(writer, TIER_TICKS, &samples.sample));
	}
	assert_ok(block_writer_take(writer, false, &block));
	return block.size;
}

static void count_service(struct test_samples *samples, const struct plan *plan, size_t row,
                          struct service *service, uint64_t *seed)
{
	const uint64_t *deltas;

	if (service->tick == service->end) {
		size_t length =
		        SHORTEST_SLICE + test_random(seed) % (LONGEST_SLICE - SHORTEST_SLICE + 1);

		service->tick = test_random(seed) % (plan->n_recorded - length + 1);
		service->end = service->tick + length;
		service->factor = service->size * pow(SLICE_FACTOR, 2 * chance(seed) - 1);
	}
	deltas = recorded(plan, service->tick++, row);
	for (size_t e = 0; e < plan->n_events; e++) {
		double exact;

		if (deltas[e] == 0)
			continue;
		exact = (double)deltas[e] * service->factor * (1 + NOISE * (2 * chance(seed) - 1));
		test_samples_count(samples, row, e, (uint64_t)(exact + chance(seed)));
	}
}

/* Adds the tick's end and duration to a burst that falls in it. */
static void plant_bursts(struct test_samples *samples, const struct plan *plan)
{
	struct sample *sample = &samples->sample;
	json_t *burst;
	size_t i;

	json_array_foreach (plan->bursts, i, burst) {
		struct value *value = sample->rows[number_at(burst, 1)].values;

		if (number_at(burst, 0) != sample->seq)
			continue;
		value->total -= value->delta;
		test_samples_count(samples, number_at(burst, 1), 0, number_at(burst, 2));
		json_array_append_new(burst, json_integer((json_int_t)sample->time_usec));
		json_array_append_new(burst, json_integer((json_int_t)sample->duration_usec));
	}
}

static int settle(struct history_store *store, const struct sample *last, struct error *error)
{
	int r = history_store_commit(store, error) ?: 1;

	while (r > 0)
		r = history_store_maintain(store, last->clock, last->time_usec, error);
	return r;
}

static int fill(struct history_store *store, const struct plan *plan, struct error *error)
{
	AUTO_CLEAR(test_samples) samples = { 0 };
	uint64_t seed = 1;
	AUTO_FREE struct service *services = start(&samples, plan, (size_t)plan->n_services, &seed);
	int r = history_store_set_keep(store, plan->set, samples.config->keep_usec);

	for (json_int_t tick = 1; r >= 0 && tick <= plan->n_ticks; tick++) {
		begin_tick(&samples, plan, test_random(&seed) % plan->n_recorded);
		for (size_t row = 0; row < samples.sample.n_rows; row++)
			count_service(&samples, plan, row, &services[row], &seed);
		plant_bursts(&samples, plan);
		r = history_store_add(store, &samples.sample, error);
		if (r >= 0 && (tick % plan->ticks_per_commit == 0 || tick == plan->n_ticks))
			r = settle(store, &samples.sample, error);
	}
	return r;
}

/* Reads all the blocks of a tier back. */
static json_t *survey(struct history_store *store, enum tier tier)
{
	const struct stored_set *set = history_store_set_at(store, 0);
	uint64_t seq = 0, n_bytes = 0, n_blocks = 0, usec = 0;
	AUTO_CLEAR(buffer) block = { 0 };
	AUTO(block_reader) reader = NULL;
	struct error error;

	assert_ok(block_reader_new(&reader));
	while (history_store_read(store, set->name, set->runs[0].id, tier, seq, 0, &block, &error) >
	       0) {
		uint64_t since_usec = clock_usec(CLOCK_THREAD_CPUTIME_ID);
		const struct block_head *head;
		const struct sample *sample;

		assert_ok(block_reader_open(reader, block.data, block.size, &head));
		for (uint64_t i = 0; i < head->range.n_samples; i++)
			assert_int_equal(block_reader_next(reader, &sample), 1);
		usec += clock_usec(CLOCK_THREAD_CPUTIME_ID) - since_usec;
		seq = head->range.last_seq + 1;
		n_bytes += block.size;
		n_blocks++;
		set = history_store_set_at(store, 0);
	}
	return json_pack("{s:I, s:I, s:I}", "blocks", (json_int_t)n_blocks, "bytes",
	                 (json_int_t)n_bytes, "usec", (json_int_t)usec);
}

static void print_notice(UNUSED void *userdata, UNUSED int priority, const char *message)
{
	warnx("%s", message);
}

int main(int argc, char **argv)
{
	AUTO(history_store) store = NULL;
	struct error error = { "out of memory" };
	json_t *json, *result;
	struct plan plan;

	if (argc != 2)
		errx(2, "usage: stretch FOLDER <PLAN");
	json = json_loadf(stdin, 0, NULL);
	read_plan(json, &plan);
	if (history_store_open(argv[1], DEFAULT_STORE_MAX_BYTES, print_notice, NULL, &store,
	                       &error) < 0 ||
	    fill(store, &plan, &error) < 0)
		errx(1, "%s", error.message);
	result = json_pack("{s:I, s:O, s:{s:o, s:o, s:o}}", "recording",
	                   (json_int_t)recording_bytes(&plan), "bursts", plan.bursts, "tiers",
	                   "ticks", survey(store, TIER_TICKS), "minutes",
	                   survey(store, TIER_MINUTES), "hours", survey(store, TIER_HOURS));
	json_dumpf(result, stdout, 0);
	json_decref(result);
	json_decref(json);
	free(plan.deltas);
	free(plan.lateness_usec);
	return 0;
}
