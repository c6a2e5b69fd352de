#include "view/time_axis.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/clock.h"
#include "set/sample.h"

void time_axis_clear(struct time_axis *axis)
{
	free(axis->stretches);
	free(axis->epoch);
	*axis = (struct time_axis){ 0 };
}

static int note_epoch(struct time_axis *axis, const char *epoch)
{
	char *copy = strdup(epoch);

	if (!copy)
		return -ENOMEM;
	free(TAKE(axis->epoch, copy));
	axis->n_epochs++;
	return 0;
}

static bool is_within(int64_t difference, int64_t limit)
{
	return difference >= -limit && difference <= limit;
}

int time_axis_add(struct time_axis *axis, const struct counterd_sample *sample)
{
	uint64_t duration = counterd_sample_duration_usec(sample);
	struct stretch next = { .end_time_usec = counterd_sample_time_usec(sample),
		                .clock_step_usec = counterd_sample_clock_step_usec(sample),
		                .cause = BREAK_TIME };

	if (!axis->epoch || strcmp(axis->epoch, counterd_sample_epoch(sample)) != 0)
		next.cause = BREAK_EPOCH;
	else if (counterd_sample_first_seq(sample) != axis->seq + 1)
		next.cause = BREAK_TICKS_LOST;
	axis->seq = counterd_sample_seq(sample);
	if (next.cause == BREAK_EPOCH && note_epoch(axis, counterd_sample_epoch(sample)) < 0)
		return -ENOMEM;

	if (axis->n_stretches > 0) {
		const struct stretch *last = time_axis_last(axis);
		uint64_t stepped = (uint64_t)last->clock_step_usec - (uint64_t)next.clock_step_usec;
		int64_t gap =
		        (int64_t)(next.end_time_usec - duration - last->end_time_usec - stepped);
		bool is_jitter = next.cause == BREAK_TIME && is_within(gap, USEC_PER_SEC);

		next.start = last->end + (is_jitter || gap < 0 ? 0 : (uint64_t)gap);
		next.end = next.start;
		if (is_jitter && is_within((int64_t)stepped, CLOCK_STEP_USEC)) {
			next.start = last->start;
			next.cause = last->cause;
			axis->n_stretches--;
		}
	}
	if (ARRAY_RESERVE(axis->stretches, axis->capacity, axis->n_stretches + 1) < 0)
		return -ENOMEM;
	next.end += duration;
	axis->stretches[axis->n_stretches++] = next;
	return 0;
}

void time_axis_trim(struct time_axis *axis, uint64_t oldest)
{
	size_t n = 0;

	while (n + 1 < axis->n_stretches && axis->stretches[n].end < oldest)
		n++;
	if (n == 0)
		return;
	axis->n_stretches -= n;
	memmove(axis->stretches, axis->stretches + n, axis->n_stretches * sizeof(*axis->stretches));
}

uint64_t stretch_time_at(const struct stretch *stretch, uint64_t place)
{
	return stretch->end_time_usec - MIN(stretch->end - place, stretch->end_time_usec);
}

int64_t stretch_clock_jump(const struct stretch *stretch)
{
	int64_t jump = (int64_t)((uint64_t)stretch[-1].clock_step_usec -
	                         (uint64_t)stretch->clock_step_usec);

	return is_within(jump, CLOCK_STEP_USEC) ? 0 : jump;
}
