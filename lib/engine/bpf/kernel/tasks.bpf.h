/*
 * The accounts of processes and threads. Their keys are the addresses of a process's signal_struct
 * and of a thread's task_struct, which unlike ids stay the same when a thread execs.
 */
#pragma once

#include "cgroups.bpf.h"
#include "strays.bpf.h"

#define UNJUDGED_SLICES 255
#define MENDED_ANCESTORS 8

static __always_inline __u64 comm_of(__u64 task)
{
	return task + bpf_core_field_offset(struct task_struct, comm);
}

static __always_inline __u64 process_key(__u64 task)
{
	return (__u64)TASK_READ(task, signal);
}

static __always_inline int is_exiting(__u64 task)
{
	return TASK_READ(task, flags) & PF_EXITING;
}

__noinline int task_describe(__u64 task, __u32 kind, __u64 name, __u64 cgroup, int cgroup_slot)
{
	int slot =
	        account_take(TABLE_TASKS, kind, kind == ACCOUNT_THREAD ? task : process_key(task));
	struct account_header *header = header_of(slot);

	if (!header)
		return -1;
	header->cgroup = id_of(cgroup_slot);
	header->cgroup_id = CGROUP_READ(cgroup, kn, id);
	header->pid = TASK_READ(task, tgid);
	header->tid = kind == ACCOUNT_THREAD ? TASK_READ(task, pid) : 0;
	header->start_nsec = TASK_READ(task, start_boottime);
	bpf_probe_read_kernel_str(header->name, sizeof(header->name), (void *)name);
	return slot;
}

/* Takes a slot and describes the task in it. `name` is a kernel address. */
static __always_inline int task_take(__u64 task, __u32 kind, __u64 name)
{
	__u64 cgroup = (__u64)TASK_READ(task, cgroups, dfl_cgrp);

	/* The daemon must hear of the cgroup first. */
	return task_describe(task, kind, name, cgroup, cgroup_account(cgroup));
}

/* For a process whose fork was not followed. */
static __always_inline void note_present_parent(struct account_header *header, __u64 leader)
{
	struct task_struct *parent = TASK_READ(leader, real_parent);
	struct signal_struct *signal = BPF_CORE_READ(parent, signal);

	header->parent = id_of(index_find(TABLE_TASKS, (__u64)signal));
	if (BPF_CORE_READ(parent, tgid) == 1 ||
	    BPF_CORE_READ_BITFIELD_PROBED(signal, is_child_subreaper))
		header->flags |= ACCOUNT_ORPHAN;
	if (!tasks_are_lost())
		return;
	header->flags |= ACCOUNT_AFTER_LOSS;
	if (header->start_nsec >= control.lost_since_nsec)
		header->flags |= ACCOUNT_BORN_IN_LOSS;
}

static __always_inline int is_outdated(int slot)
{
	const struct account_header *header = header_of(slot);

	return header && header->outdated;
}

/*
 * Gives a process a new account. If it has one, the new one follows it when `replace` says so.
 * forker_slot is -1 unless the process has just been forked.
 */
__noinline int process_add(__u64 leader, __u64 name, int forker_slot, int replace)
{
	int old = index_find(TABLE_TASKS, process_key(leader)), slot;
	struct account_header *header;

	if (old >= 0 && !replace)
		return old;
	slot = task_take(leader, ACCOUNT_PROCESS, name);
	header = header_of(slot >= 0 ? slot : old);
	if (!header)
		return -1;
	if (slot < 0) {
		header->outdated = 1;
		return old;
	}
	if (forker_slot >= 0) {
		header->parent = id_of(forker_slot);
		header->flags = ACCOUNT_FORKED;
	} else if (old < 0) {
		note_present_parent(header, leader);
		/* Tells skipped_runs.c that the process itself led to this, and not a listing. */
		header->n_renames = process_key(leader) == process_key(bpf_get_current_task());
		stray_describe(slot, 1);
	} else if (is_outdated(old)) {
		stray_describe(slot, 0);
	}
	slot = old >= 0 ? account_replace(old, slot, 1) : account_publish(slot);
	if (slot >= 0 && tasks_are_lost())
		stray_forget(process_key(leader));
	return slot;
}

/*
 * For a fork or a rename. A listing on another CPU may be first to publish an account, but it knows
 * neither the forker nor the new name. The second try replaces that account.
 */
static __always_inline int process_renew(__u64 leader, __u64 name, int forker_slot)
{
	int slot = process_add(leader, name, forker_slot, 1);

	return slot >= 0 ? slot : process_add(leader, name, forker_slot, 1);
}

