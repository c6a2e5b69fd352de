/*
 * Shares a wait out among those that held the CPU meanwhile, and the cgroup's own quota. Times are
 * on the clock of that CPU's run queue. What the logs cannot tell exactly, or not in the time that
 * a switch can spare, is estimated, and goes to cells of its own.
 */
#pragma once

#include "cells.bpf.h"

#define RUN_LOG_SIZE 256
#define RUN_LOG_STEPS 8
/* A wait that spans more runs is shared by who held the CPU at this many even steps. */
#define SHARE_LIMIT 16

#define THROTTLE_LOG_SIZE 16

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpadded"
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq {
	__u64 clock;
	__u64 clock_task;
	__u64 clock_pelt;
	unsigned long lost_idle_time;
};

struct cfs_rq {
	struct rq *rq;
	__u64 throttled_clock_pelt;
	__u64 throttled_clock_pelt_time;
	__u64 throttled_clock_self_time;
	/* Before Linux 5.19 and its backports, the two for `pelt` were on the task clock. */
	__u64 throttled_clock_task;
	__u64 throttled_clock_task_time;
};

#pragma clang attribute pop
#pragma clang diagnostic pop

/* It lasts until the next one starts. */
struct run {
	__u64 start_nsec;
	__u64 cause;
};

/* Runs are numbered from 0, and those of one holder in a row are one. */
struct run_log {
	__u64 n_runs;
	struct run runs[RUN_LOG_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct run_log));
} run_logs SEC(".maps");

struct throttle {
	__u64 start_nsec, end_nsec;
};

/* Of one cgroup on one CPU. */
struct throttle_log {
	/* The kernel's two sums of the time throttled, at the last look. */
	__u64 pelt_nsec, self_nsec;
	__u64 n_throttles;
	/* A bit for each throttling whose times are exact, from the newest on. */
	__u64 exact;
	struct throttle throttles[THROTTLE_LOG_SIZE];
};

/*
 * By the address of the cfs_rq. One that was never throttled has none. Each CPU has its own share
 * of the entries: from a common list, the first few CPUs would take them all (see LRU_BATCH).
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(map_flags, BPF_F_NO_COMMON_LRU);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct throttle_log));
} throttle_logs SEC(".maps");

/* A stretch of a wait, on one CPU. */
struct stretch {
	__u64 owner;
	__u64 tag;
	__u64 start_nsec, end_nsec;
	__u64 cpu;
};

static __always_inline void mark_sampled(struct stretch *stretch)
{
	stretch->tag = CELL_TAG(CELL_SAMPLED_PART, CELL_CPU(stretch->tag));
}

static __always_inline void log_run(__u32 cpu, __u64 start_nsec, __u64 cause)
{
	struct run_log *log = lookup(&run_logs, cpu);
	__u64 n_runs = log ? log->n_runs : 0;

	if (!log || (n_runs > 0 && log->runs[(n_runs - 1) % RUN_LOG_SIZE].cause == cause))
		return;
	log->runs[n_runs % RUN_LOG_SIZE] = (struct run){ start_nsec, cause };
	log->n_runs = n_runs + 1;
}

static __always_inline const struct run *newest_run(__u32 cpu)
{
	const struct run_log *log = lookup(&run_logs, cpu);

	return log && log->n_runs ? &log->runs[(log->n_runs - 1) % RUN_LOG_SIZE] : NULL;
}

/* One that has yet to be logged starts after any time. */
__noinline __u64 run_start(__u32 cpu, __u64 number)
{
	const struct run_log *log = lookup(&run_logs, cpu);

	return log && log->n_runs ? log->runs[number % RUN_LOG_SIZE].start_nsec : ~0ULL;
}

