/*
 * The walks give samples, and this file merges them into steps and writes those. The last reply of
 * a call must say that it is the last, so each is held back until the next has been made.
 */
#include "history/query.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/param.h>

#include "history/describe.h"
#include "history/ring_walk.h"
#include "history/store_walk.h"
#include "set/merge.h"
#include "set/sample_json.h"

/* For the punctuation of a reply's parameters, and `skipped`. */
#define FRAME_BYTES 64

/*
 * A merge keeps the rows that have gone, so a step ends early once they have this many values,
 * metrics, parts and buckets. Stored summaries have a limit of their own.
 */
#define GONE_VALUE_LIMIT 20000

struct history_query {
	struct history_request request;
	char *name;
	json_t *set;
	size_t max_bytes;

	struct history_position position;
	struct store_walk *store_walk;
	struct history_reader *ring_reader;
	bool store_ended;
	/* A walk has given it a sample. */
	bool has_begun;

	/* The step that is begun is in one of the two, or `merge` is NULL. */
	struct merge *sums, *summaries, *merge;
	uint64_t step_number;
	uint64_t step_first_seq;
	uint64_t n_gone_values;
	/* The ticks that are missing before it. */
	uint64_t skipped;

	struct sample_encoder encoder;
	struct sample_differ differ;
	/* The last reply that was written left the client with all rows of its sample. */
	bool has_all_rows;
	struct buffer held;
	/* Just past the sample of the held reply, and of the one before. */
	struct history_position held_end, appended_end;
	/* Of the last sample that was written. */
	uint64_t generation;
	/* It has read blocks or parts, whose memory malloc would keep. */
	bool large;
};

int history_query_new(const struct history_request *request, const json_t *set, size_t max_bytes,
                      struct history_query **ret)
{
	AUTO(history_query) query = calloc(1, sizeof(*query));

	if (!query)
		return -ENOMEM;
	query->request = *request;
	query->request.set = query->name = strdup(request->set);
	query->set = json_deep_copy(set);
	query->max_bytes = max_bytes;
	if (!query->name || !query->set ||
	    store_walk_new(&query->request, &query->position, &query->store_walk) < 0 ||
	    history_reader_new(&query->ring_reader) < 0 || merge_new(&query->sums) < 0 ||
	    merge_new_summary(&query->summaries) < 0)
		return -ENOMEM;
	*ret = TAKE_PTR(query);
	return 0;
}

void history_query_free(struct history_query *query)
{
	bool large;

	if (!query)
		return;
	large = query->large;
	store_walk_free(query->store_walk);
	history_reader_free(query->ring_reader);
	merge_free(query->sums);
	merge_free(query->summaries);
	sample_encoder_clear(&query->encoder);
	sample_differ_clear(&query->differ);
	buffer_clear(&query->held);
	json_decref(query->set);
	free(query->name);
	free(query);
	if (large)
		malloc_trim(0);
}

struct history_position *history_query_position(struct history_query *query)
{
	return &query->position;
}

struct history_position history_query_appended(const struct history_query *query)
{
	return query->appended_end;
}

static int add_text(const char *text, size_t size, void *out)
{
	buffer_add(out, text, size);
	return 0;
}

static void write_set(const json_t *set, struct buffer *out)
{
	buffer_add_string(out, "\"set\":");
	if (json_dump_callback(set, add_text, out, JSON_COMPACT) < 0)
		out->failed = true;
}

static json_t *describe(const struct history_query *query, const struct layout *layout)
{
	static const char *const shared[] = { "keepUsec", "kept" };
	const struct history_present *present = &query->request.present;
	json_auto_t *set = NULL;

	if (layout->generation == present->generation && strcmp(layout->epoch, present->epoch) == 0)
		return json_incref(query->set);
	set = history_describe_layout(layout);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
		json_t *member = json_object_get(query->set, shared[i]);

		if (member && json_object_set(set, shared[i], member) < 0)
			return NULL;
	}
	return TAKE_PTR(set);
}

/* Returns whether there was one. */
static bool release_held(struct history_query *query, struct buffer *out)
{
	if (query->held.size == 0)
		return false;
	buffer_add(out, query->held.data, query->held.size);
	buffer_reset(&query->held);
	query->appended_end = query->held_end;
	return true;
}

static void encode_sample(struct history_query *query, const struct sample *sample,
                          size_t max_bytes, struct buffer *out)
{
	const struct sample_diff *diff =
	        query->request.changed_only ? sample_differ_next(&query->differ, sample) : NULL;

	if (!diff || !query->has_all_rows ||
	    !sample_encode_diff(&query->encoder, sample, diff, max_bytes, out))
		query->has_all_rows = sample_encode(&query->encoder, sample, max_bytes, out);
}

static int write_sample(struct history_query *query, const struct sample *sample,
                        struct buffer *out)
{
	const struct layout *layout = sample->layout;
	struct buffer *reply = &query->held;
	size_t room;

	release_held(query, out);
	buffer_add_char(reply, '{');
	if (layout->generation != query->generation ||
	    strcmp(layout->epoch, query->held_end.epoch) != 0) {
		json_auto_t *set = describe(query, layout);

		write_set(set, reply);
		buffer_add_char(reply, ',');
	}
	if (query->skipped > 0)
		buffer_printf(reply, "\"skipped\":%" PRIu64 ",", TAKE(query->skipped, 0));
	buffer_add_string(reply, "\"sample\":");
	room = query->max_bytes - MIN(reply->size + FRAME_BYTES, query->max_bytes / 2);
	encode_sample(query, sample, room, reply);
	buffer_add_char(reply, '}');

