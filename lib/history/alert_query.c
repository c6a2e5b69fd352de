#include "history/alert_query.h"

#include <sys/param.h>

#include "history/alert_json.h"
#include "history/alert_walk.h"
#include "history/clock_steps.h"

/* A reply ends with the firing that takes it past this. */
#define REPLY_BYTES (64 << 10)
#define STEPS_PER_CALL 32

struct cursor {
	struct alert_walk walk;
	/* Its walk has a firing that is not in a reply yet. */
	bool has_firing;
};

struct alert_query {
	struct alert_request request;
	char *set;
	struct alert_batch *memory;

	/* These three are made by the first call. There is a cursor for each source. */
	struct alert_sources sources;
	struct cursor *cursors;
	json_t *kept;
	/* The Firings for the next reply, with commas between them. */
	struct buffer firings;
};

int alert_query_new(const struct alert_request *request, struct alert_batch *memory,
                    struct alert_query **ret)
{
	AUTO(alert_query) query = calloc(1, sizeof(*query));

	if (!query) {
		alert_batch_free(memory);
		return -ENOMEM;
	}
	query->memory = memory;
	query->request = *request;
	if (request->set && !(query->request.set = query->set = strdup(request->set)))
		return -ENOMEM;
	*ret = TAKE_PTR(query);
	return 0;
}

void alert_query_free(struct alert_query *query)
{
	if (!query)
		return;
	for (size_t i = 0; query->cursors && i < query->sources.count; i++)
		alert_walk_clear(&query->cursors[i].walk);
	free(query->cursors);
	alert_sources_clear(&query->sources);
	alert_batch_free(query->memory);
	json_decref(query->kept);
	buffer_clear(&query->firings);
	free(query->set);
	free(query);
}

static int note_kept(struct alert_query *query, const char *set, uint64_t since_usec)
{
	const json_t *known = json_object_get(query->kept, set);
	json_int_t since = (json_int_t)MIN(since_usec, INT64_MAX);

	if (!alert_request_has_set(&query->request, set) ||
	    (known && json_integer_value(known) <= since))
		return 0;
	return json_object_set_new(query->kept, set, json_integer(since)) < 0 ? -ENOMEM : 0;
}

/* Alerts stay on disk for as long as any sample does. */
static int note_kept_samples(struct alert_query *query, const struct stored_set *set)
{
	const struct history_present now = { query->request.clock, query->request.now_usec };
	AUTO_FREE int64_t *steps = history_clock_steps(set, &now);

	if (!steps)
		return -ENOMEM;
	return note_kept(query, set->name,
	                 time_add_step(history_run_range(&set->runs[0]).since_usec, steps[0]));
}

static void forget_sets_without_alerts(struct alert_query *query)
{
	for (const struct alert_batch *batch = query->memory; batch; batch = batch->next) {
		bool has_alerts = !batch->live || batch->has_rules;

		for (size_t i = 0; !has_alerts && i < query->sources.count; i++)
			has_alerts = strcmp(query->sources.sources[i].set, batch->set) == 0;
		if (!has_alerts)
			json_object_del(query->kept, batch->set);
	}
}

static int begin(struct alert_query *query, struct history_store *store)
{
	int r = alert_sources_find(&query->sources, &query->request, query->memory, store);
	const struct stored_set *set;

	query->kept = json_object();
	query->cursors = calloc(query->sources.count + 1, sizeof(*query->cursors));
	if (r < 0 || !query->kept || !query->cursors)
		return -ENOMEM;
	for (const struct alert_batch *batch = query->memory; r == 0 && batch; batch = batch->next)
		r = batch->live ? note_kept(query, batch->set, batch->since_usec) : 0;
	for (size_t i = 0; r == 0 && store && (set = history_store_set_at(store, i)); i++)
		r = note_kept_samples(query, set);
	for (size_t i = 0; r == 0 && i < query->sources.count; i++) {
		const struct alert_source *source = &query->sources.sources[i];

		alert_walk_init(&query->cursors[i].walk, source, &query->request);
		r = note_kept(query, source->set, source->spans[0].since_usec);
	}
	forget_sets_without_alerts(query);
	return r;
}

static uint64_t since_of(const struct cursor *cursor)
{
	return alert_source_since(cursor->walk.source, &cursor->walk.firing.record);
}

/* One that must look for its next firing; or else the one with the oldest; or NULL at the end. */
static struct cursor *next_cursor(const struct alert_query *query)
{
	struct cursor *oldest = NULL;

	for (size_t i = 0; i < query->sources.count; i++) {
		struct cursor *cursor = &query->cursors[i];

		if (!cursor->has_firing && !alert_walk_is_done(&cursor->walk))
			return cursor;
		if (cursor->has_firing && (!oldest || since_of(cursor) < since_of(oldest)))
			oldest = cursor;
	}
	return oldest;
}

static int advance(struct alert_query *query, struct cursor *cursor, struct history_store *store,
                   struct error *error)
{
	const struct alert_source *source = cursor->walk.source;
	const struct alert_record *last = &cursor->walk.firing.record;
	int r;

	if (!TAKE(cursor->has_firing, false)) {
		r = alert_walk_step(&cursor->walk, store, error);
		cursor->has_firing =
		        r > 0 && r & ALERT_WALK_FIRING && alert_walk_wants_firing(&cursor->walk);
		return MIN(r, 0);
	}
	if (query->firings.size > 0)
		buffer_add_char(&query->firings, ',');
	r = alert_json_add_firing(source->set, source->epoch, last,
	                          alert_source_step(source, alert_record_since_clock(last)),
	                          alert_source_step(source, last->clock), &query->firings);
	return r < 0 ? error_no_memory(error) : 0;
}

static void add_reply(struct alert_query *query, bool is_last, struct buffer *out)
{
	uint64_t lost = 0;

	buffer_add_string(out, "{\"firings\":[");
	buffer_add(out, query->firings.data, TAKE(query->firings.size, 0));
	buffer_add_char(out, ']');
	if (is_last) {
		buffer_add_string(out, ",\"keptSinceUsec\":");
		alert_json_add(out, json_incref(query->kept));
		for (size_t i = 0; i < query->sources.count; i++)
			lost += query->cursors[i].walk.lost;
	}
	if (lost > 0)
		buffer_printf(out, ",\"lostRecords\":%lld", (long long)MIN(lost, INT64_MAX));
	buffer_add_char(out, '}');
}

int alert_query_next(struct alert_query *query, struct history_store *store, struct buffer *out,
                     struct error *error)
{
	struct cursor *cursor;

	if (!query->cursors && begin(query, store) < 0)
		return error_no_memory(error);
	for (unsigned steps = 0; (cursor = next_cursor(query)); steps++) {
		int r;

		if (query->firings.size >= REPLY_BYTES)
			break;
		if (steps == STEPS_PER_CALL)
			return 1;
		r = advance(query, cursor, store, error);
		if (r < 0)
			return r;
	}
	add_reply(query, !cursor, out);
	return out->failed ? error_no_memory(error) : cursor != NULL;
}
