/*
 * A rename gives a process a new account, since some set may want it from then on. But any user can
 * rename a million times a second. So after a burst, the names that can tell no set anything new
 * share one account.
 */
#pragma once

#include "tasks.bpf.h"

/* So many renames may come at once, and one more for each period that passes without any. */
#define RENAME_BURST 16
#define RENAME_PERIOD_NSEC 100000000

__noinline int has_prefix(__u64 first, __u64 second, __u64 index)
{
	const struct name_prefix *prefix = &control.prefixes[index % PREFIX_LIMIT];

	return !(((first ^ prefix->text[0]) & prefix->mask[0]) |
	         ((second ^ prefix->text[1]) & prefix->mask[1]));
}

/* Takes the two halves of a name. */
__noinline __u32 prefixes_of(__u64 first, __u64 second)
{
	__u32 found = 0;

	for (__u32 i = 0; i < PREFIX_LIMIT; i++)
		found |= (__u32)has_prefix(first, second, i) << i;
	return found & control.used_prefixes;
}

static __always_inline int has_name(const struct account_header *header, const __u64 name[2])
{
	return name[0] == *(__u64 *)header->name && name[1] == *(__u64 *)(header->name + 8);
}

/* Compares with the task's `comm`, which during a rename is still the old name. */
static __always_inline int has_present_name(const struct account_header *header, __u64 leader)
{
	__u64 name[2] = { 0 };

	bpf_probe_read_kernel_str(name, sizeof(name), (void *)comm_of(leader));
	return has_name(header, name);
}

static __always_inline __u32 recent_renames(const struct account_header *header)
{
	__u64 n_periods = (bpf_ktime_get_boot_ns() - header->created_nsec) / RENAME_PERIOD_NSEC;

	return n_periods < header->n_renames ? header->n_renames - n_periods : 0;
}

/* Returns 0 if the process keeps its account, and needs no other. */
__noinline int process_rename(__u64 leader, __u64 name)
{
	struct account_header *header, *old = account_find(TABLE_TASKS, process_key(leader));
	__u32 n_renames, seen, prefixes, is_surplus;
	__u64 text[2] = { 0 };
	int slot;

	/* An exec is slow by itself, and a set may be waiting for it whatever the name. */
	if (!old || old->outdated ||
	    BPF_CORE_READ_BITFIELD_PROBED((struct task_struct *)leader, in_execve)) {
		process_renew(leader, name, -1);
		return 1;
	}
	bpf_probe_read_kernel_str(text, sizeof(text), (void *)name);
	/* If `comm` differs, a rename was skipped and this one undoes it: that takes an account. */
	if (has_name(old, text) && has_present_name(old, leader))
		return 0;
	n_renames = recent_renames(old);
	seen = n_renames ? old->prefixes : 0;
	prefixes = seen | prefixes_of(text[0], text[1]);
	is_surplus = n_renames == RENAME_BURST && prefixes == seen;
	if (is_surplus && old->flags & ACCOUNT_MANY_NAMES) {
		__builtin_memcpy(old->name, text, sizeof(text));
		touch(ID_SLOT(old->id));
		return 0;
	}
	slot = task_take(leader, ACCOUNT_PROCESS, name);
	header = header_of(slot);
	if (!header) {
		old->outdated = 1;
		return 1;
	}
	header->n_renames = n_renames + (n_renames < RENAME_BURST);
	header->prefixes = prefixes;
	header->flags = is_surplus ? ACCOUNT_MANY_NAMES : 0;
	account_replace(ID_SLOT(old->id), slot, prefixes != 0);
	return 1;
}

/* After a rename, in case that it has found the table full. */
__noinline int keep_lost_name(__u64 key, __u64 name)
{
	const struct account_header *header = account_find(TABLE_TASKS, key);
	struct stray stray = stray_find(key);
	__u64 text[2] = { 0 };

	if (header && !header->outdated)
		return 0;
	bpf_probe_read_kernel_str(text, sizeof(text), (void *)name);
	stray.prefixes |= prefixes_of(text[0], text[1]);
	stray_store(key, stray);
	return 0;
}