/* The number of the run at that time, or else of the oldest that is known. */
__noinline __u64 find_run(__u32 cpu, __u64 nsec)
{
	const struct run_log *log = lookup(&run_logs, cpu);
	__u64 newest = log && log->n_runs ? log->n_runs - 1 : 0;
	__u64 number = newest < RUN_LOG_SIZE ? 0 : newest - (RUN_LOG_SIZE - 1);

	if (run_start(cpu, newest) <= nsec)
		return newest;
#pragma nounroll
	for (__u64 step = 1 << (RUN_LOG_STEPS - 1); step > 0; step /= 2)
		if (number + step <= newest && run_start(cpu, number + step) <= nsec)
			number += step;
	return number;
}

__noinline int blame_run(const struct stretch *stretch, __u64 number, __u64 amount)
{
	const struct run_log *log = stretch ? lookup(&run_logs, stretch->cpu) : NULL;

	if (log)
		cell_add(stretch->owner, stretch->tag, log->runs[number % RUN_LOG_SIZE].cause,
		         amount, 0);
	return 0;
}

/* A stretch that is older than the log is shared like the part of it that the log has. */
__noinline int blame_by_steps(struct stretch *stretch, __u64 first)
{
	__u64 length, start, step, jitter;

	if (!stretch)
		return 0;
	mark_sampled(stretch);
	length = stretch->end_nsec - stretch->start_nsec;
	start = run_start(stretch->cpu, first);
	if (start < stretch->start_nsec)
		start = stretch->start_nsec;
	if (start > stretch->end_nsec)
		start = stretch->end_nsec;
	step = (stretch->end_nsec - start) / SHARE_LIMIT;
	jitter = bpf_get_prandom_u32() % (step + 1);
#pragma nounroll
	for (__u64 i = 0; i < SHARE_LIMIT; i++)
		blame_run(stretch, find_run(stretch->cpu, start + i * step + jitter),
		          (length + i) / SHARE_LIMIT);
	return 0;
}

/* Whatever the log says, the parts add up to the stretch. */
__noinline int blame_holders(struct stretch *stretch)
{
	__u64 first, last, end;

	if (!stretch || stretch->end_nsec <= stretch->start_nsec)
		return 0;
	first = find_run(stretch->cpu, stretch->start_nsec);
	last = find_run(stretch->cpu, stretch->end_nsec - 1);
	if ((last > first && last - first >= SHARE_LIMIT) ||
	    run_start(stretch->cpu, first) > stretch->start_nsec)
		return blame_by_steps(stretch, first);
	end = stretch->end_nsec;
#pragma nounroll
	for (int i = 0; i < SHARE_LIMIT && last > first; i++, last--) {
		__u64 start = run_start(stretch->cpu, last);

		if (start < stretch->start_nsec || start > end)
			break;
		blame_run(stretch, last, end - start);
		end = start;
	}
	return blame_run(stretch, last, end - stretch->start_nsec);
}

static __always_inline int was_ever_throttled(const struct cfs_rq *queue)
{
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return queue->throttled_clock_pelt_time != 0;
	return bpf_core_field_exists(queue->throttled_clock_task_time) &&
	       queue->throttled_clock_task_time != 0;
}

/* 0 in a kernel without quotas. */
static __always_inline __u64 time_throttled(__u64 queue)
{
	if (bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time))
		return READ_AS(cfs_rq, queue, throttled_clock_pelt_time);
	if (bpf_core_field_exists(struct cfs_rq, throttled_clock_task_time))
		return READ_AS(cfs_rq, queue, throttled_clock_task_time);
	return 0;
}

/* How long ago the last throttling began. */
static __always_inline __u64 throttle_age(__u64 queue)
{
	__u64 rq = (__u64)READ_AS(cfs_rq, queue, rq);

	if (bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time))
		return READ_AS(rq, rq, clock_pelt) - READ_AS(rq, rq, lost_idle_time) -
		       READ_AS(cfs_rq, queue, throttled_clock_pelt);
	if (bpf_core_field_exists(struct cfs_rq, throttled_clock_task_time))
		return READ_AS(rq, rq, clock_task) - READ_AS(cfs_rq, queue, throttled_clock_task);
	return 0;
}

