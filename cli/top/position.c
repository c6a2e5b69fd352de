#include "top/position.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "output/human.h"
#include "set/sample.h"

struct position position_of(const struct counterd_sample *sample)
{
	struct position position = {
		.first_seq = counterd_sample_first_seq(sample),
		.seq = counterd_sample_seq(sample),
		.time_usec = counterd_sample_time_usec(sample),
		.duration_usec = counterd_sample_duration_usec(sample),
		.clock_step_usec = counterd_sample_clock_step_usec(sample),
		.is_summary = counterd_sample_summary(sample),
	};

	snprintf(position.epoch, sizeof(position.epoch), "%s", counterd_sample_epoch(sample));
	return position;
}

uint64_t position_end(const struct position *position)
{
	int64_t end = (int64_t)(position->time_usec + (uint64_t)position->clock_step_usec);

	return (uint64_t)MAX(end, 1);
}

uint64_t position_start(const struct position *position)
{
	uint64_t end = position_end(position);

	return end - MIN(position->duration_usec, end - 1);
}

uint64_t position_tick_usec(const struct position *position)
{
	return MAX(position->duration_usec / MAX(position->seq - position->first_seq + 1, 1), 1);
}

static bool share_epoch(const struct position *a, const struct position *b)
{
	return strcmp(a->epoch, b->epoch) == 0;
}

bool position_begins_before(const struct position *a, const struct position *b)
{
	return share_epoch(a, b) ? a->first_seq < b->first_seq : position_end(a) < position_end(b);
}

bool position_ends_after(const struct position *a, const struct position *b)
{
	return share_epoch(a, b) ? a->seq > b->seq : position_end(a) > position_end(b);
}

bool position_holds(const struct position *position, const struct position *other)
{
	return share_epoch(position, other) && position->first_seq <= other->seq &&
	       position->seq >= other->seq;
}

void position_explain_break(const struct position *before, const struct position *after,
                            struct error *ret)
{
	uint64_t gap = position_start(after) - MIN(position_end(before), position_start(after));
	int64_t set_by =
	        (int64_t)((uint64_t)before->clock_step_usec - (uint64_t)after->clock_step_usec);
	uint64_t distance = set_by < 0 ? -(uint64_t)set_by : (uint64_t)set_by;
	struct human from = human_date(before->time_usec);
	struct human to =
	        human_date(after->time_usec - MIN(after->duration_usec, after->time_usec));
	const char *cause = !share_epoch(before, after)          ? "counting stopped and began anew"
	                    : after->first_seq > before->seq + 1 ? "samples are missing"
	                    : gap > USEC_PER_SEC                 ? "nothing was counted"
	                                                         : NULL;

	ret->message[0] = '\0';
	if (cause && gap > 0)
		error_format(ret, "Gap of %s, from %s to %s: %s.", human_duration(gap).text,
		             from.text, to.text, cause);
	else if (cause)
		error_format(ret, "At %s, %s.", to.text, cause);
	if (distance <= CLOCK_STEP_USEC)
		return;
	if (cause)
		error_format(ret, "%s The clock was set %s by %s.", ret->message,
		             set_by < 0 ? "back" : "forward", human_duration(distance).text);
	else
		error_format(ret, "The clock was set %s by %s, from %s to %s.",
		             set_by < 0 ? "back" : "forward", human_duration(distance).text,
		             from.text, to.text);
}
