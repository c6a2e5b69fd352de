/* Loads and attaches the embedded BPF programs. Nothing of libbpf's is kept: only fds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "engine/bpf/abi.h"

/*
 * An object that names a type which the kernel may lack needs this as its btf_custom_path.
 * Otherwise libbpf looks in the modules, and without CAP_SYS_ADMIN that fails the load. For an
 * object with tp_btf programs, it would have the file read twice.
 */
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* The order is part of BPF_ABI. */
enum program_fd {
	MAP_CONTROL,
	MAP_CPUS,
	MAP_EVENTS,
	MAP_RING,
	/* The maps of maps, in the order of enum block_map. */
	MAP_INDEXES,
	MAP_STACKS,
	MAP_HEADERS,
	MAP_NAMES,
	MAP_PLANES,
	PROGRAM_FLUSH,
	PROGRAM_EDIT,
	PROGRAM_TWIN0,
	PROGRAM_TWIN1,
	PROGRAM_FORK,
	PROGRAM_RENAME,
	/* Ends are heard of before anything can be born. */
	LINK_FREE,
	LINK_RMDIR,
	LINK_MKDIR,
	LINK_FORK,
	LINK_RENAME,
	LINK_MOVE,
	LINK_LIST,
	LINK_SWITCH,
	/* These three are -1 where the kernel lacks their tracepoints. */
	LINK_RESUME,
	LINK_INTERRUPT,
	LINK_HOTPLUG,
	PROGRAM_FDS,
};

/* By its release, for what cannot be asked of it. `version` is like "6.7". */
bool kernel_is_at_least(const char *version);

/* Whether an error may pass. */
bool bpf_error_is_shortage(int error);

struct bpf_object;

/* For another object than the core's. It fails with a shortage, or else with -ENOSYS. */
int programs_load_object(struct bpf_object *object);

/* Has an object that includes kernel/accounts.bpf.h use the core's maps. */
int programs_share_maps(struct bpf_object *object, const int maps[PROGRAM_FLUSH]);

/* Blocks for about a tenth of a second. */
int programs_load(int fds[PROGRAM_FDS], struct error *error);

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
	BLOCK_HEADERS,
	BLOCK_NAMES,
	BLOCK_PLANE,
	BLOCK_MAP_KINDS,
};

/* Returns the fd of a new, empty map for so many slots. */
int block_map_new(enum block_map kind, unsigned n_slots);
