/*
 * Every number in the section is a varint. A breakdown is its row's serial, its column, its
 * flags, and how many parts and buckets follow. Each of those is a bare string or a bound, a
 * total, and maybe a delta.
 */
#include "state/breakdowns.h"

#include "base/text.h"
#include "state/records.h"

/* The least that a part or a bucket takes. */
#define SUBTOTAL_SIZE 2

static void decode_counts(struct snapshot *in, bool has_deltas, struct subtotal_state *subtotal)
{
	subtotal->total = snapshot_get_varint(in);
	subtotal->delta = has_deltas ? snapshot_get_varint(in) : 0;
	in->failed |= subtotal->delta > subtotal->total;
}

static void decode_parts(struct snapshot *in, bool has_deltas, const struct tally_state *tally)
{
	struct subtotal_state *parts = tally->breakdown->parts;
	uint64_t total = 0, delta = 0;

	for (size_t i = 0; !in->failed && i < tally->breakdown->n_parts; i++) {
		parts[i].name = snapshot_get_bare_string(in);
		decode_counts(in, has_deltas, &parts[i]);
		in->failed |= !text_is_valid(parts[i].name) ||
		              (i > 0 && strcmp(parts[i - 1].name, parts[i].name) >= 0) ||
		              __builtin_add_overflow(total, parts[i].total, &total);
		delta += parts[i].delta;
	}
	if (tally->breakdown->n_parts > 0)
		in->failed |= delta != tally->raw || total - delta != tally->total ||
		              tally->raw > INT64_MAX || tally->total > INT64_MAX;
}

static void decode_buckets(struct snapshot *in, bool has_deltas, struct breakdown_state *breakdown)
{
	struct subtotal_state *buckets = breakdown->buckets;

	for (size_t i = 0; !in->failed && i < breakdown->n_buckets; i++) {
		buckets[i].bound = snapshot_get_varint(in);
		decode_counts(in, has_deltas, &buckets[i]);
		in->failed |= buckets[i].total > INT64_MAX ||
		              (i > 0 && buckets[i - 1].bound >= buckets[i].bound);
	}
}

static void decode_breakdown(struct snapshot *in, struct arena *arena, struct tally_state *tally)
{
	uint64_t flags = snapshot_get_varint(in);
	bool has_deltas = flags & BREAKDOWN_HAS_DELTAS;
	struct breakdown_state *breakdown;

	in->failed |= tally->breakdown != NULL;
	if (!DECODE_ARRAY(in, arena, breakdown, 1, 0))
		return;
	tally->breakdown = breakdown;
	breakdown->flags = flags;
	breakdown->n_parts = snapshot_get_varint(in);
	breakdown->n_buckets = snapshot_get_varint(in);
	DECODE_ARRAY(in, arena, breakdown->parts, breakdown->n_parts, SUBTOTAL_SIZE);
	DECODE_ARRAY(in, arena, breakdown->buckets, breakdown->n_buckets, SUBTOTAL_SIZE);
	decode_parts(in, has_deltas, tally);
	decode_buckets(in, has_deltas, breakdown);
}

void decode_breakdowns(struct snapshot *in, struct arena *arena, struct engine_state *state)
{
	size_t row = 0;

	while (in->size > 0 && !in->failed) {
		uint64_t serial = snapshot_get_varint(in), column = snapshot_get_varint(in);

		/* They are in the order of the rows. */
		while (row < state->n_rows && state->rows[row].serial != serial)
			row++;
		in->failed |= row >= state->n_rows || column >= state->counters.n_columns;
		if (!in->failed)
			decode_breakdown(in, arena, &state->rows[row].tallies[column]);
	}
}
