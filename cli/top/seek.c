#include "top/seek.h"

#include <sys/param.h>

#include "base/clock.h"
#include "output/human.h"
#include "set/sample.h"

#define REACH_FIRST_USEC (8 * USEC_PER_SEC)
#define REACH_GROWTH 8

void found_clear(struct found *found)
{
	counterd_reply_free(found->reply);
	catalog_clear(&found->described);
	*found = (struct found){ 0 };
}

void seek_clear(struct seek *seek)
{
	lookup_clear(&seek->lookup);
	found_clear(&seek->found);
	found_clear(&seek->later);
}

static void ask(struct seek *seek, enum seek_stage stage, struct past_range range,
                uint64_t step_usec)
{
	seek->stage = stage;
	lookup_start(&seek->lookup, range, step_usec);
}

/* Never 0, which is no bound. */
static uint64_t earlier(uint64_t usec, uint64_t by_usec)
{
	return usec > by_usec ? usec - by_usec : 1;
}

/* The tick before the origin ends where that starts, but for a disagreement of the clocks. */
static uint64_t latest_before(const struct seek *seek)
{
	const struct position *origin = &seek->origin;

	return position_is_set(origin)
	               ? MIN(position_start(origin) + CLOCK_STEP_USEC, position_end(origin))
	               : 0;
}

/* Summaries of a day are few, and tell where the last tick in them ended. */
static void look_far_before(struct seek *seek, uint64_t reach_usec)
{
	uint64_t until = latest_before(seek), since = earlier(until ?: seek->now_usec, reach_usec);
	/* From a round time on, stored summaries will do, and no ticks need be merged. */
	uint64_t unit = reach_usec >= USEC_PER_HOUR     ? USEC_PER_HOUR
	                : reach_usec >= USEC_PER_MINUTE ? USEC_PER_MINUTE
	                                                : 1;

	seek->reach_usec = reach_usec;
	ask(seek, STAGE_FAR_BEFORE, (struct past_range){ since - (since - 1) % unit, until },
	    USEC_PER_DAY);
}

static void look_before(struct seek *seek)
{
	const struct position *origin = &seek->origin;

	if (position_is_set(origin))
		ask(seek, STAGE_JUST_BEFORE,
		    (struct past_range){
		            earlier(position_start(origin), position_tick_usec(origin) / 2),
		            latest_before(seek) },
		    0);
	else
		look_far_before(seek, REACH_FIRST_USEC);
}

static void begin(struct seek *seek, enum move move, uint64_t step_usec, uint64_t now_usec)
{
	found_clear(&seek->found);
	found_clear(&seek->later);
	seek->note.message[0] = '\0';
	seek->move = move;
	seek->step_usec = step_usec;
	seek->now_usec = now_usec;
}

void seek_jump(struct seek *seek, struct when target, uint64_t step_usec, uint64_t now_usec)
{
	uint64_t until = target.usec + 2 * seek->lookup.query.set->interval_usec;

	begin(seek, MOVE_JUMP, step_usec, now_usec);
	seek->target = target;
	seek->origin = (struct position){ 0 };
	/* Without the bound, a run whose clock was far ahead would come first. */
	if (target.usec > 0)
		ask(seek, STAGE_AT, (struct past_range){ target.usec, until, target.absolute }, 0);
	else
		look_before(seek);
}

void seek_move(struct seek *seek, enum move move, uint64_t step_usec, uint64_t now_usec)
{
	uint64_t time = seek->cursor.time_usec;

	begin(seek, move, step_usec, now_usec);
	seek->origin = seek->shown;
	ask(seek, STAGE_ANCHOR, (struct past_range){ time, time, true }, 0);
}

static void finish(struct seek *seek)
{
	stream_clear(&seek->lookup.stream);
	seek->stage = STAGE_DONE;
	if (!seek->found.reply)
		return;
	seek->cursor = seek->next_cursor;
	seek->shown = seek->found.position;
}

static void widen(struct seek *seek)
{
	uint64_t step = seek->step_usec, end = roundup(seek->found.position.time_usec, step);

	seek->next_cursor = seek->found.position;
	if (step <= seek->found.described.sets->interval_usec)
		finish(seek);
	else
		ask(seek, STAGE_WIDEN, (struct past_range){ earlier(end + 1, step), end, true },
		    step);
}

static void note_oldest(struct seek *seek)
{
	const struct catalog_set *set = lookup_set(&seek->lookup);
	AUTO_CLEAR(buffer) why = { 0 };

	if (*set->kept.limit) {
		buffer_add_string(&why, ": ");
		past_add_limit(&why, set, set->kept.limit);
	}
	error_format(&seek->note, "Nothing is older than this%s.", buffer_string(&why) ?: "");
}

/* How long after the sample's end the target is. Negative if it is before that. */
static int64_t past_end(const struct seek *seek, const struct position *position)
{
	return (int64_t)(seek->target.usec -
	                 (seek->target.absolute ? position->time_usec : position_end(position)));
}

static bool covers_target(const struct seek *seek, const struct position *position)
{
	return past_end(seek, position) >= -(int64_t)(position->duration_usec + CLOCK_STEP_USEC);
}

