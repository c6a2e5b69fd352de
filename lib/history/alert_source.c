#include "history/alert_source.h"

#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "history/alert_json.h"
#include "history/clock_steps.h"
#include "set/alert_ring.h"

int64_t alert_source_step(const struct alert_source *source, struct wall_clock clock)
{
	return (int64_t)((uint64_t)clock_step(clock, source->clock) + (uint64_t)source->shift_usec);
}

static uint64_t present(const struct alert_source *source, uint64_t usec, struct wall_clock clock)
{
	return time_add_step(usec, alert_source_step(source, clock));
}

uint64_t alert_source_time(const struct alert_source *source, const struct alert_record *record)
{
	return present(source, record->time_usec, record->clock);
}

uint64_t alert_source_since(const struct alert_source *source, const struct alert_record *record)
{
	return present(source, record->since_usec, alert_record_since_clock(record));
}

static struct alert_source *get_source(struct alert_sources *sources, const char *set,
                                       const char *epoch)
{
	struct alert_source *source;

	for (size_t i = sources->count; i-- > 0;) {
		source = &sources->sources[i];
		if (strcmp(source->epoch, epoch) == 0 && strcmp(source->set, set) == 0)
			return source;
	}
	if (ARRAY_RESERVE(sources->sources, sources->capacity, sources->count + 1) < 0)
		return NULL;
	source = &sources->sources[sources->count++];
	*source = (struct alert_source){ .set = strdup(set), .last_stored = INT64_MAX };
	snprintf(source->epoch, sizeof(source->epoch), "%s", epoch);
	return source->set ? source : NULL;
}

static int add_run(struct alert_sources *sources, const struct alert_run *run)
{
	struct alert_source *source = get_source(sources, run->set, run->epoch);

	if (!source || ARRAY_RESERVE(source->runs, source->runs_capacity, source->n_runs + 1) < 0)
		return -ENOMEM;
	source->runs[source->n_runs++] =
	        (struct alert_run){ .id = run->id, .clock = run->clock, .range = run->range };
	return 0;
}

/* Batches of one epoch may overlap each other, and the store. */
static int add_batch(struct alert_sources *sources, const struct alert_batch *batch)
{
	struct alert_source *source = get_source(sources, batch->set, batch->epoch);
	struct snapshot in = { batch->records.data, batch->records.size };
	struct alert_record record;

	if (!source)
		return -ENOMEM;
	/* What is stored after the copy was made has the numbers of its ALERT_CURRENT records. */
	if (batch->live)
		source->last_stored = batch->last_number;
	source->live |= batch->live;
	for (uint64_t lost = batch->lost; alert_record_load(&in, &record); lost = 0) {
		size_t count = source->n_records;

		if (count > 0 && record.number <= source->records[count - 1].number)
			continue;
		if (ARRAY_RESERVE(source->records, source->records_capacity, count + 1) < 0)
			return -ENOMEM;
		record.lost = lost;
		source->records[source->n_records++] = record;
	}
	return 0;
}

/* The records of a run, or one in memory. */
static void note_records(struct alert_source *source, struct sample_range range,
                         struct wall_clock clock)
{
	if (range.last_seq <= source->last_number)
		return;
	if (range.n_samples != range.last_seq - range.first_seq + 1)
		source->whole_from = range.last_seq;
	else if (range.first_seq > source->last_number + 1)
		source->whole_from = range.first_seq;
	if (source->n_spans == 0 || !wall_clock_equal(clock, source->end_clock))
		source->spans[source->n_spans++] =
		        (struct alert_span){ present(source, range.since_usec, clock),
			                     alert_source_step(source, clock) };
	source->last_number = range.last_seq;
	source->end_usec = range.until_usec;
	source->end_clock = clock;
}

/* Its times get the steps that History gives to the samples of its boot. */
static int find_clock(struct alert_source *source, const struct alert_request *request,
                      const struct stored_set *set)
{
	const struct history_present now = { request->clock, request->now_usec };
	AUTO_FREE int64_t *steps = NULL;

	source->clock = source->n_records > 0 ? source->records[source->n_records - 1].clock
	                                      : source->runs[source->n_runs - 1].clock;
	if (request->now_usec > 0 && source->clock.boot == request->clock.boot) {
		source->clock = request->clock;
		return 0;
	}
	for (size_t i = set ? set->n_runs : 0; i-- > 0;) {
		if (set->runs[i].clock.boot != source->clock.boot)
			continue;
		steps = history_clock_steps(set, &now);
		if (!steps)
			return -ENOMEM;
		source->clock = set->runs[i].clock;
		source->shift_usec = steps[i];
		break;
	}
	return 0;
}

/*
 * A tick is never stored before its alerts, so none changed between the last record and the last
 * tick. But ticks that go on well past a checkpoint that is not there show that records are
 * missing.
 */
static void extend_to_last_tick(struct alert_source *source, const struct stored_set *set)
{
	uint64_t last_record = present(source, source->end_usec, source->end_clock);

	for (size_t i = 0; set && i < set->n_runs; i++) {
		const struct history_run *run = &set->runs[i];
		uint64_t until = history_run_range(run).until_usec;
		uint64_t time = present(source, until, run->clock);

		if (strcmp(run->layout->epoch, source->epoch) != 0 || time <= last_record ||
		    time - last_record > ALERT_CHECKPOINT_USEC * 2)
			continue;
		source->end_usec = until;
		source->end_clock = run->clock;
	}
}

