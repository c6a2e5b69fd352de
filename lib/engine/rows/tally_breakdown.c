#include "engine/rows/tally_breakdown.h"

#include <errno.h>
#include <sys/param.h>

#include "base/array.h"

void tally_breakdown_free(struct breakdown *breakdown)
{
	if (breakdown)
		breakdown_clear(breakdown);
	free(breakdown);
}

static bool add_counts(struct subtotal *subtotal, uint64_t delta, uint64_t total)
{
	if (!subtotal)
		return false;
	subtotal->delta += delta;
	subtotal->total += total;
	return true;
}

static struct breakdown *allocate(size_t n_parts, size_t n_buckets)
{
	struct breakdown *breakdown = calloc(1, sizeof(*breakdown));

	if (breakdown &&
	    (ARRAY_RESERVE(breakdown->parts, breakdown->parts_capacity, n_parts) < 0 ||
	     ARRAY_RESERVE(breakdown->buckets, breakdown->buckets_capacity, n_buckets) < 0))
		tally_breakdown_free(TAKE_PTR(breakdown));
	return breakdown;
}

struct breakdown *tally_breakdown_copy(const struct breakdown *breakdown)
{
	const struct subtotal *parts = breakdown->parts, *buckets = breakdown->buckets;
	struct breakdown *copy = allocate(breakdown->n_parts, breakdown->n_buckets);

	for (size_t i = 0; copy && i < breakdown->n_parts; i++)
		if (!add_counts(breakdown_get_part(copy, parts[i].name), parts[i].delta,
		                parts[i].total))
			tally_breakdown_free(TAKE_PTR(copy));
	for (size_t i = 0; copy && i < breakdown->n_buckets; i++)
		copy->buckets[copy->n_buckets++] = buckets[i];
	if (copy) {
		copy->sampled = breakdown->sampled;
		copy->estimated = breakdown->estimated;
	}
	return copy;
}

HOT struct subtotal *tally_breakdown_get_part(struct breakdown *breakdown, const char *name,
                                              size_t max_keys)
{
	struct subtotal *part;

	if (breakdown->n_parts < max_keys)
		return breakdown_get_part(breakdown, name);
	part = breakdown_find_part(breakdown, name);
	if (part)
		return part;
	part = breakdown_find_part(breakdown, PART_OTHER);
	if (part && breakdown->n_parts > max_keys)
		return part;
	/* PART_OTHER does not count, so with it there is room for one more. */
	return breakdown_get_part(breakdown, part ? name : PART_OTHER);
}

HOT void tally_breakdown_zero_deltas(struct breakdown *breakdown)
{
	for (size_t i = 0; i < breakdown->n_parts; i++)
		breakdown->parts[i].delta = 0;
	for (size_t i = 0; i < breakdown->n_buckets; i++)
		breakdown->buckets[i].delta = 0;
	breakdown->sampled = false;
}

/* Those that are left with nothing go, or names that no sample has shown would use up max-keys. */
static size_t undo_deltas(struct subtotal *list, size_t count, bool named)
{
	size_t n_kept = 0;

	for (size_t i = 0; i < count; i++) {
		list[i].total -= TAKE(list[i].delta, 0);
		if (list[i].total > 0)
			list[n_kept++] = list[i];
		else if (named)
			free(list[i].name);
	}
	return n_kept;
}

void tally_breakdown_undo_deltas(struct breakdown *breakdown)
{
	breakdown->n_parts = undo_deltas(breakdown->parts, breakdown->n_parts, true);
	breakdown->n_buckets = undo_deltas(breakdown->buckets, breakdown->n_buckets, false);
	breakdown->sampled = false;
}

void tally_breakdown_wrap(struct breakdown *breakdown, uint64_t total)
{
	for (size_t i = 0; i < breakdown->n_parts; i++) {
		breakdown->parts[i].total = MIN(breakdown->parts[i].delta, total);
		total -= breakdown->parts[i].total;
	}
}

