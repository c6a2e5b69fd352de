/* What one stat of a cgroup has gained between two readings. */
#pragma once

#include "engine/cgroup/device_stack.h"
#include "engine/cgroup/stat_files.h"

struct stat_gain {
	uint64_t amount;
	/* There may have been more. */
	bool incomplete;
};

/*
 * Bytes that pass through stacked devices count once. For the root cgroup that is at the disks. For
 * any other it is at the top, since dm-crypt and RAID 5 pass them on in the name of the root.
 */
struct stat_gain stat_gain_between(const struct counter_list *before,
                                   const struct counter_list *now, enum cgroup_stat stat,
                                   bool is_root, struct device_stack *devices);
