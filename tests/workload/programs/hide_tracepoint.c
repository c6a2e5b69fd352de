/*
 * `hide_tracepoint ID` attaches a BPF program that returns 0 to a tracepoint or a probe, as many
 * tracing tools do. The kernel then withholds the event from every perf counter on the machine. It
 * prints a line once the program is attached, and ends when its standard input does.
 */
#include <err.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int program_load(enum bpf_prog_type type)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = 0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	union bpf_attr attr;
	int fd;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = type;
	attr.insns = (uintptr_t)return_zero;
	attr.insn_cnt = sizeof(return_zero) / sizeof(*return_zero);
	attr.license = (uintptr_t) "MIT";
	fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	if (fd < 0)
		err(1, "cannot load the program");
	return fd;
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr) };
	int event;

	if (argc != 2)
		errx(2, "usage: hide_tracepoint ID");
	attr.config = strtoull(argv[1], NULL, 10);
	event = (int)syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, 0);
	if (event < 0 ||
	    (ioctl(event, PERF_EVENT_IOC_SET_BPF, program_load(BPF_PROG_TYPE_TRACEPOINT)) < 0 &&
	     ioctl(event, PERF_EVENT_IOC_SET_BPF, program_load(BPF_PROG_TYPE_KPROBE)) < 0))
		err(1, "cannot attach to tracepoint %s", argv[1]);
	puts("attached");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
