/*
 * Tells that a running thread has left the system call that it may have been in, which /proc does
 * not: a clock on the thread takes a sample whenever it interrupts user mode.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct witness;

/* It takes an fd, and interrupts the thread 5,000 times a second of its run time until freed. */
int witness_new(pid_t tid, struct witness **ret);
void witness_free(struct witness *witness);

bool witness_saw_user_mode(const struct witness *witness);

/* How long the thread has run since witness_new(). */
int witness_run_time(const struct witness *witness, uint64_t *ret_nsec);
