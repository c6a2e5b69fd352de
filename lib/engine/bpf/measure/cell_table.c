#include "engine/bpf/measure/cell_table.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* Cells are mapped this many at a time. */
#define MAPPING_STEP 512

int cell_table_create(size_t cell_size, size_t capacity, uint64_t number)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	const struct {
		struct table_head head;
		char rest[sizeof(struct cell) + KEPT_TEXT_SIZE];
	} first = { { .capacity = capacity, .number = number } };
	AUTO_CLOSE int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "counterd_cells", sizeof(__u32),
	                                   cell_size, 1 + capacity + capacity / 2, &options);
	int r = fd < 0 ? fd : bpf_map_update_elem(fd, &(__u32){ 0 }, &first, BPF_ANY);

	return r ?: TAKE_FD(fd);
}

static void unmap(struct cell_table *table)
{
	if (table->memory)
		munmap(table->memory, (1 + table->n_mapped) * table->cell_size);
}

static int remap(struct cell_table *table, size_t n_cells)
{
	void *memory =
	        mmap(NULL, (1 + n_cells) * table->cell_size, PROT_READ, MAP_SHARED, table->fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	unmap(table);
	table->memory = memory;
	table->n_mapped = n_cells;
	return 0;
}

int cell_table_init(struct cell_table *table, int fd, size_t cell_size, uint64_t number)
{
	struct cell_table made = { .fd = fd, .cell_size = cell_size };
	int r = remap(&made, 0);

	if (r < 0)
		return r == -ENOMEM ? r : -ESTALE;
	if (cell_table_head(&made)->number != number) {
		unmap(&made);
		return -ESTALE;
	}
	*table = made;
	return 0;
}

int cell_table_clear(struct cell_table *table)
{
	unmap(table);
	return TAKE(*table, (struct cell_table){ .fd = -1 }).fd;
}

HOT int cell_table_map(struct cell_table *table)
{
	size_t capacity = cell_table_head(table)->capacity;
	size_t n_cells = cell_table_head(table)->n_cells;
	int r = 0;

	n_cells = MIN(n_cells, capacity);
	if (n_cells > table->n_mapped)
		r = remap(table, MIN(roundup(n_cells, MAPPING_STEP), capacity));
	return r ?: (int)n_cells;
}
