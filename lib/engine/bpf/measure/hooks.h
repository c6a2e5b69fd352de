/* Loads and attaches the programs of one recipe. Nothing of libbpf's is kept: only fds. */
#pragma once

#include "engine/bpf/measure/recipe.h"
#include "engine/bpf/programs.h"

/* Three for a request's submitter, and each of two tracepoints with its witness. */
#define HOOK_LIMIT 7

/* The order is part of BPF_ABI. Unused ones are -1. */
enum measure_fd {
	MEASURE_STATUS,
	MEASURE_TABLES,
	MEASURE_LINKS,
	/* The programs that lose something if the kernel skips them. */
	MEASURE_PROGRAMS = MEASURE_LINKS + HOOK_LIMIT,
	MEASURE_FDS = MEASURE_PROGRAMS + HOOK_LIMIT,
};

/* What the programs share with the core. */
struct hooks_context {
	int maps[PROGRAM_FLUSH];
	unsigned n_cpus;
	/* The core has a program on sched_exit_tp. */
	bool has_resume;
	struct own_programs *own;
};

/*
 * The programs add to `table_fd` from now on. It blocks, and is safe on any thread. Even on
 * failure, `fds` has what the caller is to close.
 */
int hooks_attach(const struct recipe *recipe, const struct hooks_context *context, int table_fd,
                 int fds[MEASURE_FDS], struct error *error);
