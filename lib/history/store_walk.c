/*
 * The tiers of a run hold the same ticks, numbered alike, and any of them may lack some. At each
 * position the walk looks at the hour that has that tick, then at the minute, then at the tick. It
 * takes a summary if one is asked for and it fits. It also takes it if the finer tiers lack some of
 * its ticks, and so it must look ahead: once a part has been given, the whole no longer can be.
 */
#include "history/store_walk.h"

#include <sys/param.h>

#include "history/promises.h"
#include "history/tier_reader.h"

/* Reading starts this much early, to see the sample before the range even in another block. */
#define LEAD_USEC (2 * USEC_PER_SEC)

struct store_walk {
	const struct history_request *request;
	struct history_position *position;
	struct tier_reader *reader;

	/* The run that it is in; or else the least that may come next. */
	uint64_t run;
	bool in_run;
	/* The first tick in the range has been found. */
	bool placed;
	int64_t step_usec;
	struct time_range range;
	/* For each tier of summaries: the finer ones have all ticks from the position up to this.
	 */
	uint64_t finer_until[TIER_COUNT];
	/* No tick from this one on has been given. */
	uint64_t fresh_seq;
	/* Of the runs that the walk has not come to. */
	struct promises promises;
	/* The run's last tick in the range, and whether it had later ones. */
	uint64_t promised_seq;
	bool passes_range;
};

int store_walk_new(const struct history_request *request, struct history_position *position,
                   struct store_walk **ret)
{
	AUTO(store_walk) walk = calloc(1, sizeof(*walk));

	if (!walk || tier_reader_new(request->set, &walk->reader) < 0)
		return -ENOMEM;
	walk->request = request;
	walk->position = position;
	*ret = TAKE_PTR(walk);
	return 0;
}

void store_walk_free(struct store_walk *walk)
{
	if (!walk)
		return;
	tier_reader_free(walk->reader);
	promises_clear(&walk->promises);
	free(walk);
}

bool store_walk_is_needed(const struct history_request *request, const struct stored_set *set)
{
	AUTO_FREE int64_t *steps = history_clock_steps(set, &request->present);

	for (size_t i = 0; steps && i < set->n_runs; i++) {
		const struct history_run *run = &set->runs[i];
		struct sample_range all = history_run_range(run);
		struct time_range range = request_range(request, steps[i]);

		if (!range_overlaps(range, all))
			continue;
		if (strcmp(run->layout->epoch, request->present.epoch) != 0)
			return true;
		if (all.first_seq >= request->present.first_seq)
			continue;
		if (all.last_seq < request->present.first_seq ||
		    time_add_step(range.since_usec, steps[i]) <= request->present.since_usec)
			return true;
	}
	return !steps;
}

/* The last tick that the request may have. */
static uint64_t last_seq(const struct store_walk *walk)
{
	const struct history_present *present = &walk->request->present;

	return position_is_present(walk->position, present) ? present->seq : UINT64_MAX - 1;
}

/* The first tick that the ring can give. */
static uint64_t ring_seq(const struct store_walk *walk)
{
	const struct history_position *position = walk->position;

	return position->ring_seq > 0 && position_is_present(position, &walk->request->present)
	               ? position->ring_seq
	               : UINT64_MAX;
}

/* The ring knows where the range begins, even if this run has no ticks there. */
static void place_by_ring(struct store_walk *walk, struct sample_range run)
{
	const struct history_present *present = &walk->request->present;
	struct history_position *position = walk->position;

	if (!position_is_present(position, present) || present->oldest_seq == present->first_seq ||
	    run.last_seq < present->oldest_seq || position->next_seq > present->first_seq)
		return;
	if (position->next_seq < present->first_seq)
		position_break(position);
	position->next_seq = present->first_seq;
	walk->placed = true;
}

/* Counts on the run for its ticks in the range. The position must be in its epoch. */
static void begin_promise(struct store_walk *walk, const struct promise *promise)
{
	struct history_position *position = walk->position;

	walk->promised_seq = MIN(promise->last_seq, MIN(last_seq(walk), ring_seq(walk) - 1));
	walk->passes_range = promise->ends_late;
	if (!walk->request->as_recorded)
		return;
	if (promise->begins_early && position->next_seq <= promise->run_first_seq)
		position_break(position);
	if (position->given_seq == 0 && position->due_seq == 0)
		position->due_seq = MAX(promise->first_seq, position->next_seq);
}

/* With asRecorded, a later run may be in the range again. */
static void end_promise(struct store_walk *walk)
{
	walk->position->promised_seq = MAX(walk->position->promised_seq, walk->promised_seq);
	if (walk->passes_range && walk->request->as_recorded)
		position_break(walk->position);
}

/* Whether the position is past the ticks of that epoch up to `seq`. */
static bool is_done_with(const struct store_walk *walk, const char *epoch, uint64_t seq)
{
	const struct history_position *position = walk->position;

	return strcmp(epoch, position->epoch) == 0
	               ? seq < position->next_seq
	               : position_is_present(position, &walk->request->present);
}

