/*
 * A timer on absolute monotonic deadlines, so it cannot drift. It is a timerfd, because libevent's
 * own timeouts are either coarse or cost one more system call on every turn of the loop. Use it too
 * for what is always pending: while libevent has any timeout, each wait arms a timer in the kernel.
 */
#pragma once

#include <stdint.h>

#include "counter/poller.h"

struct timer;

/* `expiries` is above 1 when the loop came late and periods have merged. */
typedef void (*timer_fn)(void *userdata, uint64_t expiries);

int timer_new(struct poller *poller, timer_fn callback, void *userdata, struct timer **ret);
void timer_free(struct timer *timer);

/* Fires at the deadline, then every period unless that is 0. A deadline of 0 stops the timer. */
void timer_set(struct timer *timer, uint64_t deadline_usec, uint64_t period_usec);

/* The same, with the first deadline that far from now. */
void timer_set_after(struct timer *timer, uint64_t delay_usec, uint64_t period_usec);
