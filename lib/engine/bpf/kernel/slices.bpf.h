/*
 * Charges what a CPU's counters gain to the accounts that own its slice.
 *
 * The owners are chosen when a slice begins. So a task that is moved while it runs leaves its past
 * with the old cgroup, and a switch that changes no owner reads nothing.
 */
#pragma once

#include "tasks.bpf.h"

/* At cpu * ACCOUNT_WORDS + word. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(map_flags, BPF_F_PRESERVE_ELEMS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} events SEC(".maps");

/* `plugged` is 0 if there is no reading. */
static __always_inline void advance(struct reading *reading, __u64 now, __u32 plugged)
{
	reading->delta = plugged && reading->primed == plugged ? now - reading->last : 0;
	reading->last = now;
	reading->primed = plugged;
}

/* Without the helper, the event seems to have run all the time. The daemon knows better. */
static __always_inline int read_value(__u32 index, struct bpf_perf_event_value *value)
{
	if (options.has_times)
		return bpf_perf_event_read_value(&events, index, value, sizeof(*value));
	value->counter = bpf_perf_event_read(&events, index);
	value->enabled = value->running = bpf_ktime_get_ns();
	return value->counter >= (__u64)-MAX_ERRNO ? -1 : 0;
}

__noinline int read_timed(__u32 cpu_number, __u64 word)
{
	struct bpf_cpu *cpu = lookup(&cpus, cpu_number);
	struct bpf_perf_event_value now = { 0 };
	struct reading *reading;
	__u32 plugged;

	if (!cpu || word > ACCOUNT_WORDS - 3)
		return 0;
	reading = &cpu->readings[word];
	plugged = reading->plugged;
	if (plugged && read_value(cpu_number * ACCOUNT_WORDS + word, &now) < 0)
		plugged = 0;
	advance(&reading[0], now.counter, plugged);
	advance(&reading[1], now.running, plugged);
	advance(&reading[2], now.enabled - now.running, plugged);
	return 0;
}

/* Sets the delta of each of a plane's words to what this CPU has counted since the last call. */
__noinline int read_plane(__u32 cpu_number, __u64 plane)
{
	struct bpf_cpu *cpu = lookup(&cpus, cpu_number);

	for (__u64 i = 0; cpu && i < CELL_WORDS; i++) {
		__u64 word = (plane * CELL_WORDS + i) % ACCOUNT_WORDS, now = 0;
		struct reading *reading = &cpu->readings[word];
		__u32 kind = control.kinds[word], plugged = reading->plugged;

		if (kind == WORD_TIMED || kind == WORD_TIME) {
			if (kind == WORD_TIMED)
				read_timed(cpu_number, word);
			continue;
		}
		if (kind == WORD_HITS) {
			now = cpu->hits[control.hit_indexes[word] % ACCOUNT_WORDS];
		} else if (kind == WORD_SWITCHES) {
			now = cpu->n_switches;
		} else if (plugged) {
			/* This helper spares the clock reading that the times would cost. */
			now = bpf_perf_event_read(&events, cpu_number * ACCOUNT_WORDS + word);
			if (now >= (__u64)-MAX_ERRNO)
				plugged = 0;
		}
		advance(reading, now, plugged);
	}
	return 0;
}

/* Sums are shared by all CPUs, so that their size does not depend on how many there are. */
__noinline int charge_plane(__u32 cpu_number, __u64 plane, __u32 owner)
{
	const struct bpf_cpu *cpu = lookup(&cpus, cpu_number);
	struct account_cell *cell =
	        lookup_inner(&planes, SLOT_BLOCK(owner - 1) * PLANE_LIMIT + plane, owner - 1);

	if (!cpu || !cell || plane >= PLANE_LIMIT)
		return 0;
#pragma unroll
	for (int i = 0; i < CELL_WORDS; i++) {
		__u64 delta = cpu->readings[plane * CELL_WORDS + i].delta;

		if (delta)
			__sync_fetch_and_add(&cell->sums[i], delta);
	}
	return 0;
}

__noinline int end_plane(__u32 cpu_number, __u64 plane, __u32 first, __u32 second, __u32 third)
{
	read_plane(cpu_number, plane);
	if (first)
		charge_plane(cpu_number, plane, first);
	if (second)
		charge_plane(cpu_number, plane, second);
	if (third)
		charge_plane(cpu_number, plane, third);
	return 0;
}

__noinline int end_slice(__u32 first, __u32 second, __u32 third)
{
	__u32 cpu_number = bpf_get_smp_processor_id();

	for (__u64 plane = 0; plane < PLANE_LIMIT && plane * CELL_WORDS < control.n_words; plane++)
		end_plane(cpu_number, plane, first, second, third);
	if (first)
		touch(first - 1);
	if (second)
		touch(second - 1);
	if (third)
		touch(third - 1);
	return 0;
}

/*
 * The process got a new account while this CPU was running one of its threads, and what that
 * thread did since then went to the old one.
 */
__noinline int blur_if_superseded(int process_slot)
{
	const struct account_header *header = header_of(process_slot);

	if (header && header->superseded)
		account_blur(index_find(TABLE_TASKS, header->key));
	return 0;
}

