/* The daemon's side of one table of cells. It is read through shared memory, with no system call.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/bpf/measure/abi.h"

struct cell_table {
	int fd;
	size_t cell_size;
	/* Mapped pages are resident, so only the head and this many cells are. */
	char *memory;
	size_t n_mapped;
};

/* Returns the fd of an empty table. It blocks, and is safe on any thread. */
int cell_table_create(size_t cell_size, size_t capacity, uint64_t number);

/* Takes the fd on success. -ESTALE unless it is that table. */
int cell_table_init(struct cell_table *table, int fd, size_t cell_size, uint64_t number);

/* Returns the fd, for the caller to close. */
int cell_table_clear(struct cell_table *table);

static inline const volatile struct table_head *cell_table_head(const struct cell_table *table)
{
	return (const volatile struct table_head *)(void *)table->memory;
}

/* Makes all the cells readable, and returns how many there are. Pointers do not outlast it. */
int cell_table_map(struct cell_table *table);

static inline const struct cell *cell_table_cell(const struct cell_table *table, size_t index)
{
	return (const struct cell *)(void *)(table->memory + (1 + index) * table->cell_size);
}
