/*
 * Moves through a set's history, one screen at a time, by calls that are never waited for.
 *
 * A move first finds the *cursor*: one tick, or where those have gone the finest summary. It then
 * widens that to the round step that holds it. A step begins at the tick next to those shown, so
 * none is skipped or shown twice, whatever the clocks did.
 */
#pragma once

#include "top/lookup.h"
#include "top/position.h"
#include "when.h"

/* A sample, with the set as it was then. Start from { 0 }. */
struct found {
	struct counterd_reply *reply;
	struct catalog described;
	struct position position;
};

void found_clear(struct found *found);

enum move {
	MOVE_BACK = -1,
	/* To the step that holds the cursor, for a new size of step. */
	MOVE_STAY,
	MOVE_ON,
	MOVE_JUMP,
};

/* Start from { .lookup }. */
struct seek {
	struct lookup lookup;
	/* Where the last move that found something ended. */
	struct position cursor, shown;

	/* Once a move is done. Its reply is NULL if there is nothing that way. */
	struct found found;
	/* What the move has passed over, or why it ended short; or empty. */
	struct error note;

	enum move move;
	enum seek_stage {
		/* Asks for the cursor again, since the clock may have been set meanwhile. */
		STAGE_ANCHOR,
		STAGE_AT,
		STAGE_AFTER,
		STAGE_JUST_BEFORE,
		/* Looks across a gap, further each time. */
		STAGE_FAR_BEFORE,
		STAGE_END_OF_GAP,
		STAGE_WIDEN,
		STAGE_DONE,
	} stage;
	uint64_t step_usec;
	struct when target;
	uint64_t now_usec;
	/* What is found is to lie next to this. None stands for the end of history. */
	struct position origin;
	uint64_t reach_usec;
	/* Of a jump into a gap: the sample after it. */
	struct found later;
	struct position next_cursor;
};

void seek_clear(struct seek *seek);

/*
 * These drop a move in progress. A jump goes to the sample that covers `target`, else to the last
 * one before it, else to the oldest; with a `usec` of 0, to the newest. The other moves need a
 * cursor.
 */
void seek_jump(struct seek *seek, struct when target, uint64_t step_usec, uint64_t now_usec);
void seek_move(struct seek *seek, enum move move, uint64_t step_usec, uint64_t now_usec);

/* Takes in one reply. Returns STREAM_IDLE, STREAM_REPLY, STREAM_LOST, or at last LOOKUP_END. */
int seek_update(struct seek *seek, struct error *error);
