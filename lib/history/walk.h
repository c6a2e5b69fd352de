/* What a query asks for and how far it has come, which its walks of the store and the ring share.
 */
#pragma once

#include "history/clock_steps.h"

struct history_request {
	const char *set;
	/* The ticks that ended in this range, both ends included. 0 and UINT64_MAX for all. */
	uint64_t since_usec, until_usec;
	uint64_t step_usec;
	bool summaries;
	bool as_recorded;
	bool changed_only;
	/* { 0 } for a saved file. */
	struct history_present present;
};

/* Start from { 0 }. */
struct history_position {
	/* The ticks of this epoch before next_seq are done with, and so are all earlier epochs. */
	char epoch[EPOCH_SIZE];
	uint64_t next_seq;
	/* The last tick given, if all that came after it are in the range; or 0. */
	uint64_t given_seq;
	/* From this tick of the present epoch on, the ring can take over. 0 if it cannot. */
	uint64_t ring_seq;
	/* The last tick that the finished runs should have given. Any shortfall is `skipped`. */
	uint64_t promised_seq;
	/* While given_seq is 0: the next tick that should be given, or 0 if that is not known. */
	uint64_t due_seq;
	/* The shortfalls since the last sample, in earlier epochs or passes of the range. */
	uint64_t n_missing;
};

enum walk_result {
	WALK_END,
	/* It has done some work, and has no sample yet. */
	WALK_AGAIN,
	WALK_SAMPLE,
};

struct time_range {
	uint64_t since_usec, until_usec;
};

/* The request's range, on a clock that has since been stepped by so much. */
static inline struct time_range request_range(const struct history_request *request, int64_t step)
{
	int64_t back = request->as_recorded ? 0 : (int64_t) - (uint64_t)step;

	return (struct time_range){
		request->since_usec == 0 ? 0 : time_add_step(request->since_usec, back),
		request->until_usec >= INT64_MAX ? UINT64_MAX
		                                 : time_add_step(request->until_usec, back),
	};
}

static inline bool range_overlaps(struct time_range range, struct sample_range run)
{
	return run.n_samples > 0 && range.since_usec <= range.until_usec &&
	       run.until_usec >= range.since_usec && run.since_usec <= range.until_usec;
}

/* Which step a tick that ends at this time is in. A step of 0 has no end. */
static inline uint64_t step_number(uint64_t time_usec, uint64_t step_usec)
{
	return step_usec > 0 && time_usec > 0 ? (time_usec - 1) / step_usec : 0;
}

static inline bool position_is_present(const struct history_position *position,
                                       const struct history_present *present)
{
	return present->epoch[0] && strcmp(position->epoch, present->epoch) == 0;
}

/* How many ticks up to `seq` should have been given, and were not. */
static inline uint64_t position_shortfall(const struct history_position *position, uint64_t seq)
{
	uint64_t due = position->given_seq > 0 ? position->given_seq + 1 : position->due_seq;

	return due > 0 && seq >= due ? seq - due + 1 : 0;
}

/* The ticks that come next do not go on from the last one given, or are not in the range. */
static inline void position_break(struct history_position *position)
{
	position->n_missing += position_shortfall(position, position->promised_seq);
	position->given_seq = position->promised_seq = position->due_seq = 0;
}

/* Moves on to an epoch, unless it is there. */
static inline void position_enter(struct history_position *position, const char *epoch)
{
	if (strcmp(position->epoch, epoch) == 0)
		return;
	snprintf(position->epoch, sizeof(position->epoch), "%s", epoch);
	position_break(position);
	position->next_seq = 0;
}

/* Likewise, for a request. Corrected times only rise, so its range goes on at the first tick. */
static inline void position_enter_for(struct history_position *position, const char *epoch,
                                      const struct history_request *request)
{
	bool is_new = strcmp(position->epoch, epoch) != 0;

	position_enter(position, epoch);
	if (is_new && !request->as_recorded)
		position->due_seq = 1;
}
