/* Where cgroup2 is mounted, which is not always /sys/fs/cgroup. */
#pragma once

#include "base/error.h"

/* The mount point, which the caller frees. -ENOENT if there is none. */
int cgroup_mount_find(char **ret, struct error *error);
