/*
 * The COMMAND of `stat` and `pause`: a child that waits before its exec, so that counters can be
 * opened on it. If it is not released, for whatever reason, this process's death included, it exits
 * without having run anything.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

/* Plus the number of the signal, as in a shell. */
#define EXIT_SIGNAL 128
#define EXIT_NOT_FOUND 127

/* Start from { .fd = -1 }. */
struct command {
	const char *name;
	/* 0 if there is none, or once it has been reaped. */
	pid_t pid;
	int fd;
	/* After its end: as a shell would give it, and the CPU time that it took. */
	int status;
	/* The signal that ended it, or 0. */
	int signal;
	struct rusage usage;
	/* As this process found them, and as each child gets them. */
	sigset_t mask;
	struct rlimit fd_limit;
};

/*
 * Blocks SIGCHLD and the signals that are passed on. Call it once, before there are threads.
 * Returns a signalfd for those signals, which the caller owns.
 */
int command_catch_signals(struct command *command);

/*
 * Starts the child. If `named`, it has the command's name from the start, and not only from its
 * exec. After command_clear() it can start another.
 */
int command_start(struct command *command, char **argv, bool named);

/* Returns 0 once it has exec'd. Otherwise it complains, and returns a shell's exit status. */
int command_release(struct command *command);

/* Acts on what the signalfd gave: reaps the command, or passes the signal on. */
void command_take_signal(struct command *command, const struct signalfd_siginfo *info);

/* Kills and reaps it, if it is still there. */
void command_clear(struct command *command);
