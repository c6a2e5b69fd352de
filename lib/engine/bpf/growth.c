#include "engine/bpf/growth.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"

struct new_maps {
	unsigned size;
	/* The block itself is new, and not just some of its planes. */
	bool whole;
	int fds[BLOCK_FDS];
};

struct growth {
	/* Copies of the table's maps of maps. */
	int outer_fds[BLOCK_MAP_KINDS];
	unsigned n_old_planes, n_planes;
	struct new_maps blocks[BLOCK_LIMIT];
};

void growth_free(struct growth *growth)
{
	if (!growth)
		return;
	for (size_t i = 0; i < BLOCK_MAP_KINDS; i++)
		auto_close(&growth->outer_fds[i]);
	for (size_t block = 0; block < BLOCK_LIMIT; block++)
		for (size_t i = 0; i < BLOCK_FDS; i++)
			auto_close(&growth->blocks[block].fds[i]);
	free(growth);
}

int growth_new(const struct bpf_table *table, const size_t n_slots[TABLE_COUNT], unsigned n_planes,
               struct growth **ret)
{
	AUTO(growth) growth = calloc(1, sizeof(*growth));
	int r = 0;

	if (!growth)
		return -ENOMEM;
	growth->n_old_planes = table->n_planes;
	growth->n_planes = MAX(n_planes, table->n_planes);
	for (size_t i = 0; i < BLOCK_MAP_KINDS; i++)
		r = fd_copy(table->fds[MAP_INDEXES + i], &growth->outer_fds[i]) ?: r;
	for (size_t i = 0; i < BLOCK_LIMIT; i++) {
		growth->blocks[i].size = table->blocks[i].size;
		memset(growth->blocks[i].fds, -1, sizeof(growth->blocks[i].fds));
	}
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		if (n_slots[i] == 0)
			continue;
		if (table->n_blocks[i] == TABLE_BLOCKS)
			return -ENOSPC;
		growth->blocks[i * TABLE_BLOCKS + table->n_blocks[i]].size = n_slots[i];
		growth->blocks[i * TABLE_BLOCKS + table->n_blocks[i]].whole = true;
	}
	if (r == 0)
		*ret = TAKE_PTR(growth);
	return r;
}

static int add_map(const struct growth *growth, enum block_map kind, __u32 key, unsigned size,
                   int *fd)
{
	int r = block_map_new(kind, size);

	if (r < 0)
		return r;
	*fd = r;
	return bpf_map_update_elem(growth->outer_fds[kind], &key, fd, BPF_ANY);
}

static int add_block(struct growth *growth, unsigned index)
{
	struct new_maps *block = &growth->blocks[index];
	AUTO_CLOSE int keys = -1, stack = -1;
	int r = add_map(growth, BLOCK_INDEX, index, block->size, &keys);

	r = r ?: add_map(growth, BLOCK_STACK, index, block->size, &stack);
	r = r ?: add_map(growth, BLOCK_HEADERS, index, block->size, &block->fds[BLOCK_FD_HEADERS]);
	if (r == 0 && index < TABLE_BLOCKS)
		r = add_map(growth, BLOCK_NAMES, index, block->size, &block->fds[BLOCK_FD_NAMES]);
	/* Slots are handed out lowest first, so none has been used after the first that never was.
	 */
	for (unsigned offset = block->size; r == 0 && offset > 0; offset--)
		r = bpf_map_update_elem(stack, NULL, &(int){ SLOT(index, offset - 1) }, BPF_ANY);
	return r;
}

int growth_run(struct growth *growth)
{
	int r = 0;

	for (unsigned i = 0; r == 0 && i < BLOCK_LIMIT; i++) {
		struct new_maps *block = &growth->blocks[i];
		unsigned plane = block->whole ? 0 : growth->n_old_planes;

		if (block->whole)
			r = add_block(growth, i);
		for (; r == 0 && block->size > 0 && plane < growth->n_planes; plane++)
			r = add_map(growth, BLOCK_PLANE, i * PLANE_LIMIT + plane, block->size,
			            &block->fds[BLOCK_FD_PLANES + plane]);
	}
	return r;
}

/* Maps as much of the new planes as is mapped of the old ones. */
static int widen_block(const struct growth *growth, unsigned index, struct block *block)
{
	struct block wide = *block;
	int r;

	for (unsigned plane = growth->n_old_planes; plane < growth->n_planes; plane++)
		wide.fds[BLOCK_FD_PLANES + plane] =
		        growth->blocks[index].fds[BLOCK_FD_PLANES + plane];
	r = block_map(&wide, growth->n_planes, wide.n_mapped);
	block->headers = wide.headers;
	memcpy(block->planes, wide.planes, sizeof(block->planes));
	return r;
}

int growth_apply(struct growth *growth, struct bpf_table *table)
{
	for (unsigned i = 0; growth->n_planes > table->n_planes && i < BLOCK_LIMIT; i++)
		if (table->blocks[i].n_mapped > 0 && widen_block(growth, i, &table->blocks[i]) < 0)
			return -ENOMEM;
	for (unsigned i = 0; i < BLOCK_LIMIT; i++) {
		struct new_maps *maps = &growth->blocks[i];

		for (size_t fd = 0; fd < BLOCK_FDS; fd++)
			if (maps->fds[fd] >= 0)
				table->blocks[i].fds[fd] = TAKE_FD(maps->fds[fd]);
		if (!maps->whole)
			continue;
		table->blocks[i].size = maps->size;
		table->capacity[i / TABLE_BLOCKS] += maps->size;
		table->n_blocks[i / TABLE_BLOCKS]++;
	}
	table->n_planes = growth->n_planes;
	return 0;
}
