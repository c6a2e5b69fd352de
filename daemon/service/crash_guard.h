/*
 * Notices saved state that passes every check and still brings down each process that takes it up.
 * It counts such deaths in a memfd in systemd's fd store. There is one to a process.
 */
#pragma once

#include <stdbool.h>

#include "counter/poller.h"

#define CRASH_GUARD_FD_NAME "crashes"

struct crash_guard;

/* Takes the fd that the last process left, or -1, even on failure. */
int crash_guard_new(struct poller *poller, int fd, struct crash_guard **ret);

/* An orderly end, which counts against nothing. */
void crash_guard_free(struct crash_guard *guard);

/* Whether so many starts in a row have died that the saved state must be given up. */
bool crash_guard_tripped(const struct crash_guard *guard);

/* This process has taken up the state, or done without, and stored its own. */
void crash_guard_restored(struct crash_guard *guard);
