#include "set/name_table.h"

#include <errno.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/digest.h"

void name_table_clear(struct name_table *table)
{
	buffer_clear(&table->texts);
	free(table->offsets);
	free(table->slots);
	*table = (struct name_table){ 0 };
}

void name_table_reset(struct name_table *table)
{
	buffer_reset(&table->texts);
	if (TAKE(table->count, 0) > 0)
		memset(table->slots, 0, table->n_slots * sizeof(*table->slots));
}

static uint32_t *find_slot(const struct name_table *table, const char *name)
{
	uint64_t digest = digest_add(DIGEST_INITIAL, name, strlen(name));

	for (size_t place = (size_t)(digest ^ digest >> 32);; place++) {
		uint32_t *slot = &table->slots[place & (table->n_slots - 1)];

		if (*slot == 0 || strcmp(name_table_get(table, *slot - 1), name) == 0)
			return slot;
	}
}

static int grow_slots(struct name_table *table)
{
	size_t n_slots = MAX(table->n_slots * 2, 64);
	uint32_t *slots = n_slots <= INT32_MAX ? calloc(n_slots, sizeof(*slots)) : NULL;

	if (!slots)
		return -ENOMEM;
	free(table->slots);
	table->slots = slots;
	table->n_slots = n_slots;
	for (size_t i = 0; i < table->count; i++)
		*find_slot(table, name_table_get(table, i)) = (uint32_t)i + 1;
	return 0;
}

int name_table_add(struct name_table *table, const char *name)
{
	uint32_t *slot;

	if (table->count * 2 >= table->n_slots && grow_slots(table) < 0)
		return -ENOMEM;
	slot = find_slot(table, name);
	if (*slot == 0) {
		if (ARRAY_RESERVE(table->offsets, table->offsets_capacity, table->count + 1) < 0)
			return -ENOMEM;
		table->offsets[table->count] = table->texts.size;
		buffer_add(&table->texts, name, strlen(name) + 1);
		if (table->texts.failed)
			return -ENOMEM;
		*slot = (uint32_t)++table->count;
	}
	return (int)*slot - 1;
}
