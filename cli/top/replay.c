#include "top/replay.h"

#include <sys/param.h>

#include "base/clock.h"
#include "view/spark.h"

/* Waiting this long for the sparklines keeps them from blinking at each step. */
#define PATIENCE_USEC (100 * USEC_PER_MSEC)
#define WORK_USEC (10 * USEC_PER_MSEC)
/* A key that is held down cannot get further ahead of the screen. */
#define STEPS_MAX 100

static void drop_task(struct replay *replay)
{
	stream_clear(&replay->seek.lookup.stream);
	stream_clear(&replay->alerts.stream);
	lookup_clear(&replay->lookup);
	timeline_clear(&replay->backlog);
	replay->task = TASK_NONE;
}

void replay_clear(struct replay *replay)
{
	if (replay->level)
		replay->level->set = NULL;
	drop_task(replay);
	seek_clear(&replay->seek);
	past_alerts_clear(&replay->alerts);
	firing_clear(&replay->firing);
	catalog_clear(&replay->described);
	*replay = (struct replay){ .step_usec = replay->step_usec };
}

uint64_t replay_step_usec(const struct replay *replay)
{
	return MAX(replay->step_usec, replay->level->set->interval_usec);
}

uint64_t replay_now(const struct replay *replay)
{
	return replay->end_usec ?: clock_usec(CLOCK_REALTIME);
}

void replay_enter(struct replay *replay, struct level *level, uint64_t end_usec)
{
	const struct counterd_sample *live = level_sample(level);

	level_stop(level);
	replay->level = level;
	replay->end_usec = end_usec;
	replay->lookup.query = (struct past_query){ level->socket, level->set };
	replay->seek.lookup.query = replay->lookup.query;
	if (!live)
		return;
	replay->seek.cursor = replay->seek.shown = position_of(live);
	/* Live samples do not end at round times, and steps do. */
	replay->resized = true;
}

static void begin_move(struct replay *replay)
{
	drop_task(replay);
	replay->task = TASK_SEEK;
	replay->due_at = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
}

void replay_jump(struct replay *replay, struct when target)
{
	begin_move(replay);
	replay->steps = 0;
	replay->resized = false;
	replay->aim = target;
	seek_jump(&replay->seek, target, replay->step_usec, replay_now(replay));
}

void replay_step(struct replay *replay, int direction)
{
	if (replay->task == TASK_NONE && !position_is_set(&replay->seek.cursor))
		replay_jump(replay, replay->aim);
	else
		replay->steps = MAX(MIN(replay->steps + direction, STEPS_MAX), -STEPS_MAX);
}

void replay_resize(struct replay *replay, int direction)
{
	uint64_t least = replay->level->set->interval_usec, step = replay_step_usec(replay);
	const uint64_t sizes[] = { least,           replay->level->interval_usec,
		                   USEC_PER_SEC,    10 * USEC_PER_SEC,
		                   USEC_PER_MINUTE, 10 * USEC_PER_MINUTE,
		                   USEC_PER_HOUR,   6 * USEC_PER_HOUR };
	uint64_t below = least, above = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		if (sizes[i] < step)
			below = MAX(below, sizes[i]);
		if (sizes[i] > step)
			above = MIN(above, sizes[i]);
	}
	replay->step_usec = direction < 0 ? below : above < UINT64_MAX ? above : step;
	replay->resized |= replay->step_usec != step;
}

/* The states in a description are those of today. The sample tells those of its own time. */
static void describe_as_then(struct catalog_set *set, const struct counterd_sample *sample)
{
	set->state = "counting";
	set->reason = "";
	for (struct catalog_event *event = set->events; event < set->events + set->n_events;
	     event++) {
		const char *state = NULL;
		const struct counterd_row *row;

		for (size_t i = 0; (row = counterd_sample_row(sample, i)); i++) {
			state = counterd_row_reason(row, event->name);
			if (!state)
				break;
		}
		/* An event that takes turns keeps its column between them. */
		if (!state || strcmp(state, "unscheduled") == 0)
			state = "counting";
		if (strcmp(state, event->state) != 0)
			event->reason = "";
		event->state = state;
	}
}

