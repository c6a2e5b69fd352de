/*
 * The memory that a measurement's programs and the daemon share. Like ../abi.h it is compiled for
 * both, and BPF_ABI covers it.
 *
 * The programs add to cells: one for each account, and for each of its keys and buckets. A table
 * only ever gains cells, and two of them may stand for the same thing, since a reader adds them up.
 * So the programs need no lock, and nothing is deleted: the daemon puts a fresh table in the place
 * of one that is half full, and the cells that are still in use come back by themselves.
 */
#pragma once

/* Whose cells an occurrence goes to. */
enum grain {
	/* Nobody's: the owner is 0. */
	GRAIN_MACHINE,
	/* An ACCOUNT_CGROUP's. */
	GRAIN_CGROUPS,
	/* An ACCOUNT_PROCESS's or an ACCOUNT_THREAD's. */
	GRAIN_TASKS,
};

enum cell_kind {
	/* The value of an event without a key. */
	CELL_VALUE = 1,
	CELL_PART,
	/* Its key is the bucket's upper bound. */
	CELL_BUCKET,
	/* How often something of the owner's could not be measured. */
	CELL_LOSS,
	/* A part of cpu-wait that may have been somebody else's. */
	CELL_SAMPLED_PART,
};

#define CELL_TAG(kind, cpu) ((kind) | (unsigned long long)(cpu) << 8)
#define CELL_KIND(tag) ((enum cell_kind)((tag)&0xff))
#define CELL_CPU(tag) ((int)((tag) >> 8))

/* All but `sum` is written before that is first added to. */
struct cell {
	/* An account's id. */
	unsigned long long owner;
	/* The CPU in it means nothing without `by_cpu`. */
	unsigned long long tag;
	/* A number, or the hash of `text`. */
	unsigned long long key;
	unsigned long long sum;
	char text[];
};

/* The key of a part of cpu-wait is one of these, a cgroup's id, or CAUSE_TASK and an account's id.
 */
#define CAUSE_KERNEL 0ULL
#define CAUSE_THROTTLED (1ULL << 62)
#define CAUSE_TASK (1ULL << 63)

/* A table is an array of this, then `capacity` cells, then half as many of struct cell_index. */
struct table_head {
	/* It goes on rising when the table is full. */
	unsigned long long n_cells;
	/* A power of two. */
	unsigned long long capacity;
	unsigned long long number;
};

#define CELL_INDEX_WAYS 8
#define CELL_NUMBER_BITS 21
#define TABLE_CAPACITY_LIMIT (1U << (CELL_NUMBER_BITS - 1))

/* Each entry is a cell's place in the array, below some bits of its hash; or 0. */
struct cell_index {
	unsigned entries[CELL_INDEX_WAYS];
};

/*
 * An owner that was noted within this time is good even if its account has ended: see
 * ended_owners.h. A request's is noted twice, when it is submitted and when its pair begins.
 */
#define LINGER_NSEC 10000000000ULL

/* The first element of the status array. A struct witness follows for each CPU. */
struct measure_status {
	/* Occurrences of an unknown owner that may have been missed. */
	unsigned long long n_losses;
	/* By the programs' own clock, which in a time namespace is not the daemon's. */
	unsigned long long started_nsec;

	/* The programs do not look at the rest. It is here to survive a kill. */
	unsigned long long n_skipped_runs;
	/* The tables that some set may still need. */
	unsigned long long first_table, newest_table;
} __attribute__((aligned(64)));

/*
 * Before Linux 6.7, the kernel does not tell when it skips a classic program. So that program adds
 * 1 to `n_runs`, and a raw program that runs after it on the same tracepoint, the witness, takes it
 * away. A witness that finds nothing to take counts a loss.
 */
struct witness {
	long long n_runs;
} __attribute__((aligned(64)));

/* The longest string that is compared or hashed, with its NUL. */
#define TEXT_SIZE 256
/* The most that a cell or a begin keeps of one. */
#define KEPT_TEXT_SIZE 224

enum operand_kind {
	OPERAND_NONE,
	OPERAND_UNSIGNED,
	OPERAND_SIGNED,
	OPERAND_PID,
	OPERAND_CPU,
	/* From here on, the value is a hash. */
	OPERAND_BYTES,
	OPERAND_STRING,
	OPERAND_DATA_LOC,
	OPERAND_REL_LOC,
	OPERAND_KERNEL_POINTER,
	OPERAND_USER_POINTER,
	OPERAND_COMM,
};

/* A field of the record. */
struct operand {
	unsigned short kind, offset, size;
};

