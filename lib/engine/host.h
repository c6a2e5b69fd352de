/* What all the sets of one process share. It outlives them. */
#pragma once

#include "counter/poller.h"
#include "target/cpu/cpu_watch.h"
#include "target/open_request.h"
#include "target/watch_new.h"

struct host {
	struct poller *poller;
	struct task_monitor *hub;
	struct cpu_watch *cpus;
	const char *sysfs;

	/* The soft fd limit, how much of it counters may take, and how much they have. */
	size_t fd_limit;
	size_t fd_budget;
	_Atomic size_t fds_used;

	/* Counters on tasks start at the task's next exec, not at once. */
	bool enable_on_exec;

	struct engine *engines;
};

/* Raises the soft fd limit to the hard one, and keeps a part of it back from counters. */
int host_new(struct poller *poller, struct host **ret);
void host_free(struct host *host);
DEFINE_AUTO(host, host_free)

/*
 * Whether `count` more fds fit. Targets of globs, which have no bound, leave a tenth of the budget
 * to the rest. Safe on any thread.
 */
bool host_has_room(const struct host *host, size_t count, bool for_glob);