static int compare_firings(const void *a, const void *b)
{
	const struct alert_record *x = *(const struct alert_record *const *)a;
	const struct alert_record *y = *(const struct alert_record *const *)b;

	if (x->firing != y->firing)
		return x->firing < y->firing ? -1 : 1;
	return (x->number > y->number) - (x->number < y->number);
}

static int complete(struct alert_source *source, const struct alert_request *request,
                    const struct stored_set *set)
{
	struct alert_record *first = source->n_records > 0 ? source->records : NULL;

	source->spans = calloc(source->n_runs + source->n_records, sizeof(*source->spans));
	source->by_firing = calloc(source->n_records + 1, sizeof(struct alert_record *));
	if (!source->spans || !source->by_firing || find_clock(source, request, set) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < source->n_runs; i++) {
		struct sample_range range = source->runs[i].range;

		range.last_seq = MIN(range.last_seq, source->last_stored);
		note_records(source, range, source->runs[i].clock);
	}
	/* The loop may not have heard yet that the dropped ones were stored. */
	if (first)
		first->lost = MIN(first->lost,
		                  first->number - MIN(first->number, source->last_number + 1));
	for (size_t i = 0; i < source->n_records; i++) {
		const struct alert_record *r = source->by_firing[i] = &source->records[i];

		note_records(source,
		             (struct sample_range){ 1, r->number, r->number, r->time_usec,
		                                    r->time_usec },
		             r->clock);
	}
	qsort(source->by_firing, source->n_records, sizeof(struct alert_record *), compare_firings);
	if (!source->live)
		extend_to_last_tick(source, set);
	return 0;
}

static void source_clear(struct alert_source *source)
{
	free(source->set);
	free(source->spans);
	free(source->runs);
	free(source->records);
	free(source->by_firing);
}

int alert_sources_find(struct alert_sources *sources, const struct alert_request *request,
                       const struct alert_batch *memory, struct history_store *store)
{
	const struct alert_run *run;
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && store && (run = history_store_alert_run_at(store, i)); i++)
		if (alert_request_has_set(request, run->set) && run->range.n_samples > 0)
			r = add_run(sources, run);
	for (; r == 0 && memory; memory = memory->next)
		if (alert_request_has_set(request, memory->set))
			r = add_batch(sources, memory);
	for (size_t i = 0; i < sources->count; i++) {
		struct alert_source *source = &sources->sources[i];

		if (r == 0 && source->n_runs + source->n_records > 0)
			r = complete(source, request,
			             store ? history_store_find_set(store, source->set) : NULL);
		if (r == 0 && source->n_spans > 0)
			sources->sources[count++] = *source;
		else
			source_clear(source);
	}
	sources->count = count;
	return r;
}

void alert_sources_clear(struct alert_sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		source_clear(&sources->sources[i]);
	free(sources->sources);
	*sources = (struct alert_sources){ 0 };
}

void alert_item_clear(struct alert_item *item)
{
	json_decref(TAKE_PTR(item->json));
}

static int take_stored(const struct stored_alert *alert, struct alert_item *item,
                       struct error *error)
{
	int r;

	alert_item_clear(item);
	r = alert_json_decode(alert, &item->record, &item->json);
	return r == -ENOMEM ? error_no_memory(error) : r == 0;
}

static int read_run(const struct alert_source *source, const struct alert_run *run,
                    struct history_store *store, uint64_t number, uint64_t last, uint64_t time_usec,
                    struct alert_item *item, struct error *error)
{
	uint64_t step = (uint64_t)alert_source_step(source, run->clock);
	uint64_t recorded = time_usec > 0 ? time_add_step(time_usec, (int64_t)-step) : 0;
	struct stored_alert alert;
	int r = 0;

	while (r == 0 && number <= last && recorded <= run->range.until_usec) {
		r = history_store_read_alert(store, run->id, number, recorded, &alert, error);
		if (r <= 0 || alert.number < number || alert.number > last)
			return MIN(r, 0);
		r = take_stored(&alert, item, error);
		number = alert.number + 1;
	}
	return r;
}

int alert_source_read(const struct alert_source *source, struct history_store *store,
                      uint64_t number, uint64_t time_usec, struct alert_item *item,
                      struct error *error)
{
	uint64_t last = source->n_records > 0 ? source->records[0].number - 1 : source->last_stored;
	size_t low = 0, high = source->n_records;

	for (size_t i = 0; store && i < source->n_runs; i++) {
		const struct alert_run *run = &source->runs[i];
		int r = read_run(source, run, store, number, MIN(last, run->range.last_seq),
		                 time_usec, item, error);

		if (r != 0)
			return r;
	}
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct alert_record *record = &source->records[middle];

		if (record->number < number || alert_source_time(source, record) < time_usec)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == source->n_records)
		return 0;
	item->record = source->records[low];
	return 1;
}

int alert_source_read_last(const struct alert_source *source, struct history_store *store,
                           uint64_t firing, struct alert_item *item, struct error *error)
{
	size_t low = 0, high = source->n_records;
	struct stored_alert alert;
	int r = 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (source->by_firing[middle]->firing <= firing)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0 && source->by_firing[low - 1]->firing == firing) {
		item->record = *source->by_firing[low - 1];
		return 1;
	}
	for (size_t i = store ? source->n_runs : 0; r == 0 && i-- > 0;) {
		if (source->runs[i].range.last_seq < firing)
			break;
		r = history_store_read_last_alert(store, source->runs[i].id, firing, &alert, error);
		if (r > 0)
			r = take_stored(&alert, item, error);
	}
	return r;
}