/* The target is in no sample. */
static void end_jump(struct seek *seek)
{
	const struct position *before = &seek->found.position;

	if (seek->found.reply && seek->later.reply) {
		position_explain_break(before, &seek->later.position, &seek->note);
	} else if (seek->later.reply) {
		seek->found = TAKE(seek->later, (struct found){ 0 });
		note_oldest(seek);
	} else if (!seek->found.reply) {
		finish(seek);
		return;
	} else if (seek->target.usec > 0 &&
	           past_end(seek, before) > (int64_t)(2 * position_tick_usec(before))) {
		error_format(&seek->note, "Nothing is newer than this.");
	}
	if (*seek->note.message)
		error_format(&seek->note, "No sample at %s. %s", human_date(seek->target.usec).text,
		             seek->note.message);
	widen(seek);
}

static void end_search(struct seek *seek)
{
	const struct position *found = &seek->found.position;
	bool back = seek->move == MOVE_BACK;

	if (seek->move == MOVE_JUMP) {
		end_jump(seek);
	} else if (seek->found.reply) {
		position_explain_break(back ? found : &seek->origin, back ? &seek->origin : found,
		                       &seek->note);
		widen(seek);
	} else {
		if (back)
			note_oldest(seek);
		else
			error_format(&seek->note, "Nothing is newer than this.");
		finish(seek);
	}
}

static void end_anchor(struct seek *seek)
{
	if (seek->found.reply)
		seek->origin.clock_step_usec = seek->found.position.clock_step_usec;
	if (seek->move == MOVE_STAY && seek->found.reply) {
		widen(seek);
		return;
	}
	found_clear(&seek->found);
	if (seek->move == MOVE_BACK)
		look_before(seek);
	else if (seek->move == MOVE_ON)
		ask(seek, STAGE_AFTER, (struct past_range){ position_end(&seek->origin) + 1 }, 0);
	else
		seek_jump(seek, (struct when){ position_end(&seek->cursor) }, seek->step_usec,
		          seek->now_usec);
}

static void end_after(struct seek *seek)
{
	if (seek->move == MOVE_ON) {
		end_search(seek);
	} else if (seek->found.reply && covers_target(seek, &seek->found.position)) {
		widen(seek);
	} else {
		seek->later = TAKE(seek->found, (struct found){ 0 });
		seek->origin = seek->later.position;
		look_before(seek);
	}
}

static void end_far_before(struct seek *seek)
{
	const struct catalog_kept *kept = &lookup_set(&seek->lookup)->kept;
	const struct position *last = &seek->found.position;
	uint64_t since =
	        position_holds(last, &seek->origin) ? position_start(last) : position_end(last);

	if (seek->found.reply)
		ask(seek, STAGE_END_OF_GAP,
		    (struct past_range){ since, MAX(latest_before(seek), position_end(last)) }, 0);
	else if (kept->until_usec > 0 &&
	         seek->lookup.query.range.since_usec > MAX(kept->since_usec, 1))
		look_far_before(seek, seek->reach_usec * REACH_GROWTH);
	else
		end_search(seek);
}

/* A call has ended, or has given all that is needed of it. */
static void end_stage(struct seek *seek)
{
	switch (seek->stage) {
	case STAGE_ANCHOR:
		end_anchor(seek);
		break;
	case STAGE_AT:
		if (seek->found.reply)
			widen(seek);
		else
			ask(seek, STAGE_AFTER,
			    (struct past_range){ seek->target.usec, 0, seek->target.absolute }, 0);
		break;
	case STAGE_AFTER:
		end_after(seek);
		break;
	case STAGE_JUST_BEFORE:
		if (seek->found.reply)
			end_search(seek);
		else
			look_far_before(seek, REACH_FIRST_USEC);
		break;
	case STAGE_FAR_BEFORE:
		end_far_before(seek);
		break;
	case STAGE_END_OF_GAP:
		end_search(seek);
		break;
	default:
		finish(seek);
	}
}

/* What a stage makes of a sample: a mask of these. */
enum {
	KEEP = 1,
	STOP = 2,
};

static int judge(const struct seek *seek, const struct position *position)
{
	bool has_origin = position_is_set(&seek->origin);

	switch (seek->stage) {
	case STAGE_ANCHOR:
		return position_holds(position, &seek->cursor) ? KEEP | STOP : 0;
	case STAGE_AT:
		return covers_target(seek, position) ? KEEP | STOP : 0;
	case STAGE_AFTER:
		return !has_origin || position_ends_after(position, &seek->origin) ? KEEP | STOP
		                                                                   : 0;
	case STAGE_WIDEN:
		return position_holds(position, &seek->next_cursor) ? KEEP | STOP : 0;
	default:
		return !has_origin || position_begins_before(position, &seek->origin) ? KEEP : STOP;
	}
}

int seek_update(struct seek *seek, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	int r = lookup_next(&seek->lookup, &reply, error), verdict = STOP;

	if (r != STREAM_REPLY && r != LOOKUP_END)
		return r;
	if (reply) {
		struct position position = position_of(counterd_reply_sample(reply));

		verdict = judge(seek, &position);
		if (verdict & KEEP) {
			found_clear(&seek->found);
			if (catalog_hold(&seek->found.described, lookup_set(&seek->lookup)->json) <
			    0)
				return error_no_memory(error);
			seek->found.reply = TAKE_PTR(reply);
			seek->found.position = position;
		}
	}
	if (verdict & STOP)
		end_stage(seek);
	return seek->stage == STAGE_DONE ? LOOKUP_END : STREAM_REPLY;
}
