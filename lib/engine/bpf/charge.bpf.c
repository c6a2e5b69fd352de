// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Charges what per-CPU perf events count to the cgroups or tasks that ran meanwhile.
 *
 * The rows that own a slice are chosen when it begins. So a task that is moved while it runs leaves
 * its past with the old cgroup, and a switch between two cgroups that nobody watches reads nothing.
 *
 * Functions that are not static are verified once each, however often a loop calls them.
 */
#include "counters.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Cgroups. */

__noinline int own_cgroup(__u64 id)
{
	int row = row_find(id);
	struct ledger_cpu *cpu = row >= 0 ? this_cpu() : NULL;

	/* If there are too many the outermost stay, so that nesting cannot hide a task. */
	if (cpu)
		cpu->owners[cpu->n_owners++ % LEDGER_OWNERS] = row;
	return 0;
}

static __always_inline void begin_cgroup_slice(struct ledger_cpu *cpu, struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	for (int depth = 0; depth < LEDGER_DEPTH; depth++) {
		struct cgroup_subsys_state *parent = cgroup->self.parent;

		own_cgroup(cgroup->kn->id);
		if (!parent)
			break;
		cgroup = parent->cgroup;
	}
	if (options.mode == LEDGER_CGROUP_CPUS && cpu->n_owners > 0) {
		cpu->n_owners = 0;
		own_cgroup(LEDGER_CPU_KEY(bpf_get_smp_processor_id()));
	}
}

/* Tasks. */

static __always_inline int counts_tasks(void)
{
	return options.mode == LEDGER_PROCESSES || options.mode == LEDGER_THREADS;
}

static __always_inline struct task_struct *row_task(struct task_struct *task)
{
	return options.mode == LEDGER_PROCESSES ? task->group_leader : task;
}

static __always_inline int row_task_id(struct task_struct *task)
{
	return options.mode == LEDGER_PROCESSES ? task->tgid : task->pid;
}

/* An id has 22 bits. The start time above it makes a reused id another key. */
static __always_inline __u64 slice_key(struct task_struct *task)
{
	if (counts_tasks())
		return row_task(task)->start_boottime << 22 | row_task_id(task);
	return task->cgroups->dfl_cgrp->kn->id;
}

static __always_inline void copy_name(struct ledger_header *header, struct task_struct *task)
{
	bpf_probe_read_kernel(header->name, sizeof(header->name), row_task(task)->comm);
}

static __always_inline int add_task(struct task_struct *task, __u64 key)
{
	int row = row_take();
	struct ledger_header *header = row >= 0 ? row_cell(row, 0) : NULL;

	if (!header) {
		control.marks[row_task_id(task) & (LEDGER_MARKS - 1)] = 1;
		control.marked = 1;
		return -1;
	}
	header->ended = 0;
	header->start_nsec = row_task(task)->start_boottime;
	header->pid = task->tgid;
	header->tid = options.mode == LEDGER_THREADS ? task->pid : 0;
	copy_name(header, task);
	return row_publish(row, key, LEDGER_ROW_LIVE);
}

static __always_inline void begin_task_slice(struct ledger_cpu *cpu, struct task_struct *task)
{
	struct ledger_header *header;
	int row;

	/* The idle task is nobody's. */
	if (task->pid == 0)
		return;
	row = row_find(cpu->key);
	/* A task on its way out must not bring back a row that has been reported as gone. */
	if (row < 0 && cpu->active && !(task->flags & PF_EXITING))
		row = add_task(task, cpu->key);
	header = row >= 0 ? row_cell(row, 0) : NULL;
	if (!header)
		return;
	/*
	 * The threads of an exiting process each end its row, and the last one has the last word.
	 */
	if (header->ended)
		header->ended = 0;
	cpu->owners[0] = row;
	cpu->n_owners = 1;
}

static __always_inline void end_task_slice(struct ledger_cpu *cpu, struct task_struct *task,
                                           int dead)
{
	struct ledger_header *header = row_cell(cpu->owners[0], 0);

	if (!header)
		return;
	/* A thread that calls exec takes over its leader's id, and its own is never seen again. */
	if (slice_key(task) != cpu->key) {
		if (header->pid == task->pid)
			header->ended = 1;
		return;
	}
	copy_name(header, task);
	if (dead && (options.mode == LEDGER_THREADS || task->signal->live.counter == 0))
		header->ended = 1;
}

/* Ends this CPU's slice, which was prev's, and begins one for next. */
static __always_inline void turn(struct ledger_cpu *cpu, struct task_struct *prev,
                                 struct task_struct *next, int dead)
{
	__u32 had_owners = cpu->n_owners;