/* The store no longer has what the runs before this one promised. */
static void pass_dropped_runs(struct store_walk *walk, uint64_t run)
{
	const struct promise *promise;

	while ((promise = promises_take_before(&walk->promises, run))) {
		if (is_done_with(walk, promise->epoch, promise->last_seq))
			continue;
		position_enter_for(walk->position, promise->epoch, walk->request);
		begin_promise(walk, promise);
		end_promise(walk);
	}
}

static void begin_run(struct store_walk *walk, const struct history_run *run, int64_t step_usec)
{
	struct history_position *position = walk->position;
	struct sample_range all = history_run_range(run);
	struct promise now = promise_of(run, walk->range);

	begin_promise(walk, promises_take_before(&walk->promises, run->id + 1) ?: &now);
	walk->run = run->id;
	walk->in_run = true;
	walk->placed = !now.begins_early;
	/* The ticks themselves will tell where the range begins. */
	if (!walk->placed && position->given_seq == 0 && walk->request->as_recorded)
		position_break(position);
	place_by_ring(walk, all);
	walk->step_usec = step_usec;
	walk->fresh_seq = position->next_seq;
	memset(walk->finer_until, 0, sizeof(walk->finer_until));
	tier_reader_start(walk->reader, run->id,
	                  walk->range.since_usec - MIN(walk->range.since_usec, LEAD_USEC));
}

/* The next one that has something for the request. */
static int enter_run(struct store_walk *walk, struct history_store *store, struct error *error)
{
	const struct history_request *request = walk->request;
	struct history_position *position = walk->position;
	const struct stored_set *set = history_store_find_set(store, request->set);
	AUTO_FREE int64_t *steps = set ? history_clock_steps(set, &request->present) : NULL;

	if (set && (!steps ||
	            (walk->run == 0 && promises_collect(&walk->promises, request, set, steps) < 0)))
		return error_no_memory(error);
	for (size_t i = 0; set && i < set->n_runs; i++) {
		const struct history_run *run = &set->runs[i];
		struct sample_range all = history_run_range(run);

		if (run->id < walk->run)
			continue;
		pass_dropped_runs(walk, run->id);
		if (is_done_with(walk, run->layout->epoch, all.last_seq))
			continue;
		walk->range = request_range(request, steps[i]);
		if (!range_overlaps(walk->range, all)) {
			pass_dropped_runs(walk, run->id + 1);
			if (request->as_recorded && all.n_samples > 0 &&
			    strcmp(run->layout->epoch, position->epoch) == 0)
				position_break(position);
			continue;
		}
		position_enter_for(position, run->layout->epoch, request);
		/* The ring may have ticks that the run before this one lacks. */
		if (all.first_seq > MAX(position->next_seq, ring_seq(walk))) {
			const struct promise *promise =
			        promises_take_before(&walk->promises, run->id + 1);

			if (promise && promise->first_seq < ring_seq(walk))
				begin_promise(walk, promise);
			return WALK_END;
		}
		begin_run(walk, run, steps[i]);
		return WALK_AGAIN;
	}
	pass_dropped_runs(walk, UINT64_MAX);
	return WALK_END;
}

static int leave_run(struct store_walk *walk)
{
	end_promise(walk);
	walk->in_run = false;
	walk->run++;
	return WALK_AGAIN;
}

/* What is left of the run is past the range. */
static int leave_range(struct store_walk *walk)
{
	walk->promised_seq = MIN(walk->promised_seq, MAX(walk->position->next_seq, 1) - 1);
	walk->passes_range = true;
	return leave_run(walk);
}

/* The tier's next sample, of those that end in the range or after it. */
static int peek(struct store_walk *walk, struct history_store *store, enum tier tier,
                const struct sample **ret, struct error *error)
{
	struct history_position *position = walk->position;

	for (;;) {
		int r = tier_reader_peek(walk->reader, store, tier, position->next_seq, ret, error);

		if (r < 0 || !*ret || (*ret)->time_usec >= walk->range.since_usec)
			return r;
		position->next_seq = (*ret)->seq + 1;
		position_break(position);
	}
}

/* Moves to where the range begins, as the finest tier that reaches back so far has it. */
static int place(struct store_walk *walk, struct history_store *store, struct error *error)
{
	struct history_position *position = walk->position;
	uint64_t first_seq = UINT64_MAX;

	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		const struct sample *sample;
		int r = peek(walk, store, tier, &sample, error);

		if (r < 0)
			return r;
		if (!sample)
			continue;
		if (sample->first_seq <= position->next_seq)
			break;
		if (sample->first_seq <= first_seq &&
		    sample_since_usec(sample) <= walk->range.since_usec) {
			position->next_seq =
			        MAX(position->next_seq, MIN(sample->first_seq, ring_seq(walk)));
			position_break(position);
			break;
		}
		first_seq = MIN(first_seq, sample->first_seq);
	}
	walk->placed = true;
	return WALK_AGAIN;
}

