#include "top/travel.h"

bool travel_is_possible(const struct top *top)
{
	const struct level *level = &top->levels[top->depth];

	return replay_is_active(&top->replay) ||
	       (!level_is_opened(level) && level->set && catalog_set_has_history(level->set));
}

static bool check(struct top *top)
{
	const struct level *level = top_level(top);

	if (travel_is_possible(top))
		return true;
	if (level_is_opened(level))
		error_format(&top->notice,
		             "This is counted only while you watch, so it has no past. %s",
		             level_is_opened(top->levels) ? "A configured set may have one."
		                                          : "Esc goes back to the set.");
	else if (level->set)
		past_explain_empty(level->set, &(struct past_range){ 0 }, 0, &top->notice);
	else
		error_format(&top->notice, "The set is no longer in the config; for its past, run "
		                           "counterctl top SET --at T.");
	return false;
}

void travel_step(struct top *top, int direction)
{
	if (!check(top))
		return;
	if (direction > 0 && !replay_is_active(&top->replay)) {
		error_format(&top->notice, "This is live. T steps back, and j jumps to a time.");
		return;
	}
	top_enter_past(top);
	replay_step(&top->replay, direction);
}

void travel_resize(struct top *top, int direction)
{
	if (replay_is_active(&top->replay))
		replay_resize(&top->replay, direction);
	else
		error_format(&top->notice, "+ and - size the steps in the past. T steps back.");
}

void travel_ask(struct top *top)
{
	if (!check(top))
		return;
	top->prompt = PROMPT_TIME;
	top->typed_time[0] = '\0';
}

void travel_jump(struct top *top)
{
	struct present now = { replay_now(&top->replay), top->is_file };
	struct when target;

	if (when_parse(top->typed_time, now, &target, &top->notice) < 0)
		return;
	top->prompt = PROMPT_NONE;
	/* A reload may have changed the set while the time was typed. */
	if (!check(top))
		return;
	top_enter_past(top);
	replay_jump(&top->replay, target);
}

void travel_to_live(struct top *top)
{
	if (top->is_file)
		error_format(&top->notice, "A saved file has no live screen.");
	else if (!replay_is_active(&top->replay))
		return;
	else if (!catalog_find(&top->catalog, top->levels->title, NULL))
		error_format(&top->notice, "The set has left the config, so it has no live screen. "
		                           "Tab goes to another.");
	else
		top_leave_past(top);
}
