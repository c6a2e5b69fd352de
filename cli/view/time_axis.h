/*
 * Where a set's samples lie in time. A *place* is microseconds from the start of the first sample.
 * Places add up from the samples' lengths and the gaps between them, so a step of the wall clock
 * cannot disorder them.
 */
#pragma once

#include "client/counterd.h"

/* Why a stretch does not go on from the one before it. */
enum break_cause {
	/* Numbers and totals began again. */
	BREAK_EPOCH,
	BREAK_TICKS_LOST,
	/* No tick is missing: the machine slept, the daemon was stopped, or the clock was set. */
	BREAK_TIME,
};

/* Samples with no gap and no step of the clock between them. */
struct stretch {
	uint64_t start;
	uint64_t end;
	/* The wall clock at its end, as it stood then, and how far that was set forward since. */
	uint64_t end_time_usec;
	int64_t clock_step_usec;
	enum break_cause cause;
};

/* Start from { 0 }. */
struct time_axis {
	struct stretch *stretches;
	size_t n_stretches;
	size_t capacity;
	/* Of the last sample. */
	char *epoch;
	uint64_t seq;
	/* How many epochs have begun. */
	uint64_t n_epochs;
};

void time_axis_clear(struct time_axis *axis);

/* 0 or -ENOMEM. The sample then ends the last stretch. */
int time_axis_add(struct time_axis *axis, const struct counterd_sample *sample);

/* Forgets the stretches that end before that place. */
void time_axis_trim(struct time_axis *axis, uint64_t oldest);

static inline const struct stretch *time_axis_last(const struct time_axis *axis)
{
	return &axis->stretches[axis->n_stretches - 1];
}

/* The wall clock at a place, as that stretch's clock has it. The place may lie before it. */
uint64_t stretch_time_at(const struct stretch *stretch, uint64_t place);

static inline uint64_t stretch_start_time(const struct stretch *stretch)
{
	return stretch_time_at(stretch, stretch->start);
}

/* How far the clock was set forward just before that stretch, which is not the first; mostly 0. */
int64_t stretch_clock_jump(const struct stretch *stretch);
