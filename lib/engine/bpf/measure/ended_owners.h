/*
 * The set's accounts that have just ended. A block request can complete after its process has gone
 * or been renamed, and the row that it is for may well go on.
 */
#pragma once

#include "engine/bpf/row_binding.h"

struct ended_owner {
	struct ended_owner_state state;
	UT_hash_handle hh;
};

/* Start from { 0 }. */
struct ended_owners {
	/* The oldest first. */
	struct ended_owner *by_id;
};

void ended_owners_clear(struct ended_owners *owners);

/* For a binding that still has its rows. It keeps nothing if they end with it. */
int ended_owners_add(struct ended_owners *owners, const struct row_binding *binding, enum by by);

/* NULL if there is none. */
const struct ended_owner_state *ended_owners_find(const struct ended_owners *owners, uint64_t id);

/* Forgets those that had ended by then, on the monotonic clock. */
void ended_owners_expire(struct ended_owners *owners, uint64_t usec);

void ended_owners_save(const struct ended_owners *owners, struct buffer *out);
int ended_owners_restore(struct ended_owners *owners, const struct view_state *saved);
