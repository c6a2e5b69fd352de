#include "engine/bpf/tracepoint_program.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "engine/bpf/filter_compiler.h"
#include "event/spec.h"

#define PROGRAM_NAME OWN_PREFIX "count"

static bool name_starts_with(const struct event_spec *event, const char *prefix)
{
	return strncmp(event->tracepoint, prefix, strlen(prefix)) == 0;
}

static bool needs_classic_program(const struct event_spec *event)
{
	return event->filter || event_spec_syscall_edge(event);
}

const char *tracepoint_raw_name(const struct event_spec *event)
{
	if (event_spec_syscall_edge(event))
		return event_spec_syscall_edge(event) == SYSCALL_ENTER ? "sys_enter" : "sys_exit";
	return strchr(event->tracepoint, ':') + 1;
}

static int open_stopped(struct perf_event_attr attr, pid_t pid)
{
	int fd;

	attr.disabled = 1;
	fd = (int)syscall(SYS_perf_event_open, &attr, pid, sched_getcpu(), -1,
	                  PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int tracepoint_open_stopped(const struct event_spec *event, pid_t pid)
{
	return open_stopped(event->parts[0].attr, pid);
}

bool tracepoint_program_suits(const struct event_spec *event)
{
	const struct perf_event_attr *attr;

	if (event->unavailable || event->n_parts != 1)
		return false;
	attr = &event->parts[0].attr;
	if (attr->pinned || attr->exclusive)
		return false;
	if (event->kind == EVENT_UPROBE)
		return true;
	if (!event->tracepoint || event->dynamic)
		return false;
	/* These add nanoseconds to a perf counter. */
	if (name_starts_with(event, "sched:sched_stat_"))
		return false;
	/* Tracepoints ignore every other exclude_* bit, and syscalls:* count as user mode. */
	if (attr->exclude_kernel && !event_spec_syscall_edge(event))
		return false;
	if (!event->filter)
		return true;
	return (event_spec_syscall_edge(event) || name_starts_with(event, "raw_syscalls:")) &&
	       filter_can_compile(event->filter_tree);
}

static void emit_count(struct assembler *assembler, int map_fd, uint32_t offset,
                       struct jump_label *done)
{
	const int16_t key = -(int16_t)sizeof(uint32_t);

	emit_call(assembler, BPF_FUNC_get_smp_processor_id);
	emit_store(assembler, sizeof(uint32_t), BPF_REG_10, key, BPF_REG_0);
	emit_map(assembler, BPF_REG_1, map_fd);
	emit_alu(assembler, BPF_MOV, BPF_REG_2, BPF_REG_10);
	emit_alu_imm(assembler, BPF_ADD, BPF_REG_2, key);
	emit_call(assembler, BPF_FUNC_map_lookup_elem);
	emit_jump_imm(assembler, BPF_JEQ, BPF_REG_0, 0, done);

	emit_alu_imm(assembler, BPF_ADD, BPF_REG_0, (int32_t)offset);
	emit_alu_imm(assembler, BPF_MOV, BPF_REG_1, 1);
	emit_atomic_add(assembler, BPF_REG_0, BPF_REG_1);
}

static enum bpf_prog_type type_for(const struct event_spec *event)
{
	if (event->kind == EVENT_UPROBE)
		return BPF_PROG_TYPE_KPROBE;
	return needs_classic_program(event) ? BPF_PROG_TYPE_TRACEPOINT
	                                    : BPF_PROG_TYPE_RAW_TRACEPOINT;
}

static int load(const struct event_spec *event, int map_fd, uint32_t offset)
{
	AUTO_CLEAR(assembler) assembler = { 0 };
	struct jump_label done = { 0 };

	if (event->filter) {
		emit_alu(&assembler, BPF_MOV, FILTER_CONTEXT, BPF_REG_1);
		filter_compile(&assembler, event->filter_tree, &done);
	}
	emit_count(&assembler, map_fd, offset, &done);
	emit_label(&assembler, &done);
	emit_return(&assembler, 1);
	return assembler_load(&assembler, type_for(event), PROGRAM_NAME);
}

/* The program runs on every CPU, whichever one the perf event is on, and though it is disabled. */
int tracepoint_attach_classic(const struct event_spec *event, const char *filter, int program_fd,
                              struct own_programs *own)
{
	AUTO_CLOSE int fd = tracepoint_open_stopped(event, -1);

	if (fd < 0)
		return fd;
	/* This has no bearing on the program. It lets the kernel refuse what it would for perf. */
	if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
		return -errno;
	if (own && tracepoint_program_is_harmless(program_fd))
		own_programs_announce(own, tracepoint_program_id(program_fd));
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	return TAKE_FD(fd);
}

int tracepoint_program_attach(const struct event_spec *event, struct own_programs *own, int map_fd,
                              uint32_t offset, struct tracepoint_program *ret)
{
	AUTO_CLOSE int program_fd = -1;
	int link_fd;

	if (!event->tracepoint || !tracepoint_program_suits(event))
		return -EOPNOTSUPP;
	program_fd = load(event, map_fd, offset);
	if (program_fd < 0)
		return program_fd;
	if (needs_classic_program(event))
		link_fd = tracepoint_attach_classic(event, event->filter, program_fd, own);
	else
		link_fd = bpf_raw_tracepoint_open(tracepoint_raw_name(event), program_fd);
	if (link_fd < 0)
		return link_fd;
	*ret = (struct tracepoint_program){ .program_fd = TAKE_FD(program_fd), .link_fd = link_fd };
	return 0;
}

int tracepoint_program_attach_uprobe(const struct event_spec *event, uint64_t probe_offset,
                                     int map_fd, uint32_t offset, struct tracepoint_program *ret)
{
	struct perf_event_attr attr = event->parts[0].attr;
	AUTO_CLOSE int program_fd = load(event, map_fd, offset), fd = -1;

	if (program_fd < 0)
		return program_fd;
	attr.uprobe_path = (uintptr_t)event->probe_file;
	attr.probe_offset = probe_offset;
	fd = open_stopped(attr, -1);
	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	*ret = (struct tracepoint_program){ TAKE_FD(program_fd), TAKE_FD(fd) };
	return 0;
}

static struct bpf_prog_info get_info(int program_fd)
{
	struct bpf_prog_info info;
	uint32_t size = sizeof(info);

	/* An older kernel wants the bytes that it does not know to be zero, padding included. */
	memset(&info, 0, sizeof(info));
	bpf_obj_get_info_by_fd(program_fd, &info, &size);
	return info;
}

uint32_t tracepoint_program_id(int program_fd)
{
	return get_info(program_fd).id;
}

bool tracepoint_program_is_harmless(int program_fd)
{
	struct bpf_prog_info info = get_info(program_fd);

	return info.type == BPF_PROG_TYPE_TRACEPOINT &&
	       strncmp(info.name, OWN_PREFIX, strlen(OWN_PREFIX)) == 0;
}

uint64_t tracepoint_program_misses(int program_fd)
{
	return get_info(program_fd).recursion_misses;
}