/* It would take over half of the stack that a program and all its calls may use. */
static const struct throttle_log empty_log = { 0 };

/*
 * The kernel keeps when the last throttling began, and how long all have lasted. One of the queue's
 * tasks runs between any two, so looking whenever one does finds each. The load tracking clock lags
 * on a CPU that is not at full speed; since Linux 6.6 there is a second sum, which does not. At the
 * first look the sums may hold earlier throttlings too.
 */
__noinline int log_throttle(__u64 queue, __u64 now_nsec)
{
	struct throttle_log *log = bpf_map_lookup_elem(&throttle_logs, &queue);
	__u64 pelt_nsec = time_throttled(queue), self_nsec = 0, age, length;
	int is_new;

	if (log && log->pelt_nsec == pelt_nsec)
		return 0;
	is_new = !log || log->pelt_nsec > pelt_nsec;
	if (is_new)
		bpf_map_update_elem(&throttle_logs, &queue, &empty_log, BPF_ANY);
	log = bpf_map_lookup_elem(&throttle_logs, &queue);
	if (!log)
		return 0;
	if (bpf_core_field_exists(struct cfs_rq, throttled_clock_self_time))
		self_nsec = READ_AS(cfs_rq, queue, throttled_clock_self_time);
	age = throttle_age(queue);
	length = pelt_nsec - log->pelt_nsec;
	if (length > age)
		length = age;
	if (!is_new && self_nsec - log->self_nsec > length) {
		age += self_nsec - log->self_nsec - length;
		length = self_nsec - log->self_nsec;
	}
	log->pelt_nsec = pelt_nsec;
	log->self_nsec = self_nsec;
	log->exact = log->exact << 1 | (!is_new && self_nsec);
	log->throttles[log->n_throttles++ % THROTTLE_LOG_SIZE] =
	        (struct throttle){ now_nsec - age, now_nsec - age + length };
	return 0;
}

/* Deals with the stretch from that throttling's start on, and cuts it short there. */
__noinline int blame_throttle(struct stretch *stretch, __u64 start_nsec, __u64 end_nsec,
                              int is_exact)
{
	struct stretch after;

	if (!stretch || start_nsec >= stretch->end_nsec || end_nsec <= stretch->start_nsec ||
	    end_nsec < start_nsec)
		return 0;
	if (!is_exact)
		mark_sampled(stretch);
	after = *stretch;
	after.start_nsec = end_nsec < stretch->end_nsec ? end_nsec : stretch->end_nsec;
	blame_holders(&after);
	stretch->end_nsec = start_nsec > stretch->start_nsec ? start_nsec : stretch->start_nsec;
	return cell_add(stretch->owner, stretch->tag, CAUSE_THROTTLED,
	                after.start_nsec - stretch->end_nsec, 0);
}

/* `queue` is the address of the task's cfs_rq, or 0 if that was never throttled. */
__noinline int blame(struct stretch *stretch, __u64 queue)
{
	const struct throttle_log *log = queue ? bpf_map_lookup_elem(&throttle_logs, &queue) : NULL;
	__u64 n_throttles = log ? log->n_throttles : 0;

	if (!stretch)
		return 0;
	/* Its log could not be made, or has been evicted. */
	if (queue && !log)
		mark_sampled(stretch);
#pragma nounroll
	for (__u64 i = 1; log && i <= THROTTLE_LOG_SIZE; i++) {
		const struct throttle *throttle =
		        &log->throttles[(n_throttles - i) % THROTTLE_LOG_SIZE];

		if (throttle->end_nsec <= stretch->start_nsec)
			break;
		/* A wait through more periods than the log has was throttled before them too. */
		blame_throttle(stretch, i < THROTTLE_LOG_SIZE ? throttle->start_nsec : 0,
		               throttle->end_nsec,
		               i < THROTTLE_LOG_SIZE && log->exact >> (i - 1) & 1);
	}
	return blame_holders(stretch);
}
