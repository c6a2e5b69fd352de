#include "set/merge_breakdowns.h"

#include <errno.h>

#include "base/array.h"
#include "engine/value.h"

#define JSON_LIMIT ((size_t)16 << 20)
#define SUBTOTAL_JSON_BYTES (sizeof("\"\":{\"delta\":1,\"total\":1}") - 1)
/* Rows that churn would in time leave every index with the room of the largest. */
#define KEPT_ROOM_LIMIT ((size_t)1 << 20)

void merge_breakdowns_clear(struct merge_breakdowns *merged)
{
	for (size_t i = 0; i < merged->capacity; i++) {
		free(merged->sums[i].parts);
		free(merged->sums[i].buckets);
	}
	free(merged->sums);
	name_table_clear(&merged->names);
	*merged = (struct merge_breakdowns){ 0 };
}

void merge_breakdowns_reset(struct merge_breakdowns *merged)
{
	if (merged->room > KEPT_ROOM_LIMIT)
		merge_breakdowns_clear(merged);
	for (size_t i = 0; i < merged->capacity; i++) {
		merged->sums[i].n_parts = merged->sums[i].n_buckets = 0;
		merged->sums[i].sampled = merged->sums[i].estimated = false;
	}
	name_table_reset(&merged->names);
	merged->json_bytes = 0;
}

bool merge_breakdowns_are_full(const struct merge_breakdowns *merged)
{
	return merged->json_bytes > JSON_LIMIT;
}

/* The parts or the buckets of one sum. */
struct list {
	struct subtotal **entries;
	size_t *count, *capacity;
	bool named;
};

static int compare(const struct merge_breakdowns *merged, struct list list, size_t index,
                   const struct subtotal *other)
{
	uint64_t ours = (*list.entries)[index].bound;

	if (list.named)
		return strcmp(name_table_get(&merged->names, ours), other->name);
	return (ours > other->bound) - (ours < other->bound);
}

static int insert(struct merge_breakdowns *merged, struct list list, size_t index,
                  const struct subtotal *from)
{
	int number = list.named ? name_table_add(&merged->names, from->name) : 0;
	size_t old_capacity = *list.capacity;
	struct subtotal *entry;

	if (number < 0 || ARRAY_RESERVE(*list.entries, *list.capacity, *list.count + 1) < 0)
		return -ENOMEM;
	entry = *list.entries + index;
	memmove(entry + 1, entry, ((*list.count)++ - index) * sizeof(*entry));
	*entry = (struct subtotal){ .bound = list.named ? (uint64_t)number : from->bound };
	merged->room += *list.capacity - old_capacity;
	merged->json_bytes += SUBTOTAL_JSON_BYTES + (list.named ? strlen(from->name) : 1);
	return 0;
}

/* Both are in order, so one pass over each will do. */
static int add_list(struct merge_breakdowns *merged, struct list list, const struct subtotal *from,
                    size_t count)
{
	size_t index = 0;

	for (size_t i = 0; i < count; i++) {
		struct subtotal *sum;
		int order = 1;

		if (from[i].delta == 0)
			continue;
		while (index < *list.count && (order = compare(merged, list, index, &from[i])) < 0)
			index++;
		if (order != 0 && insert(merged, list, index, &from[i]) < 0)
			return -ENOMEM;
		sum = *list.entries + index++;
		sum->delta = (sum->delta + from[i].delta) & TOTAL_MASK;
		sum->total = from[i].total;
	}
	return 0;
}

static bool has_part_delta(const struct breakdown *breakdown)
{
	for (size_t i = 0; i < breakdown->n_parts; i++)
		if (breakdown->parts[i].delta > 0)
			return true;
	return false;
}

int merge_breakdowns_add(struct merge_breakdowns *merged, size_t index,
                         const struct breakdown *breakdown)
{
	struct breakdown *sum;
	struct list parts, buckets;

	if (ARRAY_RESERVE(merged->sums, merged->capacity, index + 1) < 0)
		return -ENOMEM;
	sum = &merged->sums[index];
	if (breakdown->estimated && has_part_delta(breakdown)) {
		sum->sampled |= breakdown->sampled;
		sum->estimated = true;
	}
	parts = (struct list){ &sum->parts, &sum->n_parts, &sum->parts_capacity, true };
	buckets = (struct list){ &sum->buckets, &sum->n_buckets, &sum->buckets_capacity, false };
	return add_list(merged, parts, breakdown->parts, breakdown->n_parts)
	               ?: add_list(merged, buckets, breakdown->buckets, breakdown->n_buckets);
}

const struct breakdown *merge_breakdowns_lend(struct merge_breakdowns *merged, size_t index)
{
	struct breakdown *sum = index < merged->capacity ? &merged->sums[index] : NULL;

	if (!sum || sum->n_parts + sum->n_buckets == 0)
		return NULL;
	for (size_t i = 0; i < sum->n_parts; i++)
		sum->parts[i].name = name_table_get(&merged->names, sum->parts[i].bound);
	return sum;
}
