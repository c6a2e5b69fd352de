/* The kernel's proc connector: a message for each fork, exec, change of name and exit. */
#pragma once

#include "target/task/proc.h"

enum task_change {
	TASK_FORKED,
	TASK_EXECED,
	TASK_NAMED,
	TASK_EXITED,
};

struct task_event {
	enum task_change change;
	pid_t pid;
	pid_t tid;
	/* For TASK_FORKED, of a process. */
	pid_t parent;

	bool looked;
	int result;
	struct proc_stat stat;
};

/* Fills in `stat` once for all who ask. It is as of now, which is later than the event. */
int task_event_look(struct task_event *event);

/* Returns an fd on which events are known to arrive. */
int connector_open(void);

/* Call it before closing the fd: older kernels go on making events until told. */
void connector_leave(int fd);

/* Whether events of threads other than leaders are wanted. They are at first. */
void connector_want_threads(int fd, bool threads);

/* -EAGAIN if there is none, -ENOBUFS if some were lost after those that are still queued. */
int connector_read(int fd, struct task_event *ret);