/* Chooses the owners for the task in `cpu`, and ends the slice if they change, or if forced to. */
__noinline int change_owners(int force)
{
	struct bpf_cpu *cpu = this_cpu();
	__u32 whole = 0, cgroup = 0, task = 0;

	if (!cpu)
		return 0;
	if (cpu->process && !cpu->is_renaming)
		blur_if_superseded(cpu->process - 1);
	cpu->process = 0;
	if (control.charges_cpus)
		whole = cpu->owners[OWNER_CPU] ?: cpu_account(0, -1) + 1;
	if (control.detail[TABLE_CGROUPS] != DETAIL_NONE)
		cgroup = cgroup_owner(cpu->cgroup, cpu->cgroup_id, cpu->is_idle) + 1;
	if (control.detail[TABLE_TASKS] != DETAIL_NONE)
		task = task_owner() + 1;
	if (!force && whole == cpu->owners[OWNER_CPU] && cgroup == cpu->owners[OWNER_CGROUP] &&
	    task == cpu->owners[OWNER_TASK])
		return 0;
	end_slice(cpu->owners[OWNER_CPU], cpu->owners[OWNER_CGROUP], cpu->owners[OWNER_TASK]);
	cpu->owners[OWNER_CPU] = whole;
	cpu->owners[OWNER_CGROUP] = cgroup;
	cpu->owners[OWNER_TASK] = task;
	cpu->has_charged |= cgroup | task;
	return 0;
}

static __always_inline void set_busy(struct bpf_cpu *cpu, enum busy busy)
{
	barrier();
	*(volatile __u32 *)&cpu->busy = busy;
	barrier();
}

static __always_inline void set_renaming(struct bpf_cpu *cpu, int is_renaming)
{
	barrier();
	*(volatile __u16 *)&cpu->is_renaming = is_renaming;
	barrier();
}

/* A flush may interrupt the rename, and must not take its new account for another CPU's doing. */
static __always_inline void begin_own_rename(struct bpf_cpu *cpu)
{
	if (cpu->process)
		blur_if_superseded(cpu->process - 1);
	set_renaming(cpu, 1);
}

/* Begins a slice for the incoming task, unless it has interrupted a program that is changing it. */
static __always_inline void switch_to(struct bpf_cpu *cpu, struct task_struct *task)
{
	struct cgroup *cgroup;

	if (cpu->busy)
		return;
	set_busy(cpu, BUSY_SWITCHING);
	cgroup = task->cgroups->dfl_cgrp;
	cpu->n_switches++;
	cpu->task = (__u64)task;
	cpu->cgroup = (__u64)cgroup;
	cpu->cgroup_id = cgroup->kn->id;
	cpu->is_idle = task->pid == 0;
	if (control.detail[TABLE_TASKS] != DETAIL_NONE) {
		cpu->signal = (__u64)task->signal;
		cpu->is_leader = task->pid == task->tgid;
	}
	change_owners(0);
	set_busy(cpu, BUSY_NOT);
}

/*
 * The same for the current task, with reads that are slower to run and faster to verify. For each
 * typed pointer that a program follows, in each turn of a loop, Linux 6.12 searches all the
 * kernel's types by name.
 */
static __always_inline void begin_slice(struct bpf_cpu *cpu, int force)
{
	__u64 task = bpf_get_current_task();

	set_busy(cpu, BUSY_CATCHING_UP);
	cpu->n_switches += task != cpu->task;
	cpu->task = task;
	cpu->cgroup = (__u64)TASK_READ(task, cgroups, dfl_cgrp);
	cpu->cgroup_id = CGROUP_READ(cpu->cgroup, kn, id);
	cpu->signal = process_key(task);
	cpu->is_leader = TASK_READ(task, pid) == TASK_READ(task, tgid);
	cpu->is_idle = TASK_READ(task, pid) == 0;
	change_owners(force);
	set_busy(cpu, BUSY_NOT);
}

/* `task` is the one that the CPU is running. A report that raced with a new slice says nothing. */
static __always_inline void blur_missed_move(struct bpf_cpu *cpu, __u64 task)
{
	__u64 id = cpu->missed_cgroup_id;

	if (!id)
		return;
	cpu->missed_cgroup_id = 0;
	if (task != cpu->task || task != cpu->missed_task || id == cpu->cgroup_id)
		return;
	account_blur(index_find(TABLE_CGROUPS, cpu->cgroup_id));
	account_blur(index_find(TABLE_CGROUPS, id));
}

/*
 * For the end of a move. The kernel makes one at a time, and has waited for its interrupts. So a
 * CPU whose task is not in the cgroup of its slice has missed one, or is just beginning another
 * slice.
 */
__noinline int report_missed_move(__u32 cpu_number)
{
	struct bpf_cpu *cpu = lookup(&cpus, cpu_number);
	__u64 task = cpu ? cpu->task : 0, id = TASK_READ(task, cgroups, dfl_cgrp, kn, id);

	if (!cpu || !id || cpu->busy == BUSY_CATCHING_UP || id == cpu->cgroup_id)
		return 0;
	blur_missed_move(cpu, task);
	cpu->missed_task = task;
	order_stores();
	cpu->missed_cgroup_id = id;
	return 0;
}
