/*
 * Notices the execs at which the kernel takes a task's counters away: those that leave it unable to
 * dump core. That is a setuid or setgid program, one with file capabilities, and one that the task
 * may not read. A process can get into the same state by itself, so a yes means only "may have".
 */
#pragma once

#include "target/task/connector.h"

struct credentials {
	/* WATCH_STATE_NO_UID if unknown. */
	uid_t euid;
	bool privileged;
	/* The real and the effective id, as of the latest event. */
	bool uids_differ, gids_differ;
};

/* Leaves them as they are if the process has gone. */
void credentials_read(struct credentials *credentials, pid_t pid);

/* Each updates them, and returns whether the process may have lost its counters. */
bool credentials_check_event(struct credentials *credentials, const struct task_event *event);

/* For when events are missing. */
bool credentials_check_scan(struct credentials *credentials, const struct proc_stat *stat,
                            bool renamed);
