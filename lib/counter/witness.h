/*
 * Tells how a thread left the system call that it may have been in, which /proc does not. It is a
 * clock on the thread that records each task it makes, and a sample when it interrupts user mode.
 */
#pragma once

#include <sys/types.h>

enum testimony {
	TESTIMONY_NONE,
	/* The thread was in user mode, or has exited. */
	TESTIMONY_RETURNED,
	TESTIMONY_MADE_THREAD,
	TESTIMONY_MADE_PROCESS,
};

struct witness;

/* It takes an fd, and interrupts the thread 4,000 times a second of its run time until freed. */
int witness_new(pid_t tid, struct witness **ret);
void witness_free(struct witness *witness);

/* The first thing that it saw. */
enum testimony witness_ask(const struct witness *witness);
