/* The watch of a `cgroup` or `unit` set. */
#pragma once

#include "target/watch_kind.h"

/* `earlier` is the state that an earlier daemon left, or NULL. */
int cgroup_watch_new(const struct watch *base, const struct watch_state *earlier,
                     struct watch **ret, struct error *error);
