/*
 * Plain perf events, opened on each target that a watch reports. It is the simple back end, for the
 * machine by CPU and for where BPF cannot be had. It counts only from when it has noticed a target,
 * so it marks every interval that it cannot prove to be whole.
 */
#pragma once

#include "engine/backend.h"
#include "target/task/task_monitor.h"

/* restore is NULL unless this back end saved the state. */
int perf_backend_new(const struct backend_context *context, struct task_monitor *monitor,
                     const struct backend_restore *restore, struct backend **ret,
                     struct error *error);