/* The time that one character of a sparkline stands for, once the seek has ended. */
static uint64_t spark_step_usec(const struct seek *seek, const struct catalog_set *set)
{
	uint64_t finest = !seek->cursor.is_summary                           ? set->interval_usec
	                  : seek->cursor.duration_usec > 2 * USEC_PER_MINUTE ? USEC_PER_HOUR
	                                                                     : USEC_PER_MINUTE;

	return MAX(seek->step_usec, MAX(finest, set->interval_usec));
}

/* Puts what the seek has found on the screen, unless it is there. */
static int show(struct replay *replay, struct error *error)
{
	struct found *found = &replay->seek.found;

	if (!found->reply)
		return 0;
	catalog_clear(&replay->described);
	replay->described = TAKE(found->described, (struct catalog){ 0 });
	describe_as_then(replay->described.sets, counterd_reply_sample(found->reply));
	firing_clear(&replay->firing);
	replay->firing.alerts = TAKE_PTR(replay->alerts.firing.alerts);
	replay->alerts_unknown = replay->alerts.unknown;
	replay->only_summaries = replay->seek.cursor.is_summary;
	replay->note = replay->seek.note;
	if (replay->seek.move != MOVE_JUMP || replay->aim.usec == 0)
		replay->aim = (struct when){ position_end(&replay->seek.cursor) };
	replay->due_at = 0;
	replay->overdue = false;
	return level_show_past(replay->level, replay->described.sets, TAKE_PTR(found->reply),
	                       spark_step_usec(&replay->seek, replay->described.sets), error)
	               ?: LEVEL_CHANGED;
}

static void start_backlog(struct replay *replay)
{
	const struct found *found = &replay->seek.found;
	const struct level *level = replay->level;
	const struct catalog_set *set = found->reply ? found->described.sets : level->set;
	const struct counterd_sample *sample = counterd_reply_sample(found->reply ?: level->latest);
	uint64_t step = found->reply ? spark_step_usec(&replay->seek, set) : level_step_usec(level);
	uint64_t end = position_end(&replay->seek.shown);
	uint64_t length = MIN(step, USEC_PER_DAY) *
	                  MIN((size_t)level->view.spark_width, level_affordable_samples(sample));

	replay->task = TASK_BACKLOG;
	replay->spark_width = level->view.spark_width;
	replay->backlog = level_new_timeline();
	lookup_start(&replay->lookup, (struct past_range){ end - MIN(length, end) + 1, end },
	             step > set->interval_usec ? step : 0);
}

static int update_backlog(struct replay *replay, struct error *error)
{
	AUTO(counterd_reply) reply = NULL;
	const struct counterd_sample *sample;
	struct position position;
	int r = lookup_next(&replay->lookup, &reply, error);

	/* The call begins again after an outage. */
	if (r == STREAM_LOST) {
		timeline_clear(&replay->backlog);
		replay->backlog = level_new_timeline();
	}
	if (r != STREAM_REPLY)
		return r;
	sample = counterd_reply_sample(reply);
	position = position_of(sample);
	if (!position_begins_before(&position, &replay->seek.shown) ||
	    position_holds(&position, &replay->seek.shown))
		return LOOKUP_END;
	return level_add_to(&replay->backlog, lookup_set(&replay->lookup), sample, error)
	               ?: STREAM_REPLY;
}

/* The screen keeps its sample, if it has one. */
static int end_short(struct replay *replay)
{
	drop_task(replay);
	found_clear(&replay->seek.found);
	replay->steps = 0;
	replay->resized = false;
	replay->due_at = 0;
	replay->overdue = false;
	return LEVEL_CHANGED;
}

