// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Measures a tracepoint, or the time between two. The daemon loads the programs that it needs. */
#include "begins.bpf.h"
#include "fields.bpf.h"
#include "requests.bpf.h"
#include "sockets.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define FIRST 0
#define SECOND 1

#define X86_TS_COMPAT 0x2
#define ARM64_TIF_32BIT (1UL << 22)
#define KEY_COMPAT_SYSCALL (1ULL << 32)

#define PID_LIMIT (1U << 22)

static __always_inline int is_in_compat_call(void)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	if (bpf_core_field_exists(struct pt_regs___x86, orig_ax))
		return task->thread_info.status & X86_TS_COMPAT;
	return (task->thread_info.flags & ARM64_TIF_32BIT) != 0;
}

static __always_inline void describe_call(struct raw_record *record, long number)
{
	record->numbers[0] = record->subject = number;
	if (number >= 0 && is_in_compat_call())
		record->subject |= KEY_COMPAT_SYSCALL;
}

static __always_inline long call_number(__u64 registers)
{
	if (bpf_core_field_exists(struct pt_regs___x86, orig_ax))
		return (int)READ_AS(pt_regs___x86, registers, orig_ax);
	return READ_AS(pt_regs___arm64, registers, syscallno);
}

/* Older kernels give oom:mark_victim only a pid. */
static __always_inline void describe_task(struct raw_record *record)
{
	__u64 task = record->subject;

	record->numbers[0] = task <= PID_LIMIT ? task : TASK_READ(task, pid);
	if (task == (__u32)bpf_get_current_pid_tgid())
		task = record->subject = bpf_get_current_task();
	record->numbers[1] = TASK_READ(task, prio);
	record->numbers[2] = TASK_READ(task, wake_cpu);
	bpf_probe_read_kernel_str(record->texts[0], sizeof(record->texts[0]),
	                          (void *)task + bpf_core_field_offset(struct task_struct, comm));
}

/* The kernel refuses to attach a program that may read more arguments than there are. */
#define ARGUMENT(index) ((index) < spec.sides[side].n_arguments ? arguments[index] : 0)

static __always_inline void describe(struct raw_record *record, const volatile __u64 *arguments,
                                     int side)
{
	__u32 source = spec.sides[side].source;
	__u64 subject = record->subject = ARGUMENT(0);

	if (source == SOURCE_SYS_ENTER) {
		describe_call(record, (long)ARGUMENT(1));
	} else if (source == SOURCE_SYS_EXIT) {
		describe_call(record, call_number(subject));
		record->numbers[1] = ARGUMENT(1);
	} else if (source == SOURCE_REQUEST) {
		describe_request(record, NULL);
	} else if (source == SOURCE_COMPLETION) {
		describe_request(record, &(__u32){ ARGUMENT(2) });
		record->numbers[5] = errno_of(ARGUMENT(1));
	} else if (source == SOURCE_PACKET) {
		record->numbers[0] = READ_AS(sk_buff, subject, len);
	} else if (source == SOURCE_DROP) {
		record->numbers[0] = __builtin_bswap16(READ_AS(sk_buff, subject, protocol));
		record->numbers[1] = ARGUMENT(1);
		record->numbers[2] = ARGUMENT(2);
		record->numbers[3] = ARGUMENT(3);
	} else if (source == SOURCE_SOCKET) {
		describe_socket(record, ARGUMENT(1));
	} else if (source == SOURCE_TASK) {
		describe_task(record);
		record->numbers[3] = ARGUMENT(1);
	}
}

static __always_inline __u64 owner_of(const void *record)
{
	__u64 subject;

	if (spec.grain == GRAIN_MACHINE || spec.owner_rule == OWNED_BY_CURRENT)
		return current_owner();
	subject = number_of(record, OPERAND(spec.owner_field));
	if (spec.owner_rule == OWNED_BY_SUBMITTER)
		return owner_of_request(subject);
	if (spec.owner_rule == OWNED_BY_TASK)
		return subject <= PID_LIMIT ? lose() : owner_of_task(subject);
	if (spec.owner_rule == OWNED_BY_PACKET)
		subject = number_of(record, OPERAND(spec.receiver_field))
		                  ?: (__u64)READ_AS(sk_buff, subject, sk);
	return owner_of_socket(subject);
}

