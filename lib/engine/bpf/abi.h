/*
 * The memory that the BPF programs and the daemon share. It includes nothing, as it is compiled for
 * both. Programs outlive the daemon that loaded them: raise BPF_ABI with any change to this file or
 * to what the programs do with it.
 *
 * An account is a header and up to ACCOUNT_WORDS sums. Accounts live in the slots of two tables, a
 * table grows by blocks, and a block keeps each run of eight sums in an array of its own, a plane.
 * So both accounts and events can be added without moving a sum that some CPU is adding to.
 */
#pragma once

#define BPF_ABI 9

#define ACCOUNT_WORDS 512
#define CELL_WORDS 8
#define PLANE_LIMIT (ACCOUNT_WORDS / CELL_WORDS)

enum table {
	/* The accounts of cgroups and CPUs. Its blocks also have the cgroups' names. */
	TABLE_CGROUPS,
	TABLE_TASKS,
	TABLE_COUNT,
};

#define TABLE_BLOCKS 12
#define BLOCK_LIMIT (TABLE_COUNT * TABLE_BLOCKS)

/* A slot's number is its block above its offset there. */
#define SLOT_OFFSET_BITS 24
#define SLOT(block, offset) ((block) << SLOT_OFFSET_BITS | (offset))
#define SLOT_BLOCK(slot) ((slot) >> SLOT_OFFSET_BITS)
#define SLOT_OFFSET(slot) ((slot) & ((1U << SLOT_OFFSET_BITS) - 1))
#define SLOT_TABLE(slot) (SLOT_BLOCK(slot) / TABLE_BLOCKS)

/* An account's id is its slot, below a number that tells the slot's uses apart. It is never 0. */
#define ID_SLOT(id) ((int)((id)&0x7fffffff))
#define ID_USE_LIMIT (1U << 29)

/*
 * A program that changes an account's sums or its name sets a byte for it, so that the daemon need
 * not look at the others. Slots share these bytes; each block begins at another.
 */
#define TOUCH_BYTES 8192U
#define TOUCH_BLOCK_STEP 683U
#define TOUCH_INDEX(slot) ((SLOT_OFFSET(slot) + SLOT_BLOCK(slot) * TOUCH_BLOCK_STEP) % TOUCH_BYTES)

enum account_kind {
	/* What ran directly in a cgroup. */
	ACCOUNT_CGROUP,
	/* The same on one CPU, or that CPU's idle task. Its parent is the cgroup's account. */
	ACCOUNT_CGROUP_CPU,
	/* All that ran on a CPU. */
	ACCOUNT_CPU,
	/*
	 * A process, for as long as it keeps its name and its cgroup; then a new account follows.
	 * Its parent is the account of the process that forked it.
	 */
	ACCOUNT_PROCESS,
	/* A thread, for as long as its cgroup and its parent, the process's account, stay. */
	ACCOUNT_THREAD,
	ACCOUNT_KINDS,
};

/* A cgroup's id counts up from 1, and never reaches these bits. */
#define CPU_KEY(cgroup_id, cpu) ((cgroup_id) | ((unsigned long long)(cpu) + 1) << 48)
/* In place of the root cgroup's id, for an idle task. */
#define IDLE_ID ((1ULL << 48) - 1)

/* How finely a cgroup or process is accounted for. */
enum detail {
	/* Nobody wants it. It is not charged, and the children of such a process get no account. */
	DETAIL_NONE,
	DETAIL_WHOLE,
	/* A cgroup by CPU, or a process by thread. Those accounts are charged in its place. */
	DETAIL_SPLIT,
};

/* The flags of a process. */
enum {
	/* It was seen to be forked. Otherwise its parent is only its present one. */
	ACCOUNT_FORKED = 1,
	/* Its parent is a reaper, or has no account, so its ancestry is unknown. */
	ACCOUNT_ORPHAN = 2,
	/* It was found after a loss, and may descend from any process. */
	ACCOUNT_AFTER_LOSS = 4,
	/* It was also born after that loss, so its parent may have been renamed unseen by then. */
	ACCOUNT_BORN_IN_LOSS = 8,
	/* The process renames itself too fast. `name` is the latest; `prefixes` has the rest. */
	ACCOUNT_MANY_NAMES = 16,
	/* Set at a fork that finds the table full. The child's account will refer to this one. */
	ACCOUNT_HAS_STRAYS = 32,
	/* In a loss, the process or an ancestor had the names that `prefixes` stands for. */
	ACCOUNT_LOST_NAMES = 64,
	/* It was found after a loss that left no trace: it may have had any ancestor or name. */
	ACCOUNT_UNTRACED = 128,
};