/* Gives the process, or its ancestor so far up, the account that a loss has kept from it. */
__noinline int process_mend(__u64 task, __u32 distance)
{
	const struct account_header *header;
	__u64 leader;

	for (__u32 i = 0; i < MENDED_ANCESTORS && i < distance; i++)
		task = (__u64)TASK_READ(task, real_parent);
	leader = (__u64)TASK_READ(task, group_leader);
	header = account_find(TABLE_TASKS, process_key(task));
	if (TASK_READ(task, pid) != 0 && !is_exiting(task) && (!header || header->outdated))
		process_add(leader, comm_of(leader), -1, header != NULL);
	return 0;
}

/*
 * A process that is found after a loss is judged by its parent, which must be found first. Only a
 * program itself may call this: process_mend() takes seven of the eight frames that Linux 6.1
 * allows.
 */
static __always_inline void mend_ancestors(__u64 leader)
{
	if (!tasks_are_lost() || index_find(TABLE_TASKS, process_key(leader)) >= 0)
		return;
	for (__u32 distance = MENDED_ANCESTORS; distance > 0; distance--)
		process_mend(leader, distance);
}

/* `old` is the thread's outdated account, or -1. */
__noinline int thread_add(__u64 task, int process_slot, int old)
{
	const struct account_header *process = header_of(process_slot);
	int slot = process ? task_take(task, ACCOUNT_THREAD, comm_of(task)) : -1;
	struct account_header *header = header_of(slot);

	if (!process || !header)
		return -1;
	header->parent = process->id;
	header->n_moves = process->n_moves;
	/* At a rename, the kernel has yet to store the name. */
	if (header->tid == header->pid)
		__builtin_memcpy(header->name, process->name, sizeof(header->name));
	if (old >= 0)
		return account_replace(old, slot, 1);
	return account_publish(slot) >= 0 ? slot : index_find(TABLE_TASKS, task);
}

static __always_inline int thread_owner(__u64 task, __u64 cgroup_id, int process_slot,
                                        __u64 process_id)
{
	const struct account_header *thread = account_find(TABLE_TASKS, task);
	int old = thread ? ID_SLOT(thread->id) : -1;

	if (thread && thread->parent == process_id && thread->cgroup_id == cgroup_id)
		return old;
	/* A task on its way out must not get an account that nothing would end. */
	return is_exiting(task) ? old : thread_add(task, process_slot, old);
}

/*
 * Which slot this CPU's task is charged to; it also sets cpu->process. Only a process's leader
 * gives it a new account for a new cgroup. Until then its other threads have accounts of their own,
 * as they do in a threaded cgroup.
 */
static __always_inline int task_owner(void)
{
	struct bpf_cpu *cpu = this_cpu();
	struct account_header *header = cpu ? account_find(TABLE_TASKS, cpu->signal) : NULL;
	int slot;

	if (!header || header->detail == DETAIL_NONE)
		return -1;
	slot = ID_SLOT(header->id);
	if ((header->outdated || (cpu->is_leader && header->cgroup_id != cpu->cgroup_id)) &&
	    !is_exiting(cpu->task)) {
		__u64 leader = (__u64)TASK_READ(cpu->task, group_leader);

		header = header_of(process_add(leader, comm_of(leader), -1, 1)) ?: header;
		slot = ID_SLOT(header->id);
	}
	cpu->process = slot + 1;
	/* Until it is judged it costs readings, so a busy one does not wait for the next tick. */
	if ((!header->n_slices || (!header->serial && header->n_slices < UNJUDGED_SLICES)) &&
	    ++header->n_slices == UNJUDGED_SLICES)
		ask_for_verdict(header->id);
	if (header->detail == DETAIL_SPLIT || header->cgroup_id != cpu->cgroup_id) {
		struct account_header *thread =
		        header_of(thread_owner(cpu->task, cpu->cgroup_id, slot, header->id));

		if (thread) {
			thread->n_slices = 1;
			return ID_SLOT(thread->id);
		}
	}
	return slot;
}

/*
 * A process's last thread may still have much to free when the others have died, so its account
 * ends only when every thread has been released, or is a zombie leader.
 */
static __always_inline int process_has_ended(__u64 task)
{
	int n_threads = TASK_READ(task, signal, nr_threads);

	return n_threads == 0 || (n_threads == 1 && TASK_READ(task, group_leader, exit_state) != 0);
}

static __always_inline void process_end(__u64 key)
{
	account_end(index_find(TABLE_TASKS, key));
	stray_forget(key);
}

/* The task will never run again. */
__noinline int task_died(__u64 task)
{
	account_end(index_find(TABLE_TASKS, task));
	if (TASK_READ(task, signal, live.counter) == 0 && process_has_ended(task))
		process_end(process_key(task));
	return 0;
}