struct key {
	__u64 value;
	/* An address. */
	__u64 text;
};

static __always_inline struct key key_of(const void *record)
{
	struct operand operand = OPERAND(spec.key);
	__u64 text;

	if (operand.kind < OPERAND_BYTES)
		return (struct key){ number_of(record, operand) };
	text = text_of(record, operand);
	return (struct key){ hash_text(text, operand.kind, operand.size), text };
}

static __always_inline void add(__u64 owner, __u32 cpu, struct key key, __u64 amount)
{
	if ((__s64)amount < 0)
		amount = 0;
	if (is_unreadable(OPERAND(spec.key), key.value))
		lose_for(owner);
	cell_add(owner, tag_of(spec.keyed ? CELL_PART : CELL_VALUE, cpu), key.value, amount,
	         key.text);
	add_to_bucket(owner, cpu, amount);
}

/* What a begin and its end have in common. An address of a task is used again. */
static __always_inline __u64 pair_tag(const void *record, int side)
{
	__u64 tag = spec.seed, task = bpf_get_current_task();

	if (spec.pairing == PAIRING_THREAD)
		tag = hash_mix(hash_mix(tag, task), TASK_READ(task, start_boottime));
#pragma nounroll
	for (int i = 0; i < MATCH_FIELDS && spec.sides[side].match[i].kind; i++) {
		struct operand operand = OPERAND(spec.sides[side].match[i]);
		__u64 value = value_of(record, operand);

		if (is_unreadable(operand, value))
			lose();
		tag = hash_mix(tag, value);
	}
	return tag | TAG_BIT;
}

static __always_inline void begin_call(const void *record)
{
	struct call *call = this_call();
	struct key key;

	if (!call) {
		lose_for(current_owner());
		return;
	}
	call->n_displaced += call->nsec != 0;
	key = key_of(record);
	call->key = key.value;
	keep_text(call->text, key.text, spec.key.kind == OPERAND_USER_POINTER);
	call->nsec = bpf_ktime_get_ns();
}

/* It is the same thread, so the account that it has by now is its own. */
static __always_inline void end_call(void)
{
	struct call *call = this_call();
	__u64 owner, nsec;

	if (!call)
		lose_for(current_owner());
	if (!call || (!call->nsec && !call->n_displaced))
		return;
	owner = current_owner();
	nsec = call->nsec;
	call->nsec = 0;
	if (!nsec) {
		call->n_displaced--;
		lose_for(owner);
	} else if (is_wanted(owner)) {
		add(owner, bpf_get_smp_processor_id(),
		    (struct key){ call->key, spec.text_size ? address_of(call->text) : 0 },
		    bpf_ktime_get_ns() - nsec);
	}
}

static __always_inline void begin_pair(const void *record)
{
	__u64 owner = owner_of(record), tag = pair_tag(record, FIRST);
	int number = claim_begin(tag, is_wanted(owner));
	struct begin *begin = number >= 0 ? lookup(&begins, number) : NULL;
	struct key key;

	if (!begin)
		return;
	key = key_of(record);
	begin->owner = owner;
	begin->key = key.value;
	begin->cpu = bpf_get_smp_processor_id();
	keep_text(begin->text, key.text, spec.key.kind == OPERAND_USER_POINTER);
	begin->nsec = bpf_ktime_get_ns();
	release_way(number, tag);
}

static __always_inline void end_pair(const void *record)
{
	int number = claim_end(pair_tag(record, SECOND));
	const struct begin *begin = number >= 0 ? lookup(&begins, number) : NULL;
	__u64 owner, nsec;

	if (!begin)
		return;
	nsec = bpf_ktime_get_ns() - begin->nsec;
	owner = recall_owner(begin->owner, nsec);
	if (is_wanted(owner))
		add(owner, begin->cpu,
		    (struct key){ begin->key, spec.text_size ? address_of(begin + 1) : 0 }, nsec);
	release_way(number, TAG_FREE);
}

