/* Adding to cells, and finding the accounts that own them. */
#pragma once

#include "../../kernel/accounts.bpf.h"
#include "../abi.h"

/*
 * An initializer leaves padding unwritten. Before Linux 6.3 and its backports, the verifier refuses
 * a program that passes such bytes of its stack to a function or a helper.
 * The outlines of the kernel's structs are exempt, since none is ever on the stack.
 */
#pragma clang diagnostic error "-Wpadded"

#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_TASK_STORAGE 29
#define BPF_F_NO_PREALLOC 1
#define BPF_F_NO_COMMON_LRU 2
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1

#define PF_KTHREAD 0x00200000
#define ROOT_CGROUP_ID 1
#define OWNER_ANCESTORS 16

/* CPUs that add to one cell slow each other, so a plain sum has this many. */
#define VALUE_SHARDS 16

const volatile struct measure_spec spec SEC(".rodata.spec");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct measure_status));
} status SEC(".maps");

/* The table in use. */
MAP_OF_MAPS(tables, 1);

static __always_inline int lose(void)
{
	struct measure_status *totals = lookup(&status, 0);

	if (totals)
		__sync_fetch_and_add(&totals->n_losses, 1);
	return 0;
}

/* When this was first called. */
static __always_inline __u64 started_nsec(void)
{
	struct measure_status *totals = lookup(&status, 0);

	if (totals && !totals->started_nsec)
		totals->started_nsec = bpf_ktime_get_ns();
	return totals ? totals->started_nsec : 0;
}

/* `text` is an address. What cannot be read stays empty. */
static __always_inline void keep_text(char *copy, __u64 text, int is_users)
{
	__u32 size = spec.text_size;

	if (size == 0)
		return;
	if (spec.key.kind == OPERAND_BYTES) {
		bpf_probe_read_kernel(copy, spec.key.size, (void *)text);
		return;
	}
	/* An array that is full has no NUL. */
	if (spec.key.kind == OPERAND_STRING && spec.key.size < size)
		size = spec.key.size + 1;
	if (is_users)
		bpf_probe_read_user_str(copy, size, (void *)text);
	else
		bpf_probe_read_kernel_str(copy, size, (void *)text);
}

/* Returns its place, or 0 if the table is full. */
static __always_inline __u32 take_cell(struct table_head *head)
{
	__u64 place = __sync_fetch_and_add(&head->n_cells, 1) + 1;

	if (place == head->capacity / 2)
		ask_for_verdict(0);
	return place <= head->capacity ? place : 0;
}

/* `text` is the address of the key's text, if it has one. */
__noinline int cell_add(__u64 owner, __u64 tag, __u64 key, __u64 amount, __u64 text)
{
	__u64 hash = hash_mix(hash_mix(hash_mix(spec.seed, owner), tag), key);
	__u32 print = (__u32)(hash >> 32) >> CELL_NUMBER_BITS, way, place;
	void *table = lookup(&tables, 0);
	struct table_head *head = table ? lookup(table, 0) : NULL;
	struct cell_index *index;
	struct cell *cell;

	if (!head || amount == 0)
		return 0;
	index = lookup(table, 1 + head->capacity + (hash & (head->capacity / 2 - 1)));
	if (!index)
		return lose();
#pragma nounroll
	for (way = 0; way < CELL_INDEX_WAYS; way++) {
		__u32 entry = *(volatile __u32 *)&index->entries[way];

		if (entry == 0)
			break;
		if (entry >> CELL_NUMBER_BITS != print)
			continue;
		cell = lookup(table, entry & ((1U << CELL_NUMBER_BITS) - 1));
		if (cell && cell->owner == owner && cell->tag == tag && cell->key == key) {
			__sync_fetch_and_add(&cell->sum, amount);
			return 0;
		}
	}
	place = take_cell(head);
	cell = place ? lookup(table, place) : NULL;
	if (!cell)
		return lose();
	cell->owner = owner;
	cell->key = key;
	if (CELL_KIND(tag) == CELL_PART)
		keep_text(cell->text, text, !spec.pairing && spec.key.kind == OPERAND_USER_POINTER);
	/* An exchange is a barrier. */
	__sync_lock_test_and_set(&cell->tag, tag);
	__sync_fetch_and_add(&cell->sum, amount);
	/* A cell whose entry is overwritten keeps its sum, and is made again when it is needed. */
	way = (way < CELL_INDEX_WAYS ? way : place) % CELL_INDEX_WAYS;
	barrier_var(way);
	index->entries[way % CELL_INDEX_WAYS] = print << CELL_NUMBER_BITS | place;
	return 0;
}