/* The flags of a cgroup. */
enum {
	/* The daemon found it in a directory, so it may have been removed by then. */
	ACCOUNT_LISTED = 1,
};

/* How many processes are traced at once while they wait for an account. */
#define STRAY_LIMIT 2048

struct account_header {
	unsigned long long id;
	/* In the index: a cgroup's id, or the address of a task or of its signal_struct. */
	unsigned long long key;
	/* Ids of other accounts, or 0. `previous` is the one that this follows. */
	unsigned long long parent;
	unsigned long long previous;
	/* On the boot clock. ended_nsec is 0 while the account is in the index. */
	unsigned long long created_nsec;
	unsigned long long ended_nsec;
	/* Written by the daemon: the order in which it has taken the accounts in, from 1. */
	unsigned long long serial;

	/* Of a task: its cgroup's account and id, and the account of where it was moved since. */
	unsigned long long cgroup;
	unsigned long long cgroup_id;
	unsigned long long moved_to;
	unsigned long long start_nsec;
	char name[16];
	int pid;
	union {
		int tid;
		int cpu;
		/* Of a process: a bit for each of control's prefixes that one of its renames had.
		 */
		unsigned prefixes;
	};

	/* How often a slice may have been charged to the wrong side of a move or a rename. */
	unsigned n_blurred;
	/* Not 0 once another account follows it. */
	unsigned superseded;
	/* How often the process has been moved; for a thread, as of the account's making. */
	unsigned char n_moves;
	/* How many renames in quick succession have led to it. A listing counts as none. */
	unsigned char n_renames;
	/* It has been published, and its slot has not been freed. */
	unsigned char live;
	unsigned char kind;
	unsigned char flags;
	/* Written by the daemon, after its first value. */
	unsigned char detail;
	/* 0 until it has run. Only the first few are counted. */
	unsigned char n_slices;
	/* It should have been superseded, but the new account could not be made. */
	unsigned char outdated;
} __attribute__((aligned(64)));

struct account_cell {
	unsigned long long sums[CELL_WORDS];
};

struct cgroup_name {
	char text[256];
};

/* A record in the ring is an account's id, with one of these in its top bits. */
enum record_type {
	RECORD_BORN,
	RECORD_ENDED,
	RECORD_MOVED,
};
#define RECORD_TYPE_SHIFT 62

#define RING_BYTES (64 << 10)
/* The daemon reads the ring at every tick, and is woken only when this much is waiting. */
#define RING_WAKE_BYTES (RING_BYTES / 8)

enum word_kind {
	WORD_FREE,
	/* The count of a perf event that runs whenever it is enabled. */
	WORD_COUNT,
	/*
	 * A count, followed by two WORD_TIME: the time running, and the time enabled but not
	 * running. With the second in place of the time enabled, a reader that comes between two
	 * additions cannot take an exact count for an estimate.
	 */
	WORD_TIMED,
	WORD_TIME,
	/* What a program of its own adds to one of the CPU's `hits`. */
	WORD_HITS,
	/* Context switches. perf counts one only after sched_switch, too late for the task leaving.
	 */
	WORD_SWITCHES,
};

/* Each runs whole in the kernel, so killing the daemon cannot leave one half done. */
enum command {
	/* Takes a cgroup's id, its parent's id or 0, and its name. Returns its slot, or -1. */
	COMMAND_ADD_CGROUP,
	/* Takes a key of the cgroups' table. */
	COMMAND_END,
	/* Takes a slot. */
	COMMAND_FREE,
	/* Reports a loss of tasks. Takes how many nanoseconds ago it may have begun. */
	COMMAND_LOSE_TASKS,
};

/* Fixed at load, so the verifier removes the code that they rule out. */
struct bpf_options {
	/*
	 * Some 6.12 stable kernels have lost bpf_perf_event_read_value(). Without it, the time
	 * running behind a timed count is all the time that the account has owned a CPU.
	 */
	unsigned has_times;
	unsigned n_cpus;
};

#define PREFIX_LIMIT 32

/* A command name begins with it if the two are equal wherever the mask is set. */
struct name_prefix {
	unsigned long long text[2];
	unsigned long long mask[2];
};

