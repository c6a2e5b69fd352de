/*
 * The daemon's side of the BPF programs' memory, which abi.h lays out. All of its state is in the
 * kernel, behind fds, so it goes on counting while no process runs. Sums only grow until their slot
 * is freed.
 */
#pragma once

#include <stdint.h>

#include "base/fdbag.h"
#include "counter/cpu_map.h"
#include "counter/poller.h"
#include "engine/bpf/programs.h"

/* A block's fds. The maps of maps alone hold its index and its stack. */
enum {
	BLOCK_FD_NAMES,
	BLOCK_FD_HEADERS,
	BLOCK_FD_PLANES,
	BLOCK_FDS = BLOCK_FD_PLANES + PLANE_LIMIT,
};

struct block {
	/* 0 if there is no such block. */
	unsigned size;
	/* Mapped pages are resident, so only the slots that have been used are mapped. */
	unsigned n_mapped;
	int fds[BLOCK_FDS];
	struct account_header *headers;
	struct account_cell *planes[PLANE_LIMIT];
};

struct bpf_table {
	/* Its fds have the tokens from this one on. */
	uint64_t token;
	int fds[PROGRAM_FDS];
	/* If set, fds are closed through it: detaching a program can block. */
	struct poller *poller;

	struct bpf_control *control;
	struct bpf_cpu *cpus;
	size_t n_cpus;

	struct block blocks[BLOCK_LIMIT];
	unsigned n_blocks[TABLE_COUNT];
	size_t capacity[TABLE_COUNT];
	/* Of every block. */
	unsigned n_planes;
};

/* Blocks, as programs_load() does. The tables have no slots until they grow. */
int bpf_table_new(struct bpf_table **ret, struct error *error);
void bpf_table_free(struct bpf_table *table);
DEFINE_AUTO(bpf_table, bpf_table_free)

void bpf_table_lend_fds(const struct bpf_table *table, struct fdbag *fds);
size_t bpf_table_n_fds(const struct bpf_table *table);

/* -ENOENT if fds are missing, and -ESTALE if they are of another version. */
int bpf_table_adopt(uint64_t token, struct fdbag *fds, struct bpf_table **ret);

/* Makes a slot readable, or fails with -ENOMEM or -ENOENT. Pointers into slots do not outlast it.
 */
int bpf_table_map(struct bpf_table *table, int slot);

static inline volatile struct account_header *bpf_table_header(const struct bpf_table *table,
                                                               int slot)
{
	return &table->blocks[SLOT_BLOCK(slot)].headers[SLOT_OFFSET(slot)];
}

static inline uint64_t bpf_table_sum(const struct bpf_table *table, int slot, unsigned word)
{
	const volatile struct account_cell *cells =
	        table->blocks[SLOT_BLOCK(slot)].planes[word / CELL_WORDS];

	return cells[SLOT_OFFSET(slot)].sums[word % CELL_WORDS];
}

/* Whether accounts could not be made, and no listing has made up for that yet. */
static inline bool bpf_table_has_losses(const struct bpf_table *table, enum table which)
{
	const volatile struct bpf_control *control = table->control;

	return control->n_losses[which] != control->n_mended[which];
}

int bpf_table_read_name(const struct bpf_table *table, int slot, struct cgroup_name *ret);

/* Runs a command of abi.h through a PROGRAM_EDIT fd. Safe on any thread. */
int bpf_command(int edit_fd, enum command command, uint64_t operand, uint64_t parent,
                const char *name);

/* For an account that has ended, and that no CPU owns. */
void bpf_table_free_slot(struct bpf_table *table, int slot);

/* Ends the CPU's slice, which charges what it has counted and chooses its owners anew. */
void bpf_table_flush_cpu(const struct bpf_table *table, size_t cpu);
void bpf_table_flush_all(const struct bpf_table *table);

/* In an owner mask: what a CPU counts while it is idle is worth waking it for. */
#define FLUSH_IDLE (1U << OWNER_COUNT)

/* Whether the CPU's slice may hold counts for one of the owners in the mask. */
bool bpf_cpu_owes(const struct bpf_cpu *cpu, unsigned owner_mask);

/* Disturbs only such CPUs, and of those only the ones in `cpus`, unless that is NULL. */
void bpf_table_flush(const struct bpf_table *table, unsigned owner_mask,
                     const struct cpu_map *cpus);

/* Disturbs only the CPUs that may still charge an account that has ended. */
void bpf_table_flush_ended(struct bpf_table *table);

/* Maps the first slots of a block's headers and planes, or leaves it as it was. */
int block_map(struct block *block, unsigned n_planes, unsigned n_slots);