	/* A flush on the daemon's own CPU runs with interrupts on. */
	if (cpu->busy)
		return;
	*(volatile __u32 *)&cpu->busy = 1;

	if (had_owners) {
		read_counters();
		for (__u64 i = 0; i < LEDGER_OWNERS && i < cpu->n_owners; i++)
			charge(cpu->owners[i]);
		if (counts_tasks())
			end_task_slice(cpu, prev, dead);
	}

	cpu->key = slice_key(next);
	cpu->n_owners = 0;
	if (counts_tasks())
		begin_task_slice(cpu, next);
	else
		begin_cgroup_slice(cpu, next);
	if (!had_owners && cpu->n_owners)
		read_counters();

	cpu->owing = cpu->active ? cpu->n_owners : 0;
	*(volatile __u32 *)&cpu->busy = 0;
}

/* A task that has a row may be renamed, or exit, on a CPU where the set does not count. */
static __always_inline int is_followed(const struct ledger_cpu *cpu)
{
	return cpu && (counts_tasks() || cpu->active);
}

/*
 * To get behind a callback that was added later, the daemon attaches the other twin. The older link
 * may linger in the fd store, and leaves the work to the newer for as long as that is seen to run.
 */
static __always_inline int is_relieved(struct ledger_cpu *cpu, __u32 twin)
{
	__u32 relieved = cpu->relieved;

	cpu->relieved = twin == control.newest_twin;
	return relieved && twin != control.newest_twin;
}

static __always_inline int on_switch(__u64 *arguments, __u32 twin)
{
	struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	struct ledger_cpu *cpu = this_cpu();
	int dead = counts_tasks() && prev->__state & TASK_DEAD;

	if (is_followed(cpu) && !is_relieved(cpu, twin) && (dead || slice_key(next) != cpu->key))
		turn(cpu, prev, next, dead);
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

/* Begins a slice if the current task is not the one, or not in the cgroup, that began this one. */
static __always_inline int catch_up(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct ledger_cpu *cpu = this_cpu();

	if (is_followed(cpu) && slice_key(task) != cpu->key)
		turn(cpu, task, task, 0);
	return 0;
}

/* Runs wherever the current task may just have been moved to another cgroup. */
SEC("raw_tp")
int counterd_move(void *unused)
{
	return catch_up();
}

/*
 * Runs in the incoming task. Some kernels do not report every switch to sched_switch, and without
 * this the task that follows such a switch would lose its slice.
 */
SEC("raw_tp")
int counterd_resume(void *unused)
{
	return catch_up();
}

SEC("tp_btf/cgroup_mkdir")
int counterd_mkdir(__u64 *arguments)
{
	struct cgroup *cgroup = (void *)arguments[0];
	int row;

	/* Cgroups of a version 1 hierarchy have ids of their own. */
	if (cgroup->root->hierarchy_id != 0 || control.n_unclaimed >= LEDGER_UNCLAIMED)
		return 0;
	row = row_take();
	if (row >= 0 && row_publish(row, cgroup->kn->id, LEDGER_ROW_UNCLAIMED) == row)
		__sync_fetch_and_add(&control.n_unclaimed, 1);
	return 0;
}

/* The last two are attached to nothing: the daemon runs them with BPF_PROG_TEST_RUN. */

SEC("raw_tp")
int counterd_flush(void *unused)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct ledger_cpu *cpu = this_cpu();

	if (is_followed(cpu))
		turn(cpu, task, task, 0);
	return 0;
}

static __always_inline void set_state(struct ledger_header *header, __u32 state)
{
	if (header->state == LEDGER_ROW_UNCLAIMED)
		__sync_fetch_and_add(&control.n_unclaimed, -1);
	header->state = state;
}

static __always_inline int claim(__u64 key)
{
	int row = row_find(key);
	struct ledger_header *header;

	if (row < 0) {
		row = row_take();
		return row < 0 ? -1 : row_publish(row, key, LEDGER_ROW_LIVE);
	}
	header = row_cell(row, 0);
	if (header)
		set_state(header, LEDGER_ROW_LIVE);
	return row;
}

static __always_inline int drop(__u32 row)
{
	struct ledger_header *header = row_cell(row, 0);
	void *index = lookup(&indexes, LEDGER_ROW_BLOCK(row));
	__u64 key;

	if (!header || !index)
		return -1;
	key = header->key;
	bpf_map_delete_elem(index, &key);
	set_state(header, LEDGER_ROW_DROPPED);
	return 0;
}

SEC("raw_tp")
int counterd_edit(__u64 *arguments)
{
	__u64 command = arguments[0], operand = arguments[1];

	if (command == LEDGER_CLAIM)
		return claim(operand);
	return command == LEDGER_DROP ? drop(operand) : row_release(operand);
}
