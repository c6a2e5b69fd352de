// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The programs: where the kernel calls in, and what the daemon runs by hand. */
#include "renames.bpf.h"
#include "slices.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define CATCH_UP_TRIES 16

static __always_inline int follows_tasks(void)
{
	return control.detail[TABLE_TASKS] != DETAIL_NONE;
}

static __always_inline int was_moved(const struct bpf_cpu *cpu, struct task_struct *task)
{
	return (__u64)task->cgroups->dfl_cgrp != cpu->cgroup;
}

static __always_inline int changes_account(const struct bpf_cpu *cpu, struct task_struct *task)
{
	return was_moved(cpu, task) || (cpu->owners[OWNER_CGROUP] && (cpu->is_idle || !task->pid));
}

/*
 * To get behind a callback that was added later, the daemon attaches the other twin. The older link
 * may linger in the fd store, and leaves the work to the newer for as long as that is seen to run.
 */
static __always_inline int is_relieved(struct bpf_cpu *cpu, __u32 twin)
{
	__u32 relieved = cpu->relieved;

	cpu->relieved = twin == control.newest_twin;
	return relieved && twin != control.newest_twin;
}

static __always_inline int on_switch(__u64 *arguments, __u32 twin)
{
	struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	struct bpf_cpu *cpu = this_cpu();

	/* When one twin takes over from the other, both see the same switch. */
	if (!cpu || is_relieved(cpu, twin) || (__u64)next == cpu->task)
		return 0;
	blur_missed_move(cpu, (__u64)prev);
	if (follows_tasks() || (control.detail[TABLE_CGROUPS] && changes_account(cpu, next))) {
		switch_to(cpu, next);
	} else {
		cpu->n_switches++;
		cpu->task = (__u64)next;
	}
	if (follows_tasks() && prev->__state & TASK_DEAD)
		task_died(address_of(prev));
	return 0;
}

SEC("tp_btf/sched_switch")
int counterd_twin0(__u64 *arguments)
{
	return on_switch(arguments, 0);
}

SEC("tp_btf/sched_switch")
int counterd_twin1(__u64 *arguments)
{
	return on_switch(arguments, 1);
}

/*
 * Begins a slice if the current task is not the one, or not in the cgroup, that began this one.
 * Returns 1, and does nothing, if it has interrupted another such call.
 */
static __always_inline int catch_up(int force)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct bpf_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (cpu->busy)
		return 1;
	blur_missed_move(cpu, (__u64)task);
	if (!force && (__u64)task == cpu->task && !was_moved(cpu, task))
		return 0;
	/* If a move's interrupt comes meanwhile, the task has done nothing since: this is exact. */
	for (int i = 0; i < CATCH_UP_TRIES; i++) {
		begin_slice(cpu, force && i == 0);
		if ((__u64)TASK_READ(cpu->task, cgroups, dfl_cgrp) == cpu->cgroup)
			return 0;
		cpu->missed_cgroup_id = 0;
	}
	report_missed_move(bpf_get_smp_processor_id());
	return 0;
}

/* Runs in each incoming task, because some kernels do not report every switch to sched_switch. */
SEC("raw_tp")
int counterd_resume(void *unused)
{
	return catch_up(0);
}

/*
 * Runs at the interrupt that tells a CPU that its task has been moved. It is a program of its own,
 * since the kernel skips one that interrupts itself.
 */
SEC("raw_tp")
int counterd_ipi(void *unused)
{
	return catch_up(0);
}

/* Nobody can flush a CPU once it is offline, so each step on its way there ends a slice. */
SEC("raw_tp")
int counterd_cpuhp(void *unused)
{
	bpf_preempt_disable();
	catch_up(1);
	bpf_preempt_enable();
	return 0;
}

/* A fork's child has an account if its parent has one that is wanted: membership is inherited. */
static __always_inline void fork_process(__u64 parent, __u64 child)
{
	struct account_header *header = account_find(TABLE_TASKS, process_key(parent));
	struct stray stray = stray_find(process_key(parent));

	if (header && header->detail != DETAIL_NONE) {
		if (!(header->outdated && stray.prefixes) &&
		    process_renew(child, comm_of(child), ID_SLOT(header->id)) >= 0)
			return;
		header->flags |= ACCOUNT_HAS_STRAYS;
		stray.origin = header->id;
	}
	stray_store(process_key(child), stray);
}

SEC("raw_tp")
int counterd_fork(__u64 *arguments)
{
	__u64 parent = arguments[0], child = arguments[1];

	if (!follows_tasks())
		return 0;
	bpf_preempt_disable();
	if (tasks_are_lost())
		process_mend(parent, 0);
	if (process_key(child) != process_key(parent))
		fork_process(parent, child);
	bpf_preempt_enable();
	return 0;
}

static __always_inline void rename_task(__u64 task, __u64 name)
{
	struct account_header *thread = account_find(TABLE_TASKS, task);
	struct bpf_cpu *cpu = this_cpu();
	int is_own = process_key(task) == process_key(bpf_get_current_task()), is_new = 0;

	if (!cpu)
		return;
	if (TASK_READ(task, pid) == TASK_READ(task, tgid) && !is_exiting(task)) {
		if (is_own)
			begin_own_rename(cpu);
		mend_ancestors(task);
		is_new = process_rename(task, name);
		if (tasks_are_lost())
			keep_lost_name(process_key(task), name);
	}
	if (thread && !(is_new && task == bpf_get_current_task())) {
		bpf_probe_read_kernel_str(thread->name, sizeof(thread->name), (void *)name);
		touch(ID_SLOT(thread->id));
	}
	/* On this CPU the slice ends right at the rename. */
	if (is_new && is_own)
		catch_up(1);
	set_renaming(cpu, 0);
}

