#include "client/subtotals.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"

/* Only in the one spelling by which it is looked up later. */
static bool parse_bound(const char *text, uint64_t *ret)
{
	if (!*text || text[strspn(text, "0123456789")] || (text[0] == '0' && text[1]))
		return false;
	errno = 0;
	*ret = strtoull(text, NULL, 10);
	return errno == 0;
}

static int compare_bounds(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static int list_keys(struct client_subtotals *subtotals, json_t *parts, json_t *buckets)
{
	subtotals->parts = calloc(json_object_size(parts) + 1, sizeof(*subtotals->parts));
	subtotals->bounds = calloc(json_object_size(buckets) + 1, sizeof(*subtotals->bounds));
	if (!subtotals->parts || !subtotals->bounds)
		return -ENOMEM;
	for (void *at = json_object_iter(parts); at; at = json_object_iter_next(parts, at))
		subtotals->parts[subtotals->n_parts++] = json_object_iter_key(at);
	for (void *at = json_object_iter(buckets); at; at = json_object_iter_next(buckets, at))
		if (!parse_bound(json_object_iter_key(at),
		                 &subtotals->bounds[subtotals->n_buckets++]))
			return -EBADMSG;
	qsort(subtotals->bounds, subtotals->n_buckets, sizeof(*subtotals->bounds), compare_bounds);
	return 0;
}

int client_subtotals_parse(struct client_subtotals **list, json_t *values)
{
	int r = 0;

	for (void *at = json_object_iter(values); r == 0 && at;
	     at = json_object_iter_next(values, at)) {
		json_t *parts = json_object_get(json_object_iter_value(at), "parts");
		json_t *buckets = json_object_get(json_object_iter_value(at), "buckets");
		struct client_subtotals *subtotals;

		if (json_object_size(parts) == 0 && json_object_size(buckets) == 0)
			continue;
		subtotals = calloc(1, sizeof(*subtotals));
		if (!subtotals)
			return -ENOMEM;
		subtotals->event = json_object_iter_key(at);
		subtotals->next = TAKE(*list, subtotals);
		r = list_keys(subtotals, parts, buckets);
	}
	return r;
}

void client_subtotals_free(struct client_subtotals *list)
{
	while (list) {
		free(list->parts);
		free(list->bounds);
		free(TAKE(list, list->next));
	}
}

const struct client_subtotals *client_subtotals_find(const struct client_subtotals *list,
                                                     const char *event)
{
	while (list && strcmp(list->event, event) != 0)
		list = list->next;
	return list;
}
