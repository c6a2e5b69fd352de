// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Charges what per-CPU perf events count to the cgroups or tasks that ran meanwhile.
 *
 * The rows that own a slice are chosen when it begins. So a task that is moved while it runs leaves
 * its past with the old cgroup, and a switch between two cgroups that nobody watches reads nothing.
 *
 * Functions that are not static are verified once each, however often a loop calls them.
 */
#include "abi.h"
#include "kernel.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct ledger_options options;

struct ledger_control control;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct ledger_cpu));
} cpus SEC(".maps");

/* At cpu * LEDGER_WORDS + word. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(map_flags, BPF_F_PRESERVE_ELEMS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} events SEC(".maps");

#define MAP_OF_MAPS(name, count)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                          \
		__uint(max_entries, count);                                                        \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name SEC(".maps")

/* For each block: a hash from keys to rows, a stack of free rows, and its planes. */
MAP_OF_MAPS(indexes, LEDGER_BLOCKS);
MAP_OF_MAPS(stacks, LEDGER_BLOCKS);
MAP_OF_MAPS(planes, (LEDGER_BLOCKS * LEDGER_PLANES));

static __always_inline void *lookup(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct ledger_cpu *this_cpu(void)
{
	return lookup(&cpus, bpf_get_smp_processor_id());
}

static __always_inline void *row_cell(__u32 row, __u32 plane)
{
	void *cells = lookup(&planes, LEDGER_ROW_BLOCK(row) * LEDGER_PLANES + plane);

	return cells ? lookup(cells, LEDGER_ROW_OFFSET(row)) : NULL;
}

/* Rows. Those that return one return -1 for none. */

__noinline int row_find(__u64 key)
{
	for (__u32 block = 0; block < LEDGER_BLOCKS && block < control.n_blocks; block++) {
		void *index = lookup(&indexes, block);
		int *row = index ? bpf_map_lookup_elem(index, &key) : NULL;

		if (row)
			return *row;
	}
	return -1;
}

/* Takes a row that the caller then describes and gives to row_publish(). */
__noinline int row_take(void)
{
	for (__u32 block = 0; block < LEDGER_BLOCKS && block < control.n_blocks; block++) {
		void *stack = lookup(&stacks, block);
		int row = -1;

		if (stack && bpf_map_pop_elem(stack, &row) == 0)
			return row;
	}
	return -1;
}

__noinline int row_release(__u32 row)
{
	struct ledger_header *header = row_cell(row, 0);
	void *stack = lookup(&stacks, LEDGER_ROW_BLOCK(row));

	if (!header || !stack)
		return -1;
	header->state = LEDGER_ROW_FREE;
	return bpf_map_push_elem(stack, &row, 0);
}

__noinline int row_publish(int row, __u64 key, __u32 state)
{
	struct ledger_header *header = row_cell(row, 0);
	void *index = lookup(&indexes, LEDGER_ROW_BLOCK((__u32)row));

	if (!header || !index)
		return -1;
	header->key = key;
	header->from_birth = state == LEDGER_ROW_UNCLAIMED;
	if (bpf_map_update_elem(index, &key, &row, BPF_NOEXIST) == 0) {
		header->state = state;
		return row;
	}
	/* Another thread of the process got there first, on another CPU. */
	row_release(row);
	return row_find(key);
}

/* Counters. */

static __always_inline void advance(struct ledger_reading *reading, __u64 now, int primed)
{
	reading->delta = primed ? now - reading->last : 0;
	reading->last = now;
}

__noinline int read_timed(__u32 cpu_number, __u64 word)
{
	struct ledger_cpu *cpu = lookup(&cpus, cpu_number);
	struct bpf_perf_event_value now;
	struct ledger_reading *reading;
	__u32 plugged;
	int primed;

	if (!options.has_times || !cpu || word > LEDGER_WORDS - 3)
		return 0;
	reading = &cpu->readings[word];
	plugged = reading->plugged;
	if (!plugged || bpf_perf_event_read_value(&events, cpu_number * LEDGER_WORDS + word, &now,
	                                          sizeof(now)) < 0) {
		reading[0].delta = reading[1].delta = reading[2].delta = 0;
		reading->primed = 0;
		return 0;
	}
	primed = reading->primed == plugged;
	advance(&reading[0], now.counter, primed);
	advance(&reading[1], now.running, primed);
	advance(&reading[2], now.enabled - now.running, primed);
	reading->primed = plugged;
	return 0;
}

/* Sets each word's delta to what was counted on this CPU since the last call. */
__noinline int read_counters(void)
{
	__u32 cpu_number = bpf_get_smp_processor_id();
	struct ledger_cpu *cpu = lookup(&cpus, cpu_number);

	for (__u64 word = 0; cpu && word < LEDGER_WORDS && word < control.n_words; word++) {
		struct ledger_reading *reading = &cpu->readings[word];
		__u32 kind = control.kinds[word], plugged = reading->plugged;
		__u64 now;

		if (options.has_times && kind >= LEDGER_WORD_TIMED) {
			if (kind == LEDGER_WORD_TIMED)
				read_timed(cpu_number, word);
			continue;
		}
		/* This helper spares the clock reading that the times would cost. */
		now = plugged ? bpf_perf_event_read(&events, cpu_number * LEDGER_WORDS + word) : -1;
		if (now >= (__u64)-MAX_ERRNO)
			plugged = 0;
		advance(reading, now, plugged && reading->primed == plugged);
		reading->primed = plugged;
	}
	return 0;
}

/* Sums are shared by all CPUs, so that their size does not depend on how many there are. */
__noinline int charge(__u32 row)
{
	struct ledger_cpu *cpu = this_cpu();

	for (__u64 plane = 1; cpu && plane < LEDGER_PLANES; plane++) {
		__u64 first = (plane - 1) * LEDGER_CELL_WORDS;
		struct ledger_cell *cell = first < control.n_words ? row_cell(row, plane) : NULL;

		if (!cell)
			break;
#pragma unroll
		for (int i = 0; i < LEDGER_CELL_WORDS; i++) {
			__u64 delta = cpu->readings[first + i].delta;

			if (delta)
				__sync_fetch_and_add(&cell->sums[i], delta);
		}
	}
	return 0;
}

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
	/* The threads of an exiting process each end its row, and the last one has the last word.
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
