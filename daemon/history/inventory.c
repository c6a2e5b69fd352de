#include "history/inventory.h"

static bool copy_set(struct stored_set *to, const struct stored_set *from)
{
	struct history_run *runs = reallocarray(NULL, from->n_runs, sizeof(*runs));

	*to = *from;
	to->name = strdup(from->name);
	to->runs = runs;
	to->n_runs = runs ? from->n_runs : 0;
	for (size_t i = 0; i < to->n_runs; i++) {
		runs[i] = from->runs[i];
		layout_ref(runs[i].layout);
	}
	return to->name && runs;
}

struct inventory *inventory_take(struct history_store *store)
{
	AUTO(inventory) inventory = NULL;
	size_t count = 0;

	while (history_store_set_at(store, count))
		count++;
	inventory = calloc(1, sizeof(*inventory) + count * sizeof(*inventory->sets));
	if (!inventory)
		return NULL;
	inventory->bytes = history_store_bytes(store);
	for (size_t i = 0; i < count; i++)
		if (!copy_set(&inventory->sets[inventory->n_sets++],
		              history_store_set_at(store, i)))
			return NULL;
	return TAKE_PTR(inventory);
}

void inventory_free(struct inventory *inventory)
{
	for (size_t i = 0; inventory && i < inventory->n_sets; i++) {
		const struct stored_set *set = &inventory->sets[i];

		for (size_t j = 0; j < set->n_runs; j++)
			layout_unref(set->runs[j].layout);
		free((void *)set->runs);
		free((void *)set->name);
	}
	free(inventory);
}
