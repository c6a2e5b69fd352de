/*
 * The little that the programs need of the kernel's types. libbpf finds each field in the running
 * kernel by name. No system header is used, so one object serves every architecture.
 */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef int __s32;
typedef unsigned __u32, __be32, __wsum;
typedef long long __s64;
typedef unsigned long long __u64;

/* From <linux/bpf.h>. */
#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_ARRAY_OF_MAPS 12
#define BPF_MAP_TYPE_STACK 23
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_EXIST 2
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0
#define BPF_F_MMAPABLE (1U << 10)
#define BPF_F_PRESERVE_ELEMS (1U << 11)
#define BPF_F_INNER_MAP (1U << 12)

struct bpf_perf_event_value {
	__u64 counter;
	__u64 enabled;
	__u64 running;
};

#include <bpf/bpf_helpers.h>
/* It needs the header above. */
#include <bpf/bpf_core_read.h>

#define E2BIG 7
#define MAX_ERRNO 4095
#define PF_EXITING 0x4
#define TASK_DEAD 0x80
#define CSS_ONLINE 0x2

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
	unsigned flags;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct cgroup_root {
	int hierarchy_id;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
	int nr_threads;
	unsigned is_child_subreaper : 1;
};

struct thread_info {
	unsigned long flags;
	unsigned status;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct sched_info {
	unsigned long long run_delay;
	unsigned long long last_queued;
};

struct task_struct {
	struct thread_info thread_info;
	int prio;
	int wake_cpu;
	struct sched_entity se;
	struct sched_info sched_info;
	__u64 start_time;
	unsigned __state;
	unsigned flags;
	int exit_state;
	unsigned in_execve : 1;
	int pid;
	int tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	__u64 start_boottime;
	char comm[16];
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct files_struct *files;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fdtable {
	struct file **fd;
};

struct file {
	void *private_data;
};

struct perf_event {
	struct trace_event_call *tp_event;
};

struct trace_event_call {
	void *data;
	struct bpf_prog_array *prog_array;
};

struct syscall_metadata {
	int syscall_nr;
};

/* A kernel has one of the two. */
struct pt_regs___x86 {
	unsigned long orig_ax;
};

struct pt_regs___arm64 {
	int syscallno;
};

struct bpf_prog_array_item {
	struct bpf_prog *prog;
};

struct bpf_prog_array {
	struct bpf_prog_array_item items[0];
};

struct bpf_prog {
	struct bpf_prog_aux *aux;
};

struct bpf_prog_aux {
	char name[16];
};

struct bpf_iter__task {
	struct task_struct *task;
};

#pragma clang attribute pop

/*
 * A function that is not static is verified only once, but takes no kernel pointers. So tasks and
 * cgroups are passed as addresses, and read through these. Older kernels allow calls only eight
 * deep, which the way from a switch to announce() uses up.
 */
#define TASK_READ(address, ...) READ_AS(task_struct, address, __VA_ARGS__)
#define CGROUP_READ(address, ...) READ_AS(cgroup, address, __VA_ARGS__)

/* The variable keeps libbpf from looking in the kernel for any struct of ours in `address`. */
#define READ_AS(type, address, ...)                                                                \
	({                                                                                         \
		struct type *pointer_ = (struct type *)(address);                                  \
		BPF_CORE_READ(pointer_, __VA_ARGS__);                                              \
	})

/* To the verifier, a cast would leave it a pointer. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/*
 * On recent kernels a tracepoint's program can be preempted. The switch would then find this CPU's
 * slice half changed, and the kernel would skip the same program for other tasks on this CPU.
 */
#if CAN_DISABLE_PREEMPTION
extern void bpf_preempt_disable(void) __ksym;
extern void bpf_preempt_enable(void) __ksym;
#else
#define bpf_preempt_disable() ((void)0)
#define bpf_preempt_enable() ((void)0)
#endif
