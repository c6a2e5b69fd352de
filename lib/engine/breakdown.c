#include "engine/breakdown.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

void breakdown_clear(struct breakdown *breakdown)
{
	for (size_t i = 0; i < breakdown->n_parts; i++)
		free(breakdown->parts[i].name);
	free(breakdown->parts);
	free(breakdown->buckets);
	*breakdown = (struct breakdown){ 0 };
}

/* Looks for `name` or, if that is NULL, for `bound`. *ret_index is where it is or would go. */
static HOT bool locate(const struct subtotal *list, size_t count, const char *name, uint64_t bound,
                       size_t *ret_index)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		int order = name ? strcmp(name, list[middle].name)
		                 : (bound > list[middle].bound) - (bound < list[middle].bound);

		if (order == 0) {
			*ret_index = middle;
			return true;
		}
		if (order > 0)
			low = middle + 1;
		else
			high = middle;
	}
	*ret_index = low;
	return false;
}

static struct subtotal *insert(struct subtotal *list, size_t *count, size_t index,
                               struct subtotal subtotal)
{
	memmove(list + index + 1, list + index, ((*count)++ - index) * sizeof(*list));
	list[index] = subtotal;
	return &list[index];
}

HOT struct subtotal *breakdown_find_part(const struct breakdown *breakdown, const char *name)
{
	size_t index;

	return locate(breakdown->parts, breakdown->n_parts, name, 0, &index)
	               ? &breakdown->parts[index]
	               : NULL;
}

HOT struct subtotal *breakdown_get_part(struct breakdown *breakdown, const char *name)
{
	size_t index;
	char *copy;

	if (locate(breakdown->parts, breakdown->n_parts, name, 0, &index))
		return &breakdown->parts[index];
	if (ARRAY_RESERVE(breakdown->parts, breakdown->parts_capacity, breakdown->n_parts + 1) < 0)
		return NULL;
	copy = strdup(name);
	return copy ? insert(breakdown->parts, &breakdown->n_parts, index,
	                     (struct subtotal){ .name = copy })
	            : NULL;
}

HOT struct subtotal *breakdown_get_bucket(struct breakdown *breakdown, uint64_t bound)
{
	size_t index;

	if (locate(breakdown->buckets, breakdown->n_buckets, NULL, bound, &index))
		return &breakdown->buckets[index];
	if (ARRAY_RESERVE(breakdown->buckets, breakdown->buckets_capacity,
	                  breakdown->n_buckets + 1) < 0)
		return NULL;
	return insert(breakdown->buckets, &breakdown->n_buckets, index,
	              (struct subtotal){ .bound = bound });
}
