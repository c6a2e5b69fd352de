/*
 * Finds other tools' BPF programs on a tracepoint. When such a program returns 0, as most do, the
 * kernel hides the event from every perf counter.
 */
#pragma once

#include "event/event.h"

/* How the names of counterd's programs that hide nothing begin. foreign.bpf.c knows it too. */
#define OWN_PREFIX "counterd_"

#define OWN_PROGRAM_LIMIT 768

/* The ids of this process's programs. An id may stay after its program has gone. */
struct own_programs {
	uint32_t ids[OWN_PROGRAM_LIMIT];
	/* The latest to be attached. A tick may find one before the loop has heard of it. */
	_Atomic uint32_t recent[OWN_PROGRAM_LIMIT];
	_Atomic size_t n_announced;
};

/* Call it before attaching a program that hides nothing. Safe on any thread. */
void own_programs_announce(struct own_programs *own, uint32_t id);

/*
 * Whether the counter's tracepoint has a program that is not known to be counterd's. Looking at a
 * program takes CAP_SYS_ADMIN; without it, those of another counterd process count as foreign.
 *
 * False if the kernel refuses the query: without CAP_PERFMON, and for other kinds of event. Those
 * include a uprobe that was opened by path, which is private to its counter and cannot be hidden.
 */
bool foreign_bpf_may_hide(int perf_fd, const struct own_programs *own);

enum {
	/* The value for a tracepoint's key is set when the program finds a foreign one. */
	FOREIGN_FD_MAP,
	FOREIGN_FD_LINK,
	/* A stopped perf event, without which a probe could be removed from under the program. */
	FOREIGN_FD_HOLD,
	FOREIGN_FDS,
};

/* A program that looks for foreign ones on some tracepoints. */
struct foreign_program {
	int fds[FOREIGN_FDS];
};

/*
 * Attaches one program: for a single event, or for `syscalls:` events that are all entries or all
 * exits. Each event gets its key in the map, or a negative errno. It blocks, and is safe on any
 * thread. -ENOSYS if BPF is not to be had, and -EAGAIN for a shortage that may pass.
 */
typedef int (*foreign_attach_fn)(const struct event_spec *const *events, size_t n_events,
                                 int *ret_keys, struct foreign_program *ret);

/* Also true if the map cannot be read. */
bool foreign_program_has_seen(int map_fd, uint32_t key);
void foreign_program_reset(int map_fd, uint32_t key);