static __always_inline __u64 tag_of(enum cell_kind kind, __u32 cpu)
{
	if (spec.by_cpu)
		return CELL_TAG(kind, cpu);
	return CELL_TAG(kind,
	                kind == CELL_VALUE && spec.grain == GRAIN_CGROUPS ? cpu % VALUE_SHARDS : 0);
}

/* Rounds up to three significant bits. It has no branches for the verifier to follow. */
static __always_inline __u64 bucket_bound(__u64 amount)
{
	__u64 below = amount - 1, spare = below >> 3;

#pragma unroll
	for (int shift = 1; shift < 64; shift *= 2)
		spare |= spare >> shift;
	return (below | spare) + 1;
}

static __always_inline void add_to_bucket(__u64 owner, __u32 cpu, __u64 amount)
{
	if (spec.hist)
		cell_add(owner, tag_of(CELL_BUCKET, cpu), bucket_bound(amount), 1, 0);
}

/* Whether some set may want what goes to this owner. */
static __always_inline int is_wanted(__u64 owner)
{
	return owner || spec.grain == GRAIN_MACHINE;
}

static __always_inline int lose_for(__u64 owner)
{
	if (is_wanted(owner))
		cell_add(owner, tag_of(CELL_LOSS, bpf_get_smp_processor_id()), 0, 1, 0);
	return 0;
}

/* The owner of this CPU's slice, so that measures and counts part at the same instants. */
static __always_inline __u64 current_owner(void)
{
	const struct account_header *header;
	const struct bpf_cpu *cpu;

	if (spec.grain == GRAIN_MACHINE)
		return 0;
	cpu = this_cpu();
	if (!cpu)
		return 0;
	header = header_of((spec.grain == GRAIN_TASKS ? *(volatile __u32 *)&cpu->owners[OWNER_TASK]
	                                              : cpu->owners[OWNER_CGROUP]) -
	                   1);
	if (!header)
		return 0;
	return header->kind == ACCOUNT_CGROUP_CPU ? header->parent : header->id;
}

static __always_inline __u64 wanted_id(const struct account_header *header)
{
	return header && header->detail != DETAIL_NONE ? header->id : 0;
}

__noinline int cgroup_slot(__u64 cgroup)
{
	return index_find(TABLE_CGROUPS, cgroup ? CGROUP_READ(cgroup, kn, id) : ROOT_CGROUP_ID);
}

/* What is nobody's goes to the root, and what a removed cgroup leaves behind to an ancestor. */
__noinline __u64 owner_of_cgroup(__u64 cgroup)
{
	for (int i = 0; i < OWNER_ANCESTORS; i++) {
		int slot = cgroup_slot(cgroup);

		if (slot >= 0)
			return wanted_id(header_of(slot));
		cgroup = (__u64)CGROUP_READ(cgroup, self.parent, cgroup);
	}
	return 0;
}

__noinline __u64 owner_of_task(__u64 task)
{
	__u64 process;

	if (spec.grain == GRAIN_CGROUPS)
		return owner_of_cgroup((__u64)TASK_READ(task, cgroups, dfl_cgrp));
	process = wanted_id(account_find(TABLE_TASKS, (__u64)TASK_READ(task, signal)));
	return process ? id_of(index_find(TABLE_TASKS, task)) ?: process : 0;
}

/* For an owner that was noted that long ago. Returns it, or 0 if no set may know it any more. */
static __always_inline __u64 recall_owner(__u64 owner, __u64 age_nsec)
{
	const struct account_header *header;

	if (!owner || age_nsec <= LINGER_NSEC)
		return owner;
	header = header_of(ID_SLOT(owner));
	if (header && header->id == owner && !header->ended_nsec)
		return owner;
	return lose();
}
