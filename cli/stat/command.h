/*
 * A child that waits before its exec, so that counters can be opened on it. If it is not released,
 * for whatever reason, this process's death included, it exits without having run anything.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

/* Start from { .fd = -1 }. */
struct stat_command {
	/* 0 if there is none, or once it has been reaped. */
	pid_t pid;
	int fd;
	/* After its end: as a shell would give it, and the CPU time that it took. */
	int status;
	struct rusage usage;
};

/* Call it before there are threads. The child gets `mask` as its signal mask. */
int stat_command_prepare(struct stat_command *command, char **argv, const sigset_t *mask);

/* Returns once it has exec'd, or with the negative errno of the attempt. */
int stat_command_release(struct stat_command *command);

/* Whether it has ended. */
bool stat_command_reap(struct stat_command *command);

/* Kills and reaps it, if it is still there. */
void stat_command_clear(struct stat_command *command);
