/* The maps, and finding, taking and freeing rows in them. */
#pragma once

#include "abi.h"
#include "kernel.bpf.h"

const volatile struct ledger_options options;

struct ledger_control control;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct ledger_cpu));
} cpus SEC(".maps");

/* At cpu * LEDGER_WORDS + word. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(map_flags, BPF_F_PRESERVE_ELEMS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} events SEC(".maps");

#define MAP_OF_MAPS(name, count)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                          \
		__uint(max_entries, count);                                                        \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name SEC(".maps")

/* For each block: a hash from keys to rows, a stack of free rows, and its planes. */
MAP_OF_MAPS(indexes, LEDGER_BLOCKS);
MAP_OF_MAPS(stacks, LEDGER_BLOCKS);
MAP_OF_MAPS(planes, (LEDGER_BLOCKS * LEDGER_PLANES));

static __always_inline void *lookup(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct ledger_cpu *this_cpu(void)
{
	return lookup(&cpus, bpf_get_smp_processor_id());
}

static __always_inline void *row_cell(__u32 row, __u32 plane)
{
	void *cells = lookup(&planes, LEDGER_ROW_BLOCK(row) * LEDGER_PLANES + plane);

	return cells ? lookup(cells, LEDGER_ROW_OFFSET(row)) : NULL;
}

/* Rows. Those that return one return -1 for none. */

__noinline int row_find(__u64 key)
{
	for (__u32 block = 0; block < LEDGER_BLOCKS && block < control.n_blocks; block++) {
		void *index = lookup(&indexes, block);
		int *row = index ? bpf_map_lookup_elem(index, &key) : NULL;

		if (row)
			return *row;
	}
	return -1;
}

/* Takes a row that the caller then describes and gives to row_publish(). */
__noinline int row_take(void)
{
	for (__u32 block = 0; block < LEDGER_BLOCKS && block < control.n_blocks; block++) {
		void *stack = lookup(&stacks, block);
		int row = -1;

		if (stack && bpf_map_pop_elem(stack, &row) == 0)
			return row;
	}
	return -1;
}

__noinline int row_release(__u32 row)
{
	struct ledger_header *header = row_cell(row, 0);
	void *stack = lookup(&stacks, LEDGER_ROW_BLOCK(row));

	if (!header || !stack)
		return -1;
	header->state = LEDGER_ROW_FREE;
	return bpf_map_push_elem(stack, &row, 0);
}

__noinline int row_publish(int row, __u64 key, __u32 state)
{
	struct ledger_header *header = row_cell(row, 0);
	void *index = lookup(&indexes, LEDGER_ROW_BLOCK((__u32)row));

	if (!header || !index)
		return -1;
	header->key = key;
	header->from_birth = state == LEDGER_ROW_UNCLAIMED;
	if (bpf_map_update_elem(index, &key, &row, BPF_NOEXIST) == 0) {
		header->state = state;
		return row;
	}
	/* Another thread of the process got there first, on another CPU. */
	row_release(row);
	return row_find(key);
}
