/*
 * The daemon's side of the BPF programs: rows of sums that the kernel adds to, read through mapped
 * memory. abi.h has the layout.
 *
 * All of its state is in the kernel, behind fds, so it goes on counting while no process runs.
 * Sums only grow until their row is released or their word is placed anew. A row is an int, and
 * -1 is none.
 */
#pragma once

#include <stdint.h>

#include "base/fdbag.h"
#include "counter/poller.h"
#include "engine/bpf/programs.h"

struct ledger_block {
	unsigned size;
	/* Mapped pages are resident, so only the rows that have been used are mapped. */
	unsigned n_mapped;
	int fds[LEDGER_PLANES];
	struct ledger_cell *planes[LEDGER_PLANES];
};

struct ledger {
	/* Its fds have the tokens from this one on. */
	uint64_t token;
	int fds[PROGRAM_FDS];
	/* If set, fds are closed through it: detaching a program can block. */
	struct poller *poller;

	struct ledger_control *control;
	struct ledger_cpu *cpus;
	size_t n_cpus;

	struct ledger_block blocks[LEDGER_BLOCKS];
	unsigned n_blocks;
	/* Of every block. */
	unsigned n_planes;
	/* The rows of all blocks. */
	size_t capacity;
};

/* Blocks, as programs_load() does. The ledger has no rows until it grows, and no active CPU. */
int ledger_new(enum ledger_mode mode, size_t n_cpus, struct ledger **ret, struct error *error);
void ledger_free(struct ledger *ledger);
DEFINE_AUTO(ledger, ledger_free)

void ledger_lend_fds(const struct ledger *ledger, struct fdbag *fds);
size_t ledger_n_fds(const struct ledger *ledger);

/*
 * Takes up a ledger by its token, changing nothing in the kernel until ledger_start(). -ENOENT if
 * fds are missing, and -ESTALE if they are of another version.
 */
int ledger_adopt(uint64_t token, struct fdbag *fds, struct ledger **ret);
void ledger_start(struct ledger *ledger);

/* Words: ledger_words.c. */

/* How many words an event takes. */
static inline unsigned ledger_width(enum ledger_word_kind kind)
{
	return kind == LEDGER_WORD_TIMED ? 3 : kind == LEDGER_WORD_COUNT;
}

/* The planes that hold the headers and so many words. */
static inline unsigned ledger_planes_for(unsigned n_words)
{
	return 1 + (n_words + LEDGER_CELL_WORDS - 1) / LEDGER_CELL_WORDS;
}

/* The word of the event with this tag, or -ENOENT. */
int ledger_find_word(const struct ledger *ledger, uint64_t tag);

/* Returns a word that is 0 in every row. -ENOSPC if the planes have no room. tag is not 0. */
int ledger_place(struct ledger *ledger, uint64_t tag, enum ledger_word_kind kind);
void ledger_unplace(struct ledger *ledger, unsigned word);

/*
 * Makes a perf event on `cpu` the source of a word, from that CPU's next flush or switch on. `id`
 * is the kernel's; returns 0 if that event was plugged in already, and else 1. The kernel keeps the
 * event open until it is unplugged.
 */
int ledger_plug(struct ledger *ledger, unsigned word, int cpu, int fd, uint64_t id);
void ledger_unplug(struct ledger *ledger, unsigned word, int cpu);

static inline bool ledger_is_plugged(const struct ledger *ledger, unsigned word, int cpu)
{
	return ledger->cpus[cpu].readings[word].plugged != 0;
}

/* Nothing is charged, and no task gets a row, on a CPU that is not active. */
void ledger_activate(struct ledger *ledger, int cpu);

/* Charges what has been counted up to now. It disturbs only the CPUs that have anything. */
void ledger_flush(struct ledger *ledger);

/* The same for one row. */
void ledger_flush_row(struct ledger *ledger, int row);

/* The same on every active CPU, so that tasks that are running see changes to rows and words. */
void ledger_sync(struct ledger *ledger);

/* Rows: ledger_rows.c. */

/* The row of a key, which may have been counting since the cgroup was made. -ENOSPC when full. */
int ledger_claim(struct ledger *ledger, uint64_t key);

/* Charges the row for the last time. Its sums stay, and its key is free for another row. */
void ledger_drop(struct ledger *ledger, int row);

/* Frees a row that has been dropped. */
void ledger_release(struct ledger *ledger, int row);

/* The next row that has ever been used, from -1 to -1. Pointers into rows do not outlast it. */
int ledger_next(struct ledger *ledger, int row);

/* Whether the row exists. If so, it can be read. */
bool ledger_reach(struct ledger *ledger, int row);

/* How many tasks found no row since the last call, at least. */
size_t ledger_take_omitted(struct ledger *ledger);

static inline struct ledger_cell *ledger_cell(const struct ledger *ledger, int row, unsigned plane)
{
	return &ledger->blocks[LEDGER_ROW_BLOCK(row)].planes[plane][LEDGER_ROW_OFFSET(row)];
}

static inline const volatile struct ledger_header *ledger_header(const struct ledger *ledger,
                                                                 int row)
{
	return (const volatile void *)ledger_cell(ledger, row, 0);
}

static inline volatile unsigned long long *ledger_sum(const struct ledger *ledger, int row,
                                                      unsigned word)
{
	return &ledger_cell(ledger, row, 1 + word / LEDGER_CELL_WORDS)
	                ->sums[word % LEDGER_CELL_WORDS];
}

/* For growth.c: maps the first rows of a block's planes, or leaves it as it was. */
int ledger_block_map(struct ledger_block *block, unsigned n_planes, unsigned n_rows);
void ledger_block_unmap(struct ledger_block *block);
