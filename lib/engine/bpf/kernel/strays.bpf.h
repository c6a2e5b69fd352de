/*
 * A stray is a process whose fork or rename found the table full. By the time that there is room,
 * its parent may have exited and its name may be another. So what decides its membership is kept
 * here until it gets an account. Ended accounts are what fills the table; a stray's place is free
 * again as soon as it exits.
 */
#pragma once

#include "accounts.bpf.h"

struct stray {
	/* The account of its nearest ancestor that has one, if that is wanted; or 0. */
	__u64 origin;
	/* Of the names that it, or an ancestor below the origin, has had. */
	__u64 prefixes;
};

/* By the key of the process. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STRAY_LIMIT);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct stray));
} strays SEC(".maps");

/* All zeros if it is none. */
static __always_inline struct stray stray_find(__u64 key)
{
	const struct stray *found = tasks_are_lost() ? bpf_map_lookup_elem(&strays, &key) : NULL;

	return found ? *found : (struct stray){ 0 };
}

static __always_inline void stray_store(__u64 key, struct stray stray)
{
	if ((stray.origin || stray.prefixes) && bpf_map_update_elem(&strays, &key, &stray, BPF_ANY))
		control.last_untraced_loss = control.n_losses[TABLE_TASKS];
}

static __always_inline void stray_forget(__u64 key)
{
	bpf_map_delete_elem(&strays, &key);
}

/* For the account that a process gets other than at its fork. */
__noinline int stray_describe(int slot, int is_first)
{
	struct account_header *header = header_of(slot);
	struct stray stray;

	if (!header)
		return 0;
	stray = stray_find(header->key);
	if (is_first && stray.origin) {
		header->parent = stray.origin;
		header->flags = ACCOUNT_FORKED;
	}
	if (control.last_untraced_loss > control.n_mended[TABLE_TASKS])
		header->flags |= ACCOUNT_UNTRACED;
	header->prefixes = stray.prefixes;
	if (stray.prefixes)
		header->flags |= ACCOUNT_LOST_NAMES;
	return 0;
}