	query->generation = layout->generation;
	position_enter(&query->held_end, layout->epoch);
	query->held_end.given_seq = sample->seq;
	query->held_end.next_seq = sample->seq + 1;
	return reply->failed || out->failed ? -ENOMEM : 0;
}

static int end_step(struct history_query *query, struct buffer *out)
{
	query->n_gone_values = 0;
	return write_sample(query, merge_take(TAKE_PTR(query->merge)), out);
}

/* Without `summaries`, a step is a number of ticks. */
static bool completes_step(const struct history_request *request, uint64_t first_seq,
                           const struct sample *sample)
{
	uint64_t interval = MAX(sample->layout->interval_usec, 1);

	return !request->summaries &&
	       (request->step_usec == 0 ||
	        sample->seq - first_seq >= (request->step_usec - 1) / interval);
}

/* How many ticks are missing since the last sample, up to this one of the position's epoch. */
static uint64_t count_skipped(const struct history_query *query, uint64_t seq)
{
	const struct history_position *position = &query->position;

	if (!query->has_begun && position->given_seq == 0)
		return 0;
	return position->n_missing + position_shortfall(position, seq);
}

static uint64_t count_gone_values(const struct sample *sample)
{
	const struct sample_changes *changed = sample->changed;
	const struct layout *layout = sample->layout;
	uint64_t count = 0;

	for (size_t r = 0; r < sample_n_listed(sample, changed); r++) {
		const struct sample_row *row = &sample->rows[sample_listed_index(changed, r)];

		for (size_t i = 0; row->gone && i < layout->n_events; i++) {
			const struct breakdown *breakdown = row->values[i].breakdown;

			count += breakdown ? breakdown->n_parts + breakdown->n_buckets : 0;
		}
		count += row->gone ? layout->n_events + layout->n_metrics : 0;
	}
	return count;
}

/* Writes one reply at most. If a step must end first, the sample is left for the next call. */
static int use_sample(struct history_query *query, const struct sample *sample, struct buffer *out)
{
	const struct history_request *request = &query->request;
	struct history_position *position = &query->position;
	struct merge *merge =
	        request->summaries || sample->is_summary ? query->summaries : query->sums;
	uint64_t number =
	        request->summaries ? step_number(sample->time_usec, request->step_usec) : 0;

	if (query->merge &&
	    (merge != query->merge || number != query->step_number ||
	     query->n_gone_values >= GONE_VALUE_LIMIT || !merge_accepts(merge, sample)))
		return end_step(query, out);
	query->skipped += count_skipped(query, MAX(sample->first_seq, 1) - 1);
	query->has_begun = true;
	position->n_missing = 0;
	position->given_seq = sample->seq;
	position->next_seq = sample->seq + 1;
	query->large |= sample->layout->has_breakdowns;

	if (!query->merge && completes_step(request, sample->first_seq, sample))
		return write_sample(query, sample, out);
	if (!query->merge)
		query->step_first_seq = sample->first_seq;
	if (merge_add(merge, sample) < 0)
		return -ENOMEM;
	query->merge = merge;
	query->n_gone_values += count_gone_values(sample);
	query->step_number = number;
	return completes_step(request, query->step_first_seq, sample) ? end_step(query, out) : 0;
}

int history_query_read_store(struct history_query *query, struct history_store *store,
                             struct buffer *out, struct error *error)
{
	struct sample sample;
	int r = store_walk_next(query->store_walk, store, &sample, error);

	query->large = true;
	if (r == WALK_SAMPLE && use_sample(query, &sample, out) < 0)
		return error_no_memory(error);
	return r < 0 ? r : r != WALK_END;
}

int history_query_read_ring(struct history_query *query, const struct history *ring,
                            struct buffer *out)
{
	struct sample sample;
	int r = ring_walk_next(&query->request, &query->position, query->ring_reader, ring,
	                       &sample);

	if (r == WALK_SAMPLE && use_sample(query, &sample, out) < 0)
		return -ENOMEM;
	return r < 0 ? r : r != WALK_END;
}

/* How many ticks are missing between the last sample and the end of the range. */
static uint64_t skipped_at_end(const struct history_query *query)
{
	const struct history_position *position = &query->position;
	const struct history_present *present = &query->request.present;
	uint64_t last = position_is_present(position, present) && present->seq >= present->first_seq
	                        ? present->seq
	                        : position->promised_seq;

	return count_skipped(query, last);
}

int history_query_finish(struct history_query *query, struct buffer *out)
{
	uint64_t skipped = skipped_at_end(query);
	size_t size = out->size;

	if (query->merge && end_step(query, out) < 0)
		return -ENOMEM;
	if (out->size > size)
		return 1;
	if (release_held(query, out))
		return out->failed ? -ENOMEM : skipped > 0;
	buffer_add_char(out, '{');
	if (skipped > 0)
		buffer_printf(out, "\"skipped\":%" PRIu64, skipped);
	else
		write_set(query->set, out);
	buffer_add_char(out, '}');
	return out->failed ? -ENOMEM : 0;
}

int history_query_next(struct history_query *query, struct history_store *store, struct buffer *out,
                       struct error *error)
{
	size_t size = out->size;
	int r;

	while (!query->store_ended && out->size == size) {
		r = history_query_read_store(query, store, out, error);
		if (r < 0)
			return r;
		query->store_ended = r == 0;
	}
	r = out->size > size ? 1 : history_query_finish(query, out);
	return r < 0 ? error_no_memory(error) : r;
}