/* None of a summary's ticks ended before this. */
static uint64_t earliest_end(enum tier tier, const struct sample *summary)
{
	return step_number(summary->time_usec, tier_usec(tier)) * tier_usec(tier) + 1;
}

static bool fits(const struct store_walk *walk, enum tier tier, const struct sample *summary)
{
	uint64_t step = walk->request->step_usec, earliest = earliest_end(tier, summary);

	return walk->request->summaries && summary->first_seq == walk->position->next_seq &&
	       summary->seq <= last_seq(walk) && earliest >= walk->range.since_usec &&
	       summary->time_usec <= walk->range.until_usec &&
	       step_number(earliest, step) == step_number(summary->time_usec, step);
}

enum coverage {
	LACKING,
	UNKNOWN,
	COVERED
};

/* Whether the finer tiers have all that is wanted of the ticks up to `seq`. It reads one block on.
 */
static int look_ahead(struct store_walk *walk, struct history_store *store, enum tier tier,
                      uint64_t seq, struct error *error)
{
	uint64_t *until = &walk->finer_until[tier];

	seq = MIN(seq, MIN(last_seq(walk), ring_seq(walk) - 1));
	*until = MAX(*until, walk->position->next_seq);
	for (enum tier finer = tier; *until <= seq && finer-- > 0;) {
		struct sample_range range;
		int r = tier_reader_probe(walk->reader, store, finer, *until, &range, error);

		if (r < 0)
			return r;
		if (range.n_samples == 0)
			continue;
		*until = range.until_usec >= walk->range.until_usec ? UINT64_MAX
		                                                    : range.last_seq + 1;
		return *until > seq ? COVERED : UNKNOWN;
	}
	return *until > seq ? COVERED : LACKING;
}

static int give(const struct store_walk *walk, const struct sample *sample, struct sample *ret)
{
	*ret = *sample;
	ret->clock_step_usec = walk->step_usec;
	return WALK_SAMPLE;
}

static int pick(struct store_walk *walk, struct history_store *store, struct sample *ret,
                struct error *error)
{
	struct history_position *position = walk->position;
	uint64_t seq = position->next_seq, after_hole = UINT64_MAX;
	int r = LACKING;

	/* A lookup of one tick need not read any summary. */
	if (walk->range.until_usec - walk->range.since_usec < USEC_PER_MINUTE - 1)
		r = look_ahead(walk, store, TIER_MINUTES, UINT64_MAX, error);
	if (r < 0 || r == UNKNOWN)
		return r < 0 ? r : WALK_AGAIN;
	for (enum tier tier = r == COVERED ? TIER_TICKS + 1 : TIER_COUNT; tier-- > 0;) {
		const struct sample *sample;

		r = peek(walk, store, tier, &sample, error);
		if (r < 0 || position->next_seq != seq)
			return r < 0 ? r : WALK_AGAIN;
		if (!sample)
			continue;
		after_hole = MIN(after_hole,
		                 sample->first_seq > seq ? sample->first_seq : sample->seq + 1);
		if (sample->first_seq > seq)
			continue;
		if (tier == TIER_TICKS)
			return sample->time_usec > walk->range.until_usec ? leave_range(walk)
			                                                  : give(walk, sample, ret);
		if (earliest_end(tier, sample) > walk->range.until_usec)
			return leave_range(walk);
		if (fits(walk, tier, sample))
			return give(walk, sample, ret);
		if (sample->first_seq < walk->fresh_seq || seq >= ring_seq(walk))
			continue;
		r = look_ahead(walk, store, tier, sample->seq, error);
		if (r < 0 || r == UNKNOWN)
			return r < 0 ? r : WALK_AGAIN;
		if (r == LACKING)
			return sample_since_usec(sample) >= walk->range.until_usec
			               ? leave_range(walk)
			               : give(walk, sample, ret);
	}
	if (after_hole == UINT64_MAX)
		return leave_run(walk);
	if (after_hole > ring_seq(walk))
		return WALK_END;
	position->next_seq = after_hole;
	return WALK_AGAIN;
}

int store_walk_next(struct store_walk *walk, struct history_store *store, struct sample *ret,
                    struct error *error)
{
	int r;

	walk->fresh_seq = MAX(walk->fresh_seq, walk->position->given_seq + 1);
	if (walk->position->next_seq > last_seq(walk))
		r = WALK_END;
	else if (!walk->in_run)
		r = enter_run(walk, store, error);
	else
		r = walk->placed ? pick(walk, store, ret, error) : place(walk, store, error);
	/* If the ring sends the query back here, the last runs have grown. */
	if (r == WALK_END) {
		if (walk->in_run)
			walk->position->promised_seq =
			        MAX(walk->position->promised_seq, walk->promised_seq);
		promises_clear(&walk->promises);
		walk->in_run = false;
		walk->run = 0;
		tier_reader_stop(walk->reader);
	}
	return r;
}