static inline unsigned long long hash_mix(unsigned long long hash, unsigned long long word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

enum comparison_test {
	/* value - number <= span, which serves for signed numbers too. */
	TEST_RANGE,
	TEST_BITS,
	TEST_GLOB,
};

#define COMPARISON_LIMIT 32
#define FILTER_ACCEPT COMPARISON_LIMIT
#define FILTER_REJECT (COMPARISON_LIMIT + 1)
/* Not enough of a string could be read. */
#define FILTER_UNKNOWN (COMPARISON_LIMIT + 2)

/*
 * A glob is matched with a bit for each place in the pattern that the text so far may have reached.
 * Place 0 is the start, and place i is behind its i-th element, not counting stars.
 */
struct comparison {
	struct operand operand;
	unsigned char test;
	/* Which comparison follows if this one is false, and if it is true; or the verdict. */
	unsigned char next[2];
	unsigned long long number, span;
	/* For a glob: the places with a star behind them, and the last place. */
	unsigned long long stars, end;
	/* For each byte, the places behind the elements that match it. */
	unsigned long long steps[256];
};

/*
 * Only a classic program sees the kernel's record, and such a program can hide the event from
 * others (see ../tracepoint_program.h). So for the tracepoints that matter most, a raw program
 * makes a struct raw_record from the arguments. sources.c names its fields.
 */
enum record_source {
	SOURCE_CLASSIC,
	/* Any tracepoint has a raw program, if none of its fields is needed. */
	SOURCE_NO_FIELDS,
	SOURCE_SYS_ENTER,
	SOURCE_SYS_EXIT,
	/* For syscalls:*, the record is the task's saved registers. */
	SOURCE_CALL_ENTRY,
	SOURCE_CALL_EXIT,
	SOURCE_REQUEST,
	SOURCE_COMPLETION,
	SOURCE_PACKET,
	SOURCE_DROP,
	SOURCE_SOCKET,
	SOURCE_TASK,
};

#define RAW_NUMBERS 6
#define RAW_TEXTS 3

struct raw_record {
	/* The request, packet, socket or task; or the number of a system call, as a key. */
	unsigned long long subject;
	/* Of a request: its sector, even where the tracepoint shows 0. */
	unsigned long long position;
	unsigned long long numbers[RAW_NUMBERS];
	char texts[RAW_TEXTS][16];
};

/* Whom an occurrence is for. */
enum owner_rule {
	OWNED_BY_CURRENT,
	/* `owner_field` has a request, and it is whoever submitted that. */
	OWNED_BY_SUBMITTER,
	/* It has a socket, a packet or a task. */
	OWNED_BY_SOCKET,
	OWNED_BY_PACKET,
	OWNED_BY_TASK,
	/* The kernel does not know. */
	OWNED_BY_NOBODY,
};

enum pairing {
	PAIRING_NONE,
	/* Between two system call tracepoints of a thread, where it is safe to allocate. */
	PAIRING_CALL,
	PAIRING_THREAD,
	PAIRING_FIELDS,
	/* `match` has a request's address and position, so a second begin is no other request. */
	PAIRING_REQUEST,
};

#define MATCH_FIELDS 4

/* The first tracepoint, or the one of until=. */
struct measure_side {
	unsigned source;
	/* How many arguments a raw program may read. */
	unsigned n_arguments;
	unsigned has_witness;
	unsigned call_number;
	struct operand match[MATCH_FIELDS];
};

/* Fixed at load, so the verifier removes the code that it rules out. */
struct measure_spec {
	/* Nobody can choose keys that collide. */
	unsigned long long seed;
	unsigned grain;
	unsigned by_cpu, keyed, hist;
	/* Of a cell and of a begin. */
	unsigned text_size;
	/* Task storage may be made under the scheduler's locks. */
	unsigned may_allocate;

	struct operand sum, key;
	unsigned first_comparison;
	unsigned pairing;
	struct measure_side sides[2];

	unsigned owner_rule;
	/* The second is a socket that goes before the packet's own. */
	struct operand owner_field, receiver_field;
	/* The tracepoint is block_rq_issue, which fires again for a request that was handed back.
	 */
	unsigned is_issue;
};

/* Begins that wait for their ends. A bucket's n-th begin is element bucket * BEGIN_WAYS + n. */
#define BEGIN_BUCKETS 2048
#define BEGIN_WAYS 15

struct begin {
	unsigned long long nsec;
	unsigned long long owner;
	unsigned long long key;
	unsigned long long cpu;
	char text[];
};
