/* What it takes to open counters on a target, copied so that another thread can do it. */
#pragma once

#include "target/watch.h"

struct open_request;

/* Call watch_attached() when the work is over, whatever came of it. */
int open_request_new(struct watch *watch, const struct target *target, struct open_request **ret);
void open_request_free(struct open_request *request);
DEFINE_AUTO(open_request, open_request_free)

/*
 * Lists the threads that the target covers now: its own and, in an outermost watch, those of its
 * descendants in the set. `children` gets their child processes that it does not cover. Both start
 * empty. -ESRCH when no thread is left.
 */
int open_request_list(const struct open_request *request, struct thread_map *threads,
                      struct thread_map *children);

/* An fd of the cgroup's directory. -ENOENT if it has gone, even if another has taken its path. */
int open_request_open_cgroup(const struct open_request *request);

/* Whether nothing has ever run in the cgroup or below it. False if that cannot be told. */
bool open_request_cgroup_is_unused(int cgroup_fd);