struct word_info {
	/* Of the shared counter that the word belongs to. */
	unsigned long long instance;
	/* How often it may have missed counts. */
	unsigned long long n_gaps;
	/* All gaps after the first n_earlier_gaps were on this CPU; or on any, if it is -1. */
	unsigned long long n_earlier_gaps;
	long long gap_cpu;
	/* For WORD_HITS: the runs of its program that the kernel had skipped, at the last look. */
	unsigned long long n_skipped_runs;
};

struct skipped_runs {
	/* Of the programs for forks and renames, at the last check. */
	unsigned long long count;
	/* When that was, on the daemon's boot clock, and the last account that it covered. */
	unsigned long long checked_usec;
	unsigned long long checked_serial;
	/* Not 0 until the accounts from the listing that mends the loss have been checked. */
	unsigned long long unmended;
};

struct bpf_control {
	/* Written by the daemon. */
	unsigned long long abi;
	struct bpf_options options;
	unsigned n_blocks[TABLE_COUNT];
	unsigned n_words;
	/* Which of the two switch programs was attached last. */
	unsigned newest_twin;
	/* What new accounts start with. With none, tasks get no accounts at all. */
	unsigned char detail[TABLE_COUNT];
	unsigned char charges_cpus;
	/* The listing gives accounts to the threads of split processes too. */
	unsigned char lists_threads;
	unsigned char kinds[ACCOUNT_WORDS];
	/* For WORD_HITS: which of them. */
	unsigned short hit_indexes[ACCOUNT_WORDS];
	/* n_losses as it was before the last listing that found room for everything. */
	unsigned long long n_mended[TABLE_COUNT];
	/* A name that some set matches begins with one of these, whose bit is set. */
	unsigned long long used_prefixes;
	struct name_prefix prefixes[PREFIX_LIMIT];

	/* Written by the programs. A loss is an account that could not be made. */
	unsigned long long n_losses[TABLE_COUNT];
	/* No loss of a task that has yet to be mended is older than this. */
	unsigned long long lost_since_nsec;
	/* n_losses of the tasks, when a stray last found no room. */
	unsigned long long last_untraced_loss;
	unsigned ring_overflowed;
	/* Of all accounts together. */
	unsigned n_blurred;

	/* The programs do not look at the rest. It is here to survive a kill. */
	unsigned long long instance;
	unsigned long long last_serial;
	/* The cgroup below which all have been listed. */
	unsigned long long listed_root;
	struct skipped_runs skips;
	unsigned long long next_hit_index;
	struct word_info words[ACCOUNT_WORDS];

	/* Set by the programs, and cleared by the daemon. */
	unsigned char touched[TABLE_COUNT][TOUCH_BYTES] __attribute__((aligned(64)));
};

struct reading {
	/* The daemon's name for what feeds this word on this CPU, or 0 for nothing. */
	unsigned plugged;
	/* What `last` was read from. */
	unsigned primed;
	unsigned long long last;
	unsigned long long delta;
};

/* The accounts of a slice: slots, plus one, so that 0 is none. */
enum owner {
	OWNER_CPU,
	OWNER_CGROUP,
	OWNER_TASK,
	OWNER_COUNT,
};

enum busy {
	BUSY_NOT,
	BUSY_SWITCHING,
	/* It can be interrupted, and will look afterwards whether its task was moved meanwhile. */
	BUSY_CATCHING_UP,
};

/* A slice is the time on one CPU from one change of owners, or one flush, to the next. */
struct bpf_cpu {
	/* The running task, by kernel addresses. */
	unsigned long long task;
	unsigned long long signal;
	unsigned long long cgroup;
	unsigned long long cgroup_id;
	unsigned short is_leader;
	/* It may be out of date while the slice has no OWNER_CGROUP. */
	unsigned short is_idle;

	/* An enum busy: a program is changing the slice. */
	unsigned busy;
	/* The newest twin saw the last switch, so the other need not. */
	unsigned short relieved;
	/* The running task is renaming its own process, and will end the slice right afterwards. */
	unsigned short is_renaming;
	unsigned owners[OWNER_COUNT];
	/* The process's account, whether it or a thread's is the owner. */
	unsigned process;
	/* A cgroup or task has owned a slice since the last flush. */
	unsigned has_charged;
	unsigned long long n_switches;
	/* Written by another CPU: it has moved this task to that cgroup, and the slice went on. */
	unsigned long long missed_task;
	unsigned long long missed_cgroup_id;
	struct reading readings[ACCOUNT_WORDS];
	unsigned long long hits[ACCOUNT_WORDS];
} __attribute__((aligned(64)));