static inline void finish_subtotal(const struct subtotal *subtotal, bool with_delta, char *end,
                                   struct buffer *out)
{
	end = snapshot_write_varint(end, subtotal->total);
	if (with_delta)
		end = snapshot_write_varint(end, subtotal->delta);
	out->size = (size_t)(end - out->data);
}

HOT void tally_breakdown_save(const struct breakdown *breakdown, uint64_t serial, size_t column,
                              bool with_deltas, struct buffer *out)
{
	uint64_t flags = (with_deltas ? BREAKDOWN_HAS_DELTAS : 0) |
	                 (with_deltas && breakdown->sampled ? BREAKDOWN_SAMPLED : 0) |
	                 (breakdown->estimated ? BREAKDOWN_ESTIMATED : 0);
	const uint64_t head[] = { serial, column, flags, breakdown->n_parts, breakdown->n_buckets };
	char *end = buffer_reserve(out, ARRAY_SIZE(head) * SNAPSHOT_VARINT_MAX);

	if (!end)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		end = snapshot_write_varint(end, head[i]);
	out->size = (size_t)(end - out->data);

	for (size_t i = 0; i < breakdown->n_parts; i++) {
		const struct subtotal *part = &breakdown->parts[i];
		size_t size = strlen(part->name) + 1;

		end = buffer_reserve(out, size + 2 * SNAPSHOT_VARINT_MAX);
		if (!end)
			return;
		finish_subtotal(part, with_deltas, mempcpy(end, part->name, size), out);
	}
	for (size_t i = 0; i < breakdown->n_buckets; i++) {
		const struct subtotal *bucket = &breakdown->buckets[i];

		end = buffer_reserve(out, 3 * SNAPSHOT_VARINT_MAX);
		if (!end)
			return;
		finish_subtotal(bucket, with_deltas, snapshot_write_varint(end, bucket->bound),
		                out);
	}
}

static int compare_largest_first(const void *left, const void *right)
{
	const struct subtotal_state *a = left, *b = right;

	return (a->total < b->total) - (a->total > b->total) ?: strcmp(a->name, b->name);
}

static int restore_parts(struct breakdown *breakdown, const struct breakdown_state *saved,
                         size_t max_keys)
{
	const struct subtotal_state *parts = saved->parts;
	AUTO_FREE struct subtotal_state *sorted = NULL;

	if (saved->n_parts > max_keys) {
		sorted = calloc(saved->n_parts, sizeof(*sorted));
		if (!sorted)
			return -ENOMEM;
		parts = memcpy(sorted, parts, saved->n_parts * sizeof(*sorted));
		qsort(sorted, saved->n_parts, sizeof(*sorted), compare_largest_first);
	}
	for (size_t i = 0; i < saved->n_parts; i++)
		if (!add_counts(tally_breakdown_get_part(breakdown, parts[i].name, max_keys),
		                parts[i].delta, parts[i].total))
			return -ENOMEM;
	return 0;
}

struct breakdown *tally_breakdown_restore(const struct breakdown_state *saved, size_t max_keys)
{
	struct breakdown *breakdown = allocate(MIN(saved->n_parts, max_keys + 1), saved->n_buckets);

	if (breakdown && restore_parts(breakdown, saved, max_keys) < 0)
		tally_breakdown_free(TAKE_PTR(breakdown));
	if (!breakdown)
		return NULL;
	breakdown->sampled = saved->flags & BREAKDOWN_SAMPLED;
	breakdown->estimated = saved->flags & BREAKDOWN_ESTIMATED;
	for (size_t i = 0; i < saved->n_buckets; i++)
		breakdown->buckets[breakdown->n_buckets++] = (struct subtotal){
			.bound = saved->buckets[i].bound,
			.delta = saved->buckets[i].delta,
			.total = saved->buckets[i].total,
		};
	return breakdown;
}
