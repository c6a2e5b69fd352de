// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Notes that another tool's program is on a tracepoint. */
#include "types.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The kernel's BPF_TRACE_MAX_PROGS. */
#define PROGRAM_LIMIT 64

/* The tracepoint's struct trace_event_call. */
__u64 event_call;

/* Its one value is set here, and cleared by the daemon. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} seen SEC(".maps");

/* The daemon runs it once, with the fd of a perf event on the tracepoint. Returns 0 if it fails. */
SEC("raw_tp")
int counterd_locate(__u64 *arguments)
{
	struct file **files = TASK_READ(bpf_get_current_task(), files, fdt, fd), *file = NULL;

	bpf_probe_read_kernel(&file, sizeof(file), files + arguments[0]);
	event_call = (__u64)READ_AS(perf_event, BPF_CORE_READ(file, private_data), tp_event);
	return event_call != 0;
}

static __always_inline int is_counterds(__u64 program)
{
	__u64 aux = (__u64)READ_AS(bpf_prog, program, aux), name = 0;

	bpf_probe_read_kernel(&name, sizeof(name),
	                      (void *)aux + bpf_core_field_offset(struct bpf_prog_aux, name));
	return name == *(const __u64 *)"counterd";
}

SEC("raw_tp")
int counterd_watch(void *unused)
{
	__u64 array = (__u64)READ_AS(trace_event_call, event_call, prog_array);
	__u64 item = array + bpf_core_field_offset(struct bpf_prog_array, items);

	for (int i = 0; array && i < PROGRAM_LIMIT; i++) {
		__u64 program = (__u64)READ_AS(bpf_prog_array_item, item, prog);

		if (!program)
			break;
		if (!is_counterds(program)) {
			__u32 *flag = bpf_map_lookup_elem(&seen, &(__u32){ 0 });

			if (flag && !*flag)
				*flag = 1;
			break;
		}
		item += bpf_core_type_size(struct bpf_prog_array_item);
	}
	return 0;
}