static int end_task(struct replay *replay, struct error *error)
{
	const struct catalog_set *set = replay->lookup.query.set;
	struct seek *seek = &replay->seek;
	int r;

	if (replay->task == TASK_BACKLOG) {
		r = show(replay, error);
		if (r >= 0)
			r = level_take_backlog(replay->level, &replay->backlog, error);
		drop_task(replay);
		return r ?: LEVEL_CHANGED;
	}
	if (replay->task == TASK_ALERTS) {
		drop_task(replay);
		replay->spark_width = 0;
		if (replay->level->view.spark_width == 0)
			return show(replay, error);
		start_backlog(replay);
		return 0;
	}
	if (seek->found.reply) {
		replay->task = TASK_ALERTS;
		past_alerts_start(&replay->alerts, replay->level->socket, set->name, &seek->shown);
		return 0;
	}
	replay->note = seek->note;
	if (seek->move == MOVE_JUMP)
		past_explain_empty(lookup_set(&seek->lookup), &(struct past_range){ 0 },
		                   replay_now(replay), &replay->level->trouble);
	return end_short(replay);
}

static bool has_keys_waiting(const struct replay *replay)
{
	return replay->steps != 0 || replay->resized;
}

static bool lacks_backlog(const struct replay *replay)
{
	return replay->described.sets && replay->spark_width < replay->level->view.spark_width;
}

static void start_next_task(struct replay *replay)
{
	enum move move = replay->resized ? MOVE_STAY : replay->steps < 0 ? MOVE_BACK : MOVE_ON;

	if (replay->task == TASK_BACKLOG && has_keys_waiting(replay)) {
		drop_task(replay);
		replay->spark_width = 0;
	}
	if (replay->task != TASK_NONE)
		return;
	if (has_keys_waiting(replay) && position_is_set(&replay->seek.cursor)) {
		replay->steps -= move;
		replay->resized = false;
		begin_move(replay);
		seek_move(&replay->seek, move, replay->step_usec, replay_now(replay));
	} else if (lacks_backlog(replay)) {
		start_backlog(replay);
	}
}

static bool is_due(const struct replay *replay)
{
	return replay->due_at > 0 && clock_usec(CLOCK_MONOTONIC) >= replay->due_at;
}

/* Returns as replay_update(), with LEVEL_MORE unless it must wait. */
static int advance(struct replay *replay, struct error *error)
{
	struct error *trouble = &replay->level->trouble;
	int r;

	if (replay->task == TASK_BACKLOG && replay->seek.found.reply &&
	    (has_keys_waiting(replay) || is_due(replay)))
		return show(replay, error);
	if (is_due(replay) && !TAKE(replay->overdue, true))
		return LEVEL_CHANGED;
	start_next_task(replay);
	if (replay->task == TASK_NONE)
		return 0;
	r = replay->task == TASK_SEEK     ? seek_update(&replay->seek, error)
	    : replay->task == TASK_ALERTS ? past_alerts_update(&replay->alerts, error)
	                                  : update_backlog(replay, error);
	if (r == STREAM_IDLE || r == -ENOMEM)
		return r;
	if (r < 0 && replay->task == TASK_BACKLOG && show(replay, NULL) < 0)
		return error_no_memory(error);
	if (r < 0 || r == STREAM_LOST) {
		*trouble = *error;
		return r < 0 ? end_short(replay) : LEVEL_CHANGED;
	}
	trouble->message[0] = '\0';
	r = r == LOOKUP_END ? end_task(replay, error) : 0;
	return r ?: LEVEL_MORE;
}

int replay_update(struct replay *replay, struct error *error)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	int r;

	do
		r = advance(replay, error);
	while (r == LEVEL_MORE && clock_usec(CLOCK_MONOTONIC) - start < WORK_USEC);
	return r;
}

struct pollfd replay_pollfd(const struct replay *replay, int *timeout_msec)
{
	const struct stream *stream = replay->task == TASK_SEEK     ? &replay->seek.lookup.stream
	                              : replay->task == TASK_ALERTS ? &replay->alerts.stream
	                                                            : &replay->lookup.stream;
	uint64_t left = replay->due_at - MIN(clock_usec(CLOCK_MONOTONIC), replay->due_at);

	if (replay->task == TASK_NONE)
		return (struct pollfd){ .fd = -1 };
	if (replay->due_at > 0 && !replay->overdue)
		*timeout_msec = MIN(*timeout_msec, (int)howmany(left, USEC_PER_MSEC));
	return stream_pollfd(stream, timeout_msec);
}
