/*
 * Which CPUs a view must flush before it reads its accounts. A flush interrupts the CPU, so an idle
 * one is left asleep unless the set shows something that is counted there.
 */
#pragma once

#include "engine/bpf/binding_table.h"
#include "engine/bpf/core.h"

struct view_flush {
	/* For bpf_table_flush(). */
	unsigned owner_mask;
	/* FLUSH_IDLE is added while the root cgroup, which has the idle tasks, is in the set. */
	bool follows_root;
};

/* Once the table has its columns. The choice holds for the life of the view. */
struct view_flush view_flush_choose(const struct binding_table *members,
                                    const struct core_client *client);

void view_flush_run(const struct view_flush *flush, const struct binding_table *members);
