#include "engine/bpf/growth.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/param.h>

struct growth {
	/* Copies of the ledger's. */
	int indexes_fd, stacks_fd, planes_fd;
	unsigned n_old_blocks, n_old_planes;

	unsigned n_blocks, n_planes;
	/* Only the new planes have fds here. */
	struct ledger_block blocks[LEDGER_BLOCKS];
};

void growth_free(struct growth *growth)
{
	if (!growth)
		return;
	auto_close(&growth->indexes_fd);
	auto_close(&growth->stacks_fd);
	auto_close(&growth->planes_fd);
	for (unsigned i = 0; i < growth->n_blocks; i++)
		for (unsigned plane = 0; plane < growth->n_planes; plane++)
			auto_close(&growth->blocks[i].fds[plane]);
	free(growth);
}

int growth_new(const struct ledger *ledger, size_t n_rows, unsigned n_planes, struct growth **ret)
{
	unsigned n_blocks = ledger->n_blocks + (n_rows > 0);
	AUTO(growth) growth = NULL;

	if (n_blocks > LEDGER_BLOCKS || n_planes > LEDGER_PLANES || n_rows >> LEDGER_OFFSET_BITS)
		return -ENOSPC;
	growth = malloc(sizeof(*growth));
	if (!growth)
		return -ENOMEM;
	*growth = (struct growth){
		.indexes_fd = fcntl(ledger->fds[MAP_INDEXES], F_DUPFD_CLOEXEC, 3),
		.stacks_fd = fcntl(ledger->fds[MAP_STACKS], F_DUPFD_CLOEXEC, 3),
		.planes_fd = fcntl(ledger->fds[MAP_PLANES], F_DUPFD_CLOEXEC, 3),
		.n_old_blocks = ledger->n_blocks,
		.n_old_planes = ledger->n_planes,
		.n_blocks = n_blocks,
		.n_planes = MAX(n_planes, ledger->n_planes),
	};
	for (unsigned i = 0; i < n_blocks; i++) {
		growth->blocks[i].size = i < ledger->n_blocks ? ledger->blocks[i].size : n_rows;
		memset(growth->blocks[i].fds, -1, sizeof(growth->blocks[i].fds));
	}
	if (growth->indexes_fd < 0 || growth->stacks_fd < 0 || growth->planes_fd < 0)
		return -EMFILE;
	*ret = TAKE_PTR(growth);
	return 0;
}

static int add_planes(struct growth *growth, unsigned index)
{
	struct ledger_block *block = &growth->blocks[index];
	unsigned plane = index < growth->n_old_blocks ? growth->n_old_planes : 0;
	int r = 0;

	for (; r == 0 && plane < growth->n_planes; plane++) {
		__u32 key = index * LEDGER_PLANES + plane;
		int fd = block_map_new(BLOCK_PLANE, block->size);

		if (fd < 0)
			return fd;
		block->fds[plane] = fd;
		r = bpf_map_update_elem(growth->planes_fd, &key, &fd, BPF_ANY);
	}
	return r;
}

/* The maps of maps hold these two, and only the programs touch them. */
static int add_index_and_stack(const struct growth *growth, __u32 block)
{
	unsigned size = growth->blocks[block].size;
	AUTO_CLOSE int index = block_map_new(BLOCK_INDEX, size);
	AUTO_CLOSE int stack = block_map_new(BLOCK_STACK, size);
	int r = MIN(MIN(index, stack), 0);

	for (unsigned offset = size; r == 0 && offset > 0; offset--) {
		int row = LEDGER_ROW(block, offset - 1);

		r = bpf_map_update_elem(stack, NULL, &row, BPF_ANY);
	}
	r = r ?: bpf_map_update_elem(growth->indexes_fd, &block, &index, BPF_ANY);
	return r ?: bpf_map_update_elem(growth->stacks_fd, &block, &stack, BPF_ANY);
}

int growth_run(struct growth *growth)
{
	int r = 0;

	for (unsigned i = 0; r == 0 && i < growth->n_blocks; i++)
		r = add_planes(growth, i);
	if (r < 0 || growth->n_blocks == growth->n_old_blocks)
		return r;
	return add_index_and_stack(growth, growth->n_old_blocks);
}

/* Maps as much of the new planes as is mapped of the old ones. */
static int widen_blocks(const struct growth *growth, struct ledger *ledger)
{
	for (unsigned i = 0; growth->n_planes > ledger->n_planes && i < ledger->n_blocks; i++) {
		struct ledger_block *block = &ledger->blocks[i], wide = *block;
		int r;

		for (unsigned plane = ledger->n_planes; plane < growth->n_planes; plane++)
			wide.fds[plane] = growth->blocks[i].fds[plane];
		r = ledger_block_map(&wide, growth->n_planes, wide.n_mapped);
		if (r < 0)
			return r;
		memcpy(block->planes, wide.planes, sizeof(block->planes));
	}
	return 0;
}

int growth_apply(struct growth *growth, struct ledger *ledger)
{
	int r = widen_blocks(growth, ledger);

	if (r < 0)
		return r;
	ledger->capacity = 0;
	for (unsigned i = 0; i < growth->n_blocks; i++) {
		struct ledger_block *block = &ledger->blocks[i];

		block->size = growth->blocks[i].size;
		ledger->capacity += block->size;
		for (unsigned plane = 0; plane < growth->n_planes; plane++)
			if (growth->blocks[i].fds[plane] >= 0)
				block->fds[plane] = TAKE_FD(growth->blocks[i].fds[plane]);
	}
	ledger->n_planes = growth->n_planes;
	ledger->control->n_blocks = ledger->n_blocks = growth->n_blocks;
	return 0;
}
