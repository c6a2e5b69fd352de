/* Finds a row's parts and buckets by number, which JSON objects cannot. Their counts stay there. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Of one event that has any. The strings are borrowed from the JSON. */
struct client_subtotals {
	const char *event;
	const char **parts;
	size_t n_parts;
	/* Ascending. */
	uint64_t *bounds;
	size_t n_buckets;
	struct client_subtotals *next;
};

/* Adds those of a row's `values` to the list; free it even after a failure. -EBADMSG or -ENOMEM. */
int client_subtotals_parse(struct client_subtotals **list, json_t *values);
void client_subtotals_free(struct client_subtotals *list);

/* NULL if the event has none. */
const struct client_subtotals *client_subtotals_find(const struct client_subtotals *list,
                                                     const char *event);
