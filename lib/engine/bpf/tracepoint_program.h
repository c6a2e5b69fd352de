/*
 * Counts a tracepoint with a generated BPF program. Another tool's classic tracepoint program that
 * returns 0 hides the event from every perf counter, but not from other programs.
 *
 * A raw tracepoint program is used wherever it will do, since it has no effect on anybody else. It
 * cannot see the record, though, and syscalls:* have no raw tracepoints. So those, and
 * raw_syscalls:* with a filter, get a classic program that returns 1. No other tracepoint does: one
 * that fires in an interrupt would be hidden from perf counters whenever it interrupted a classic
 * program.
 *
 * It also counts a uprobe. Perf events on each CPU would be as many probes, which the kernel asks
 * in turn, so a thread that changes CPU between two of them would count twice or not at all.
 */
#pragma once

#include "engine/counters/foreign_bpf.h"
#include "event/event.h"

/* The raw tracepoint that fires with it, unless it is dynamic. All syscalls:* share two. */
const char *tracepoint_raw_name(const struct event_spec *event);

/* A disabled perf event on one CPU. `pid` is 0 for this thread, or -1 for all. It may block. */
int tracepoint_open_stopped(const struct event_spec *event, pid_t pid);

/* Whether a program would count just what a perf counter does. It makes no system call. */
bool tracepoint_program_suits(const struct event_spec *event);

/* The program stays attached while link_fd is open, in this process or in systemd's fd store. */
struct tracepoint_program {
	int program_fd;
	int link_fd;
};

/*
 * Each occurrence then adds 1, atomically, to the u64 at `offset` in the element of the
 * BPF_MAP_TYPE_ARRAY whose index is the CPU's number. The caller closes both fds. `own` may be
 * NULL.
 *
 * It may block, as may closing link_fd, and is safe on any thread. Fails with -EOPNOTSUPP if the
 * event does not suit, -E2BIG if the tracepoint has the 64 classic programs that the kernel allows,
 * and the kernel's error if that refuses the filter.
 */
int tracepoint_program_attach(const struct event_spec *event, struct own_programs *own, int map_fd,
                              uint32_t offset, struct tracepoint_program *ret);

/* The same for a uprobe at that offset in its file. The offset must be of the present version. */
int tracepoint_program_attach_uprobe(const struct event_spec *event, uint64_t probe_offset,
                                     int map_fd, uint32_t offset, struct tracepoint_program *ret);

/* Returns the fd that keeps it attached. A filter is only put to the kernel, and may be NULL. */
int tracepoint_attach_classic(const struct event_spec *event, const char *filter, int program_fd,
                              struct own_programs *own);

uint32_t tracepoint_program_id(int program_fd);

/* Whether it is a classic program, and one of those that hide nothing from perf counters. */
bool tracepoint_program_is_harmless(int program_fd);

/*
 * How often the kernel has skipped the program, as it does when the event occurs again on a CPU
 * where the program is still running. 0 where the kernel does not tell.
 */
uint64_t tracepoint_program_misses(int program_fd);
