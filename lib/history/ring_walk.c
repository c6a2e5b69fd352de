/*
 * A ring finds a time on the clock as it stands now. Times as recorded it can find only since the
 * last step of the clock, so the ticks before that are looked at one by one.
 */
#include "history/ring_walk.h"

#include <sys/param.h>

/* The first tick that ended at or after the time, with asRecorded of those since the last step. */
static uint64_t find(const struct history_request *request, const struct history *ring,
                     uint64_t time_usec)
{
	struct history_extent extent = history_extent(ring);

	if (!request->as_recorded)
		return history_find(ring, time_usec);
	return MAX(history_find(ring, time_add_step(time_usec, extent.step_usec)),
	           extent.steady_seq);
}

void ring_walk_begin(struct history_request *request, const struct layout *layout, uint64_t seq,
                     const struct history *ring)
{
	struct history_present *present = &request->present;

	memcpy(present->epoch, layout->epoch, EPOCH_SIZE);
	present->generation = layout->generation;
	present->oldest_seq = present->first_seq = seq + 1;
	present->seq = seq;
	if (!ring || history_newest_seq(ring) == 0 ||
	    strcmp(history_epoch(ring), layout->epoch) != 0)
		return;
	present->oldest_seq = history_oldest_seq(ring);
	present->seq = request->until_usec >= INT64_MAX
	                       ? history_newest_seq(ring)
	                       : find(request, ring, request->until_usec + 1) - 1;
	if (request->since_usec == 0 ||
	    (request->as_recorded && history_extent(ring).steady_seq > present->oldest_seq))
		present->first_seq = present->oldest_seq;
	else
		present->first_seq = find(request, ring, request->since_usec);
}

int ring_walk_next(const struct history_request *request, struct history_position *position,
                   struct history_reader *reader, const struct history *ring, struct sample *ret)
{
	const struct sample *sample;
	int r;

	position_enter_for(position, request->present.epoch, request);
	position->next_seq = MAX(position->next_seq, position->ring_seq);
	if (position->next_seq > request->present.seq)
		return WALK_END;
	if (!ring || position->next_seq < history_oldest_seq(ring) ||
	    position->next_seq > history_newest_seq(ring))
		return -ERANGE;
	r = history_read(reader, ring, position->next_seq, &sample);
	if (r == -ENOMEM)
		return r;
	if (r == 0 && (!request->as_recorded || (sample->time_usec >= request->since_usec &&
	                                         sample->time_usec <= request->until_usec))) {
		*ret = *sample;
		return WALK_SAMPLE;
	}
	position->next_seq++;
	if (r == 0) {
		position->promised_seq = sample->seq - 1;
		position_break(position);
	}
	if (r == 0 && sample->seq >= history_extent(ring).steady_seq)
		position->next_seq =
		        MAX(position->next_seq, find(request, ring, request->since_usec));
	return WALK_AGAIN;
}
