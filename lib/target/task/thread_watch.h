/* The watch of a `tid` set, and of the threads of a `process` or `pid` set. */
#pragma once

#include "target/task/task_monitor.h"
#include "target/watch_kind.h"

int thread_watch_new(const struct watch *base, struct task_monitor *monitor,
                     const struct watch_state *saved, struct watch **ret, struct error *error);
