/* The watch of a `process` or `pid` set. With WATCH_THREADS it serves a watch of threads. */
#pragma once

#include "target/task/task_monitor.h"
#include "target/watch_kind.h"

int process_watch_new(const struct watch *base, struct task_monitor *monitor,
                      const struct watch_state *saved, struct watch **ret, struct error *error);
