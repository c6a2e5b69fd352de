/*
 * top in the past. While it is active, it fills the first level in place of the live stream. For
 * each move it finds the sample, then the alerts of that time, then what the sparklines need.
 */
#pragma once

#include "top/level.h"
#include "top/past_alerts.h"
#include "top/seek.h"

/* Start from { .step_usec }. */
struct replay {
	uint64_t step_usec;
	/* NULL while top is live. */
	struct level *level;
	/* Where the user last went, for the next set. A `usec` of 0 is the end. */
	struct when aim;
	/* For a saved file, its end; else 0. */
	uint64_t end_usec;

	/* What goes with the level's sample. */
	struct catalog described;
	struct firing firing;
	bool alerts_unknown;
	/* Its ticks have gone. */
	bool only_summaries;
	/* What the last move passed over, or why it ended short; or empty. */
	struct error note;
	/* How many steps of history the sparklines were loaded for. */
	int spark_width;

	/* Keys that wait for the move in progress: steps, negative for back; a new size of step. */
	int steps;
	bool resized;

	enum replay_task {
		TASK_NONE,
		TASK_SEEK,
		TASK_ALERTS,
		TASK_BACKLOG,
	} task;
	/* When the move is to be on the screen, with or without sparklines. 0 once it is. */
	uint64_t due_at;
	/* That time has passed, and there is nothing to show yet. */
	bool overdue;
	struct seek seek;
	struct past_alerts alerts;
	struct lookup lookup;
	struct timeline backlog;
};

/* Leaves the past, and keeps the size of step. The level's `set` is then NULL. */
void replay_clear(struct replay *replay);

static inline bool replay_is_active(const struct replay *replay)
{
	return replay->level;
}

/*
 * Takes over a level, whose `set` must last until replay_clear(). A jump or a step must follow. A
 * step is from the level's live sample, or if there is none, to the newest.
 */
void replay_enter(struct replay *replay, struct level *level, uint64_t end_usec);

void replay_jump(struct replay *replay, struct when target);

/* -1 for the step before, or for a shorter one; 1 for the next, or a longer one. */
void replay_step(struct replay *replay, int direction);
void replay_resize(struct replay *replay, int direction);

/* No step is shorter than the set's interval. */
uint64_t replay_step_usec(const struct replay *replay);

/* What times are read against. */
uint64_t replay_now(const struct replay *replay);

/* As level_update() and level_pollfd(). */
int replay_update(struct replay *replay, struct error *error);
struct pollfd replay_pollfd(const struct replay *replay, int *timeout_msec);
