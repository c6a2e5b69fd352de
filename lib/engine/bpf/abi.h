/*
 * The memory that the BPF programs and the daemon share. It includes nothing, as it is compiled for
 * both. Programs outlive the daemon that loaded them: raise LEDGER_ABI with any change to this file
 * or to what the programs do with it.
 *
 * A row is a header and up to LEDGER_WORDS sums. Rows come in blocks, and a block keeps each run of
 * eight sums in an array of its own, a plane. So both rows and events can be added without moving a
 * sum that some CPU is adding to. Plane 0 holds the headers.
 */
#pragma once

#define LEDGER_ABI 1

#define LEDGER_WORDS 128
#define LEDGER_CELL_WORDS 8
#define LEDGER_PLANES (1 + LEDGER_WORDS / LEDGER_CELL_WORDS)
#define LEDGER_BLOCKS 16

/* A row's number is its block above its offset there. */
#define LEDGER_OFFSET_BITS 24
#define LEDGER_ROW(block, offset) ((block) << LEDGER_OFFSET_BITS | (offset))
#define LEDGER_ROW_BLOCK(row) ((row) >> LEDGER_OFFSET_BITS)
#define LEDGER_ROW_OFFSET(row) ((row) & ((1U << LEDGER_OFFSET_BITS) - 1))

/* How many rows one task is charged to, and how far above its cgroup they are looked for. */
#define LEDGER_OWNERS 32
#define LEDGER_DEPTH 256

/* How many new cgroups are counted on the chance that the daemon will want them. */
#define LEDGER_UNCLAIMED 128

/* Tasks that found no row leave a mark, by their id modulo this. */
#define LEDGER_MARKS 32768

/* A cgroup's key is its id. This is the key of a CPU's row. */
#define LEDGER_CPU_KEY(cpu) (1ULL << 63 | (unsigned)(cpu))

enum ledger_mode {
	/* To the row of each cgroup that has one, from the task's own up to the root. */
	LEDGER_CGROUPS,
	/* To the CPU's row, if any of those cgroups has a row. */
	LEDGER_CGROUP_CPUS,
	LEDGER_PROCESSES,
	LEDGER_THREADS,
};

enum ledger_word_kind {
	LEDGER_WORD_FREE,
	/* The count of an event that runs whenever it is enabled. */
	LEDGER_WORD_COUNT,
	/*
	 * A count, followed by two LEDGER_WORD_TIME: the time running, and the time enabled but not
	 * running. With the second in place of the time enabled, a reader that comes between two
	 * additions cannot take an exact count for an estimate.
	 */
	LEDGER_WORD_TIMED,
	LEDGER_WORD_TIME,
};

enum ledger_row_state {
	/* Rows are handed out lowest first, so none has been used after the first of these. */
	LEDGER_ROW_UNTOUCHED,
	LEDGER_ROW_FREE,
	LEDGER_ROW_UNCLAIMED,
	LEDGER_ROW_LIVE,
	/* No longer found by its key. */
	LEDGER_ROW_DROPPED,
};

/* Each runs whole in the kernel, so killing the daemon cannot leave one half done. */
enum ledger_command {
	/* Takes a key; returns its row, old or new, or -1. */
	LEDGER_CLAIM,
	/* These take a row. */
	LEDGER_DROP,
	LEDGER_RELEASE,
};

struct ledger_header {
	unsigned long long key;
	unsigned state;
	/* For a cgroup: it had the row before any task could enter it. */
	unsigned from_birth;
	/* The rest is for tasks. */
	unsigned ended;
	int pid;
	int tid;
	unsigned long long start_nsec;
	char name[16];
} __attribute__((aligned(64)));

struct ledger_cell {
	unsigned long long sums[LEDGER_CELL_WORDS];
};

_Static_assert(sizeof(struct ledger_header) == sizeof(struct ledger_cell), "planes are all alike");

/* Fixed at load, so the verifier removes the code that they rule out. */
struct ledger_options {
	unsigned mode;
	/*
	 * Some 6.12 stable kernels have lost bpf_perf_event_read_value(). Without it the two times
	 * behind a timed count stay 0.
	 */
	unsigned has_times;
};

struct ledger_control {
	/* Written by the daemon. */
	unsigned long long abi;
	struct ledger_options options;
	unsigned n_blocks;
	unsigned n_words;
	unsigned newest_twin;
	unsigned char kinds[LEDGER_WORDS];
	/* Says which event a word belongs to. The programs do not look at it. */
	unsigned long long tags[LEDGER_WORDS];

	/* Written by the programs. */
	long long n_unclaimed;
	unsigned marked;
	unsigned char marks[LEDGER_MARKS];
};

struct ledger_reading {
	/* The daemon's name for the fd in this place, or 0 for none. */
	unsigned plugged;
	/* The fd that `last` was read from. */
	unsigned primed;
	unsigned long long last;
	unsigned long long delta;
};

/* A slice is the time on one CPU from one change of cgroup or task, or one flush, to the next. */
struct ledger_cpu {
	/* Written by the daemon: the set counts on this CPU. */
	unsigned active;
	unsigned busy;
	unsigned relieved;
	/* The cgroup or task that began the slice. */
	unsigned long long key;
	/* A flush would charge something. */
	unsigned owing;
	unsigned n_owners;
	unsigned owners[LEDGER_OWNERS];
	struct ledger_reading readings[LEDGER_WORDS];
} __attribute__((aligned(64)));