static __always_inline void on_first(const void *record)
{
	__u32 verdict;
	__u64 owner;

	if (spec.is_issue && was_issued_before(((const struct raw_record *)record)->subject))
		return;
	verdict = run_filter(record);
	if (verdict == FILTER_UNKNOWN)
		lose_for(owner_of(record));
	/* A request that was merged into another has left a begin for the next at its address. */
	if (verdict != FILTER_ACCEPT && spec.pairing == PAIRING_REQUEST)
		claim_begin(pair_tag(record, FIRST), 0);
	if (verdict != FILTER_ACCEPT)
		return;
	if (spec.pairing == PAIRING_CALL) {
		begin_call(record);
	} else if (spec.pairing) {
		begin_pair(record);
	} else {
		owner = owner_of(record);
		if (is_wanted(owner))
			add(owner, bpf_get_smp_processor_id(), key_of(record),
			    spec.sum.kind ? number_of(record, OPERAND(spec.sum)) : 1);
	}
}

static __always_inline void on_record(const void *record, int side)
{
	if (side == FIRST)
		on_first(record);
	else if (spec.pairing == PAIRING_CALL)
		end_call();
	else
		end_pair(record);
}

static __always_inline int on_raw(const volatile __u64 *arguments, int side)
{
	__u32 source = spec.sides[side].source;

	if (source == SOURCE_CALL_ENTRY || source == SOURCE_CALL_EXIT) {
		long number = source == SOURCE_CALL_EXIT ? call_number(arguments[0]) : ARGUMENT(1);

		/* Like the kernel's own events, it leaves out the calls of 32-bit programs. */
		if (number == spec.sides[side].call_number && !is_in_compat_call())
			on_record((const void *)arguments[0], side);
	} else {
		struct raw_record record = { 0 };

		describe(&record, arguments, side);
		if (side == FIRST && source == SOURCE_COMPLETION &&
		    (int)ARGUMENT(1) > BLK_STS_DEV_RESOURCE)
			lose_for(owner_of(&record));
		on_record(&record, side);
	}
	return 0;
}

static __always_inline struct witness *this_witness(void)
{
	return lookup(&status, 1 + bpf_get_smp_processor_id());
}

static __always_inline int on_witness(void)
{
	struct witness *witness = this_witness();

	if (!witness || witness->n_runs <= 0)
		return lose();
	__sync_fetch_and_add(&witness->n_runs, -1);
	return 0;
}

/* With any other result, the kernel would hide the event from perf. */
static __always_inline int on_classic(const void *record, int side)
{
	struct witness *witness = spec.sides[side].has_witness ? this_witness() : NULL;

	if (witness)
		__sync_fetch_and_add(&witness->n_runs, 1);
	on_record(record, side);
	return 1;
}

/*
 * foreign_bpf.c takes a program whose name begins with "counterd" never to hide an event. That is
 * not so for a classic one on a tracepoint that can fire in an interrupt, whence the third name.
 */
#define SIDE_PROGRAMS(suffix, side)                                                                \
	SEC("raw_tp") int counterd_raw##suffix(__u64 *arguments)                                   \
	{                                                                                          \
		return on_raw(arguments, side);                                                    \
	}                                                                                          \
	SEC("tracepoint") int counterd_call##suffix(void *record)                                  \
	{                                                                                          \
		return on_classic(record, side);                                                   \
	}                                                                                          \
	SEC("tracepoint") int cntrd_classic##suffix(void *record)                                  \
	{                                                                                          \
		return on_classic(record, side);                                                   \
	}                                                                                          \
	SEC("raw_tp") int counterd_seen##suffix(void *unused)                                      \
	{                                                                                          \
		return on_witness();                                                               \
	}

SIDE_PROGRAMS(0, FIRST)
SIDE_PROGRAMS(1, SECOND)

/* Runs wherever a bio gets a request, or joins one. */
SEC("raw_tp")
int counterd_submit(__u64 *arguments)
{
	note_submitter(arguments[0]);
	return 0;
}
