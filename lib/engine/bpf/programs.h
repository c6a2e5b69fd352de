/* Loads and attaches the embedded BPF programs. Nothing of libbpf's is kept: only fds. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "engine/bpf/abi.h"

/* The names are those of charge.bpf.c. The order is part of LEDGER_ABI. */
enum program_fd {
	MAP_CONTROL,
	MAP_CPUS,
	MAP_EVENTS,
	MAP_INDEXES,
	MAP_STACKS,
	MAP_PLANES,
	PROGRAM_FLUSH,
	PROGRAM_EDIT,
	PROGRAM_TWIN0,
	PROGRAM_TWIN1,
	LINK_SWITCH,
	/* From here on they are -1 where the mode has no use for them, or the kernel lacks them. */
	LINK_RESUME,
	LINK_MKDIR,
	LINK_SELF_MOVE,
	LINK_REMOTE_MOVE,
	PROGRAM_FDS,
};

/* Blocks for tens of milliseconds. n_cpus is the highest possible CPU number, plus one. */
int programs_load(enum ledger_mode mode, size_t n_cpus, int fds[PROGRAM_FDS], struct error *error);

/*
 * Returns a link to replace LINK_SWITCH. Callbacks of a tracepoint run in the order they were
 * added, and a sched_switch event belongs to the outgoing task only if it is counted before the
 * charge. *twin is the one to try first, and then the one attached. It can block.
 */
int programs_attach_last(const int twin_fds[2], unsigned *twin);

/* The kinds of map that a block is made of. */
enum block_map {
	BLOCK_INDEX,
	BLOCK_STACK,
	BLOCK_PLANE,
};

/* Returns the fd of a new, empty map for so many rows. */
int block_map_new(enum block_map kind, unsigned n_rows);