/* An exec is a rename too. Whatever the process was called before, it may be wanted now. */
SEC("raw_tp")
int counterd_rename(__u64 *arguments)
{
	if (!follows_tasks())
		return 0;
	bpf_preempt_disable();
	rename_task(arguments[0], arguments[1]);
	bpf_preempt_enable();
	return 0;
}

/* For a task whose last switch was not reported, before its address can be used again. */
SEC("raw_tp")
int counterd_free(__u64 *arguments)
{
	__u64 task = arguments[0];

	if (control.n_blocks[TABLE_TASKS] == 0)
		return 0;
	account_end(index_find(TABLE_TASKS, task));
	if (TASK_READ(task, pid) == TASK_READ(task, tgid))
		process_end(process_key(task));
	return 0;
}

/* Cgroups of a version 1 hierarchy have ids of their own. */
static __always_inline int is_version2(__u64 cgroup)
{
	return CGROUP_READ(cgroup, root, hierarchy_id) == 0;
}

/* A task that sleeps keeps its account for now, so the daemon is told where it has gone. */
SEC("raw_tp")
int counterd_move(__u64 *arguments)
{
	__u64 cgroup = arguments[0], task = arguments[2], whole_process = arguments[3];
	struct account_header *header;

	if (!is_version2(cgroup))
		return 0;
	catch_up(0);
	if (control.detail[TABLE_CGROUPS] || follows_tasks())
		for (__u32 cpu = 0; cpu < options.n_cpus; cpu++)
			report_missed_move(cpu);
	header = account_find(TABLE_TASKS, whole_process & 0xff ? process_key(task) : task);
	if (header) {
		header->moved_to = id_of(cgroup_account(cgroup));
		header->n_moves += header->kind == ACCOUNT_PROCESS;
		announce(header->id, RECORD_MOVED);
	}
	return 0;
}

SEC("raw_tp")
int counterd_mkdir(__u64 *arguments)
{
	/* If it is a container's, the file with its name may have gone by the next tick. */
	if (is_version2(arguments[0]))
		ask_for_verdict(id_of(cgroup_account(arguments[0])));
	return 0;
}

SEC("raw_tp")
int counterd_rmdir(__u64 *arguments)
{
	__u64 cgroup = arguments[0];

	if (is_version2(cgroup))
		account_end(index_find(TABLE_CGROUPS, CGROUP_READ(cgroup, kn, id)));
	return 0;
}

/* The kernel stores a new name just after counterd_rename has run. */
#define RENAME_NSEC 10000000

/* Its rename found the table full, was skipped, or came while no tasks were followed. */
static __always_inline int is_misnamed(const struct account_header *header, __u64 leader)
{
	if (header->previous && bpf_ktime_get_boot_ns() - header->created_nsec < RENAME_NSEC)
		return 0;
	return !has_present_name(header, leader);
}

/* A new set has not judged the names that led to it, and the prefixes may be others by now. */
static __always_inline int rests_on_prefixes(const struct account_header *header)
{
	return header->flags & ACCOUNT_MANY_NAMES || (header->prefixes && recent_renames(header));
}

__noinline int list_task(__u64 task, __u64 leader)
{
	int slot = process_add(leader, comm_of(leader), -1, 0);
	const struct account_header *header = header_of(slot);

	if (header &&
	    (header->outdated || rests_on_prefixes(header) || is_misnamed(header, leader))) {
		slot = process_add(leader, comm_of(leader), -1, 1);
		header = header_of(slot);
	}
	if (!header)
		return 0;
	if (control.lists_threads && header->detail == DETAIL_SPLIT &&
	    index_find(TABLE_TASKS, task) < 0)
		thread_add(task, slot, -1);
	return 0;
}

/* Gives accounts to the tasks that were there first, or that found the table full. */
SEC("iter/task")
int counterd_list(struct bpf_iter__task *context)
{
	struct task_struct *listed = context->task;
	__u64 task, leader;

	if (!listed)
		return 0;
	task = address_of(listed);
	if (is_exiting(task))
		return 0;
	leader = (__u64)TASK_READ(task, group_leader);
	mend_ancestors(leader);
	list_task(task, leader);
	return 0;
}

/* The last two are attached to nothing: the daemon runs them with BPF_PROG_TEST_RUN. */

/* Returns 1 if it has to be run again. */
SEC("raw_tp")
int counterd_flush(void *unused)
{
	struct bpf_cpu *cpu = this_cpu();

	if (cpu)
		cpu->has_charged = 0;
	return catch_up(1);
}

static __always_inline int lose_tasks(__u64 age_nsec)
{
	__u64 now = bpf_ktime_get_boot_ns(), since = now > age_nsec ? now - age_nsec : 0;

	note_loss(TABLE_TASKS);
	if (since < control.lost_since_nsec)
		control.lost_since_nsec = since;
	return 0;
}

SEC("raw_tp")
int counterd_edit(__u64 *arguments)
{
	__u64 command = arguments[0], operand = arguments[1];
	int slot, parent;

	if (command == COMMAND_FREE)
		return account_free(operand);
	if (command == COMMAND_LOSE_TASKS)
		return lose_tasks(operand);
	slot = index_find(TABLE_CGROUPS, operand);
	if (command == COMMAND_END)
		return account_end(slot);
	if (slot >= 0)
		return slot;
	parent = index_find(TABLE_CGROUPS, arguments[2]);
	return parent < 0 && arguments[2] ? -1 : cgroup_add(operand, parent, arguments[3], 1);
}
