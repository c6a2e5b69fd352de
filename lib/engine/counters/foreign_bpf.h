/*
 * Finds other tools' BPF programs on a tracepoint. When such a program returns 0, as most do, the
 * kernel hides the event from every perf counter.
 */
#pragma once

#include "event/event.h"

#define OWN_PROGRAM_LIMIT 512

/* The ids of this process's programs. An id may stay after its program has gone. */
struct own_programs {
	uint32_t ids[OWN_PROGRAM_LIMIT];
};

/*
 * Whether the counter's tracepoint has a program that is not known to be counterd's. Looking at a
 * program takes CAP_SYS_ADMIN; without it, those of another counterd process count as foreign.
 *
 * False if the kernel refuses the query: without CAP_PERFMON, and for other kinds of event. Those
 * include a uprobe that was opened by path, which is private to its counter and cannot be hidden.
 */
bool foreign_bpf_may_hide(int perf_fd, const struct own_programs *own);

/* A program that sets the one value of its map when it finds a foreign one on a tracepoint. */
struct foreign_program {
	int map_fd, link_fd;
};

/* It blocks, and is safe on any thread. -ENOSYS if BPF is not to be had. */
typedef int (*foreign_attach_fn)(const struct event_spec *event, struct foreign_program *ret);

/* Also true if the map cannot be read. */
bool foreign_program_has_seen(struct foreign_program program);
void foreign_program_reset(struct foreign_program program);
