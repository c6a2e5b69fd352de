/*
 * Gives each different name a number, from 0 up, and keeps one copy of it. Rows share most of their
 * parts' names. Once it has held as many names before, it allocates nothing.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Start from { 0 }. */
struct name_table {
	size_t count;
	struct buffer texts;
	size_t *offsets;
	size_t offsets_capacity;
	/* Open addressing, holding a name's number + 1. */
	uint32_t *slots;
	size_t n_slots;
};

void name_table_clear(struct name_table *table);

/* Forgets the names, and keeps the memory. */
void name_table_reset(struct name_table *table);

/* Returns the name's number, which for a new one is what `count` was; or -ENOMEM. */
int name_table_add(struct name_table *table, const char *name);

/* It is good until the next is added. */
static inline char *name_table_get(const struct name_table *table, size_t number)
{
	return table->texts.data + table->offsets[number];
}
