/* The maps; and finding, making and ending accounts. A slot of -1 is none. */
#pragma once

#include "../abi.h"
#include "types.bpf.h"

const volatile struct bpf_options options;

struct bpf_control control;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct bpf_cpu));
} cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} ring SEC(".maps");

#define MAP_OF_MAPS(name, count)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                          \
		__uint(max_entries, count);                                                        \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name SEC(".maps")

/* For each block: a hash from keys to slots, a stack of free slots, and its arrays. */
MAP_OF_MAPS(indexes, BLOCK_LIMIT);
MAP_OF_MAPS(stacks, BLOCK_LIMIT);
MAP_OF_MAPS(headers, BLOCK_LIMIT);
MAP_OF_MAPS(names, TABLE_BLOCKS);
MAP_OF_MAPS(planes, (BLOCK_LIMIT * PLANE_LIMIT));

#define FOR_EACH_BLOCK(block, table)                                                               \
	for (__u32 i_ = 0, block = ((table)&1) * TABLE_BLOCKS;                                     \
	     i_ < TABLE_BLOCKS && i_ < control.n_blocks[(table)&1]; i_++, block++)

static __always_inline void *lookup(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline void *lookup_inner(void *maps, __u32 map, __u32 slot)
{
	void *inner = lookup(maps, map);

	return inner ? lookup(inner, SLOT_OFFSET(slot)) : NULL;
}

static __always_inline struct bpf_cpu *this_cpu(void)
{
	return lookup(&cpus, bpf_get_smp_processor_id());
}

static __always_inline struct account_header *header_of(int slot)
{
	return slot >= 0 ? lookup_inner(&headers, SLOT_BLOCK(slot), slot) : NULL;
}

/*
 * Other CPUs see the stores before it ahead of those after it, which arm64 does not promise by
 * itself. Linux 5.15 has no instruction for that there, but an unlock followed by a lock will do,
 * and a peek takes the stack's lock.
 */
static __always_inline void order_stores(void)
{
	void *stack = lookup(&stacks, 0);
	int slot;

	if (!stack)
		return;
	bpf_map_peek_elem(stack, &slot);
	bpf_map_peek_elem(stack, &slot);
}

/* Call it after the change. The byte is mostly set already, and then no CPU loses its cache line.
 */
static __always_inline void touch(__u32 slot)
{
	volatile __u8 *byte = &control.touched[slot >= SLOT(TABLE_BLOCKS, 0U)][TOUCH_INDEX(slot)];

	barrier();
	if (!*byte)
		*byte = 1;
}

__noinline __u64 id_of(int slot)
{
	const struct account_header *header = header_of(slot);

	return header ? header->id : 0;
}

/* Wakes the daemon. It does no harm to hear of a birth twice. */
__noinline int ask_for_verdict(__u64 id)
{
	__u64 record = id | (__u64)RECORD_BORN << RECORD_TYPE_SHIFT;

	return bpf_ringbuf_output(&ring, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
}

/* The headers tell the daemon everything, so a full ring only costs it a look at all of them. */
__noinline int announce(__u64 id, __u64 type)
{
	__u64 record = id | type << RECORD_TYPE_SHIFT;
	int wake = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) % RING_WAKE_BYTES >=
	           RING_WAKE_BYTES - 64;

	if (bpf_ringbuf_output(&ring, &record, sizeof(record),
	                       wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) < 0) {
		order_stores();
		control.ring_overflowed = 1;
	}
	return 0;
}

static __always_inline int tasks_are_lost(void)
{
	return control.n_losses[TABLE_TASKS] != control.n_mended[TABLE_TASKS];
}

static __always_inline int note_loss(__u32 table)
{
	if (table == TABLE_TASKS && !tasks_are_lost())
		control.lost_since_nsec = bpf_ktime_get_boot_ns();
	__sync_fetch_and_add(&control.n_losses[table & 1], 1);
	return -1;
}

__noinline int index_find(__u32 table, __u64 key)
{
	FOR_EACH_BLOCK (block, table) {
		void *index = lookup(&indexes, block);
		int *slot = index ? bpf_map_lookup_elem(index, &key) : NULL;

		if (slot)
			return *slot;
	}
	return -1;
}

/* A hash reuses an element at once, so one that another CPU has just replaced can mislead. */
static __always_inline struct account_header *account_find(__u32 table, __u64 key)
{
	struct account_header *header = header_of(index_find(table, key));

	if (header && header->key != key)
		header = header_of(index_find(table, key));
	return header;
}

/* Takes a slot, for the caller to describe and then to publish. */
__noinline int account_take(__u32 table, __u32 kind, __u64 key)
{
	struct account_header *header;
	int slot = -1;
	__u64 use;

	FOR_EACH_BLOCK (block, table) {
		void *stack = lookup(&stacks, block);

		if (stack && bpf_map_pop_elem(stack, &slot) == 0)
			break;
		slot = -1;
	}
	header = header_of(slot);
	if (!header)
		return note_loss(table);
	use = (header->id >> 32) % (ID_USE_LIMIT - 1) + 1;
	/* First, so that a reader who holds the last id does not take what follows for its. */
	*(volatile __u64 *)&header->id = use << 32 | (__u32)slot;
	order_stores();
	__builtin_memset(&header->key, 0, sizeof(*header) - sizeof(header->id));
	header->key = key;
	header->kind = kind;
	header->detail = control.detail[table & 1];
	header->created_nsec = bpf_ktime_get_boot_ns();
	return slot;
}

/* Its sums must be 0. */
__noinline int account_free(int slot)
{
	struct account_header *header = header_of(slot);
	void *stack = lookup(&stacks, SLOT_BLOCK((__u32)slot));

	if (!header || !stack)
		return -1;
	header->live = 0;
	return bpf_map_push_elem(stack, &slot, 0);
}

static __always_inline void open_account(struct account_header *header)
{
	order_stores();
	header->live = 1;
	announce(header->id, RECORD_BORN);
}

static __always_inline void close_account(struct account_header *header)
{
	/* Whoever sees the end must see the births before it. */
	order_stores();
	header->ended_nsec = bpf_ktime_get_boot_ns();
	announce(header->id, RECORD_ENDED);
}

/* Returns the slot; or frees it and returns -1, if another CPU has been first with its key. */
__noinline int account_publish(int slot)
{
	struct account_header *header = header_of(slot);
	long r = -E2BIG;
	__u64 key;

	if (!header)
		return -1;
	key = header->key;
	FOR_EACH_BLOCK (block, SLOT_TABLE((__u32)slot)) {
		void *index = lookup(&indexes, block);

		r = index ? (int)bpf_map_update_elem(index, &key, &slot, BPF_NOEXIST) : -E2BIG;
		if (r != -E2BIG)
			break;
	}
	if (r < 0) {
		account_free(slot);
		return index_find(SLOT_TABLE((__u32)slot), key) < 0
		               ? note_loss(SLOT_TABLE((__u32)slot))
		               : -1;
	}
	open_account(header);
	return slot;
}

/*
 * Publishes an account in the place of another, with no moment at which its key has none. Of two
 * CPUs that try at once, at most one finds `superseded` at 1. The other's change is a loss, if
 * it `matters`.
 */
__noinline int account_replace(int old_slot, int slot, int matters)
{
	struct account_header *old = header_of(old_slot), *header = header_of(slot);
	long r = -1;
	__u64 key;

	if (!old || !header)
		return -1;
	key = header->key;
	header->previous = old->id;
	__sync_fetch_and_add(&old->superseded, 1);
	FOR_EACH_BLOCK (block, TABLE_TASKS) {
		void *index = lookup(&indexes, block);

		if (!index || *(volatile __u32 *)&old->superseded != 1)
			break;
		r = (int)bpf_map_update_elem(index, &key, &slot, BPF_EXIST);
		if (r == 0)
			break;
	}
	if (r < 0) {
		__sync_fetch_and_add(&old->superseded, -1);
		account_free(slot);
		if (!matters)
			return -1;
		old->outdated = 1;
		return note_loss(TABLE_TASKS);
	}
	open_account(header);
	close_account(old);
	return slot;
}

__noinline int account_end(int slot)
{
	struct account_header *header = header_of(slot);
	__u64 key;

	if (!header || header->ended_nsec)
		return 0;
	key = header->key;
	FOR_EACH_BLOCK (block, SLOT_TABLE((__u32)slot)) {
		void *index = lookup(&indexes, block);
		const int *found = index ? bpf_map_lookup_elem(index, &key) : NULL;

		if (found && *found == slot)
			bpf_map_delete_elem(index, &key);
	}
	close_account(header);
	return 0;
}

/* A slice of it may have been charged to the wrong side of a move or a rename. */
__noinline int account_blur(int slot)
{
	struct account_header *header = header_of(slot);

	if (!header)
		return 0;
	__sync_fetch_and_add(&header->n_blurred, 1);
	order_stores();
	__sync_fetch_and_add(&control.n_blurred, 1);
	return 0;
}
