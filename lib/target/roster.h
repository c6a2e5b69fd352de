/* Within this folder: the inside of a roster. The watch fills it in, and then it is only read. */
#pragma once

#include <stdatomic.h>

#include "target/watch.h"

struct roster_process {
	pid_t pid;
	uint64_t start;
};

struct roster {
	atomic_uint references;
	struct target_id id;
	/* Of a cgroup: absolute. */
	char *path;

	/* Of a process: itself and its heirs. */
	struct roster_process *processes;
	size_t n_processes;
	size_t capacity;
	/*
	 * Children born from this time on are heirs that the watch has yet to hear of, but for the
	 * `strangers`. 0 if the target has no heirs.
	 */
	uint64_t unheard_usec;
	struct thread_map strangers;
	/* Whether counters will be inherited, so that children matter. */
	bool with_children;

	/* When the latest roster_list() began. The watch keeps a reference to learn it. */
	_Atomic uint64_t listed_usec;
};

struct roster *roster_ref(struct roster *roster);
int roster_add_process(struct roster *roster, pid_t pid, uint64_t start);
