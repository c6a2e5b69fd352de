// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * cpu-wait. The kernel sums each task's time on a run queue, as /proc/PID/schedstat shows. What
 * that has gained is booked when the task gets a CPU, so a run that was skipped only delays it.
 */
#include "causes.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct waiter {
	__u64 booked_nsec;
	/* As of its last move from one run queue to another: the sum, and where and when that was.
	 */
	__u64 moved_nsec;
	__u64 moved_at_nsec;
	__u64 moved_queue;
	__u32 moved_cpu;
	/* Some of what it had waited by then was on yet another CPU. */
	__u32 moved_again;
};

/*
 * Before Linux 6.4, making one could wake kswapd, which under the scheduler's locks would hang the
 * machine. So they are made ahead.
 */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct waiter);
} waiters SEC(".maps");

static __always_inline struct waiter *waiter_of(struct task_struct *task, int may_allocate)
{
	return bpf_task_storage_get(&waiters, task, NULL,
	                            may_allocate ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

/* A task that is older than the programs begins with what it has waited so far. */
static __always_inline struct waiter *start_waiter(struct task_struct *task, int may_allocate)
{
	struct waiter *waiter = waiter_of(task, 0);

	if (waiter)
		return waiter;
	waiter = waiter_of(task, may_allocate);
	if (waiter && task->start_time < started_nsec())
		waiter->booked_nsec = task->sched_info.run_delay;
	return waiter;
}

/* Unlike sched_process_fork, it also sees the threads of io_uring. */
SEC("tp_btf/task_newtask")
int counterd_born(__u64 *arguments)
{
	waiter_of((void *)arguments[0], 1);
	return 0;
}

SEC("iter/task")
int counterd_tasks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (task)
		start_waiter(task, 1);
	return 0;
}

/* The address of the task's cfs_rq, with its log up to date; or 0 if it was never throttled. */
static __always_inline __u64 throttled_queue(const struct task_struct *task)
{
	const struct cfs_rq *queue = task->se.cfs_rq;
	__u64 address;

	if (!was_ever_throttled(queue))
		return 0;
	address = address_of(queue);
	log_throttle(address, queue->rq->clock);
	return address;
}

/* It is still on the old CPU's queue, but no longer counted as waiting there. */
SEC("tp_btf/sched_migrate_task")
int counterd_moved(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct waiter *waiter = waiter_of(task, 0);
	__u64 delay = task->sched_info.run_delay;

	if (!waiter || delay <= waiter->booked_nsec || delay == waiter->moved_nsec)
		return 0;
	waiter->moved_again = waiter->moved_nsec > waiter->booked_nsec;
	waiter->moved_nsec = delay;
	waiter->moved_at_nsec = task->se.cfs_rq->rq->clock;
	waiter->moved_queue = throttled_queue(task);
	waiter->moved_cpu = task->wake_cpu;
	return 0;
}

static __always_inline void blame_stretch(__u64 owner, enum cell_kind kind, __u32 cpu, __u64 queue,
                                          __u64 end_nsec, __u64 length)
{
	struct stretch stretch = {
		.owner = owner,
		.tag = tag_of(kind, bpf_get_smp_processor_id()),
		/* It cannot have waited since before the clock began. */
		.start_nsec = end_nsec > length ? end_nsec - length : 0,
		.end_nsec = end_nsec > length ? end_nsec : length,
		.cpu = cpu,
	};
	const struct run *run = newest_run(cpu);

	/* Most waits are behind one holder, and this is on every switch. */
	if (!queue && run && run->start_nsec <= stretch.start_nsec)
		cell_add(owner, stretch.tag, run->cause, length, 0);
	else
		blame(&stretch, queue);
}

static __always_inline void book(struct task_struct *task, __u64 owner, __u64 arrival_nsec,
                                 __u64 delay)
{
	struct waiter *waiter = start_waiter(task, spec.may_allocate);
	__u64 queue = spec.keyed ? throttled_queue(task) : 0, booked;
	__u32 cpu = bpf_get_smp_processor_id();

	if (!waiter) {
		lose_for(owner);
		return;
	}
	booked = waiter->booked_nsec;
	if (delay < booked)
		delay = booked;
	waiter->booked_nsec = delay;
	if (!is_wanted(owner))
		return;
	add_to_bucket(owner, cpu, delay - booked);
	if (!spec.keyed) {
		cell_add(owner, tag_of(CELL_VALUE, cpu), 0, delay - booked, 0);
		return;
	}
	if (waiter->moved_nsec > booked && waiter->moved_nsec <= delay) {
		blame_stretch(owner, waiter->moved_again ? CELL_SAMPLED_PART : CELL_PART,
		              waiter->moved_cpu, waiter->moved_queue, waiter->moved_at_nsec,
		              waiter->moved_nsec - booked);
		booked = waiter->moved_nsec;
	}
	blame_stretch(owner, CELL_PART, cpu, queue, arrival_nsec, delay - booked);
}

static __always_inline __u64 cause_of(const struct task_struct *task, __u64 owner)
{
	if (task->flags & PF_KTHREAD || task->pid == 0)
		return CAUSE_KERNEL;
	if (spec.grain == GRAIN_TASKS && owner)
		return CAUSE_TASK | owner;
	return task->cgroups->dfl_cgrp->kn->id;
}

/* The core's slice must be the task's. */
static __always_inline void arrive(struct task_struct *task, __u64 arrival_nsec, __u64 delay)
{
	__u64 owner = current_owner();

	if (task->pid != 0)
		book(task, owner, arrival_nsec, delay);
	if (spec.keyed)
		log_run(bpf_get_smp_processor_id(), arrival_nsec, cause_of(task, owner));
}

struct last_switch {
	__u64 task;
	__u64 nsec;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct last_switch));
} last_switches SEC(".maps");

/* The daemon loads the first of these two that the kernel has a tracepoint for. */

/* Like the core, it sees here the switches that some kernels do not report to sched_switch. */
SEC("raw_tp")
int counterd_woke(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (arguments[0] & 0xff)
		arrive(task, task->se.cfs_rq->rq->clock, task->sched_info.run_delay);
	return 0;
}

/*
 * The kernel adds the wait of the incoming task just after this. If the core's program has been
 * attached again, and so comes later, each wait is booked as its task leaves the CPU.
 */
SEC("tp_btf/sched_switch")
int counterd_wait(__u64 *arguments)
{
	struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	__u64 now_nsec = next->se.cfs_rq->rq->clock, queued_nsec = next->sched_info.last_queued;
	struct last_switch *last = lookup(&last_switches, 0);
	const struct bpf_cpu *cpu = this_cpu();

	if (!cpu || !last)
		return 0;
	if (cpu->task == (__u64)next)
		arrive(next, now_nsec,
		       next->sched_info.run_delay + (queued_nsec && queued_nsec < now_nsec
		                                             ? now_nsec - queued_nsec
		                                             : 0));
	else if (last->task != (__u64)prev)
		arrive(prev, last->nsec, prev->sched_info.run_delay);
	*last = (struct last_switch){ cpu->task, now_nsec };
	return 0;
}
