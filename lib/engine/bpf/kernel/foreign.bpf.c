// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Notes that another tool's program is on a tracepoint. */
#include "types.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The kernel's BPF_TRACE_MAX_PROGS. */
#define PROGRAM_LIMIT 64

/* A key is the number of a system call, or 0 for any other tracepoint. */
#define KEY_LIMIT 1024

/* Each tracepoint's struct trace_event_call. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, KEY_LIMIT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} calls SEC(".maps");

/* Set here, and cleared by the daemon. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, KEY_LIMIT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} seen SEC(".maps");

/*
 * The daemon runs it for each tracepoint, with the fd of a perf event on that and whether it is a
 * system call's. Returns the key, or -1.
 */
SEC("raw_tp")
int counterd_locate(__u64 *arguments)
{
	struct file **files = TASK_READ(bpf_get_current_task(), files, fdt, fd), *file = NULL;
	__u32 key = 0;
	__u64 call;

	bpf_probe_read_kernel(&file, sizeof(file), files + arguments[0]);
	call = (__u64)READ_AS(perf_event, BPF_CORE_READ(file, private_data), tp_event);
	if (arguments[1] && bpf_core_type_exists(struct syscall_metadata))
		key = READ_AS(syscall_metadata, READ_AS(trace_event_call, call, data), syscall_nr);
	return call && bpf_map_update_elem(&calls, &key, &call, BPF_ANY) == 0 ? (int)key : -1;
}

static __always_inline int is_counterds(__u64 program)
{
	__u64 aux = (__u64)READ_AS(bpf_prog, program, aux), name = 0;

	bpf_probe_read_kernel(&name, sizeof(name),
	                      (void *)aux + bpf_core_field_offset(struct bpf_prog_aux, name));
	return name == *(const __u64 *)"counterd";
}

static __always_inline int look(__u32 key)
{
	const __u64 *call = bpf_map_lookup_elem(&calls, &key);
	__u64 array = call && *call ? (__u64)READ_AS(trace_event_call, *call, prog_array) : 0;
	__u64 item = array + bpf_core_field_offset(struct bpf_prog_array, items);

	for (int i = 0; array && i < PROGRAM_LIMIT; i++) {
		__u64 program = (__u64)READ_AS(bpf_prog_array_item, item, prog);

		if (!program)
			break;
		if (!is_counterds(program)) {
			__u32 *flag = bpf_map_lookup_elem(&seen, &key);

			if (flag && !*flag)
				*flag = 1;
			break;
		}
		item += bpf_core_type_size(struct bpf_prog_array_item);
	}
	return 0;
}

/* The daemon loads one of these three. */

SEC("raw_tp")
int counterd_watch(void *unused)
{
	return look(0);
}

SEC("raw_tp")
int counterd_enter(__u64 *arguments)
{
	return look(arguments[1]);
}

/* On another architecture it fails to load. */
SEC("raw_tp")
int counterd_exit(__u64 *arguments)
{
	if (bpf_core_field_exists(struct pt_regs___x86, orig_ax))
		return look(READ_AS(pt_regs___x86, arguments[0], orig_ax));
	return look(READ_AS(pt_regs___arm64, arguments[0], syscallno));
}
