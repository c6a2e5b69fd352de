/*
 * Shares the loop's time among ticks, so that no set delays the others. It has two rules.
 *
 * Ticks may take only a share of the time. If they would take more, the costliest get a longer
 * period, a multiple of their interval, until all fit (max-min fairness). A tick's cost is its CPU
 * time, so a busy machine or a stopped daemon makes no period longer.
 *
 * Ticks that are due together do not run back to back for long. The rest wait until the loop has
 * polled, and the cheap ones go first. So a cheap tick waits for one costly tick at most.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* How many ticks a cost is the mean of. */
#define PACE_WINDOW 8

/* Each has a share of its own, so that what clients open cannot slow a configured set. */
enum pace_class {
	PACE_CONFIGURED,
	PACE_OPENED,
	PACE_CLASS_COUNT,
};

struct pace_ops {
	/* Returns whether it made a tick. */
	bool (*tick)(void *userdata);
	/* After a tick, while the period is longer: the next is due at about that time. */
	void (*rest)(void *userdata, uint64_t until_usec);
	/* The period has become longer, which is told once a minute at most; or is back. */
	void (*changed)(void *userdata);
};

/* The ticks of one set. Fill in the first members, and call pace_join(). */
struct pace {
	const struct pace_ops *ops;
	void *userdata;
	enum pace_class class;
	uint64_t interval_usec;

	/* The interval, or the multiple of it that the set has time for. */
	uint64_t period_usec;
	/* The mean CPU time of the last ticks, without the slowest of them. */
	uint64_t cost_nsec;

	struct pacer *pacer;
	uint64_t costs_usec[PACE_WINDOW];
	size_t n_ticks;
	/* A moving average, which decides whether the CPU clock is worth its system calls. */
	uint64_t wall_usec;
	bool told_slow;
	uint64_t quiet_until_usec;
	/* While its tick waits: its place in the queue, the lowest first. Otherwise 0. */
	uint64_t rank;
	struct pace *prev, *next;
};

/* Fill in the first members. It outlives its paces. */
struct pacer {
	uint64_t (*clock_usec)(clockid_t clock);
	/* Asks for pacer_resume(), once the loop has polled. */
	void (*yield)(void *userdata);
	void *userdata;

	struct pace *paces;
	/* The parts per million of the time that each class would take at its intervals. */
	uint64_t demands[PACE_CLASS_COUNT];
	/* How long ticks have been running back to back, and when the last one ended. */
	uint64_t burst_usec, ended_usec;
	bool yielding;
};

void pacer_resume(struct pacer *pacer);

void pace_join(struct pace *pace, struct pacer *pacer);
/* Safe on one that has not joined. */
void pace_leave(struct pace *pace);

/* Its tick is due: runs it now, or in its turn. */
void pace_request(struct pace *pace);

static inline bool pace_is_waiting(const struct pace *pace)
{
	return pace->rank != 0;
}

/* The tick that was waiting has been made in another way. */
static inline void pace_cancel(struct pace *pace)
{
	pace->rank = 0;
}

static inline bool pace_is_slowed(const struct pace *pace)
{
	return pace->period_usec > pace->interval_usec;
}
