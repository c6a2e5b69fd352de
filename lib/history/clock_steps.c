#include "history/clock_steps.h"

#include <sys/param.h>

#include "set/wall_clock.h"

struct history_present history_present_now(uint64_t boot, const struct history *ring)
{
	struct instant now = instant_now(boot);

	if (!ring || history_newest_seq(ring) == 0)
		return (struct history_present){ .clock = now.clock, .since_usec = now.realtime };
	return (struct history_present){ .clock = history_clock_now(ring),
		                         .since_usec = history_extent(ring).since_usec };
}

uint64_t time_add_step(uint64_t time_usec, int64_t step_usec)
{
	uint64_t time = MIN(time_usec, INT64_MAX);

	if (step_usec < 0)
		return time - MIN(time, -(uint64_t)step_usec);
	return MIN(time + (uint64_t)step_usec, INT64_MAX);
}

struct sample_range history_run_range(const struct history_run *run)
{
	struct sample_range all = { 0 };

	for (const struct sample_range *tier = run->tiers; tier < run->tiers + TIER_COUNT; tier++) {
		if (tier->n_samples == 0)
			continue;
		if (all.n_samples == 0 || tier->first_seq < all.first_seq) {
			all.first_seq = tier->first_seq;
			all.since_usec = tier->since_usec;
		}
		if (tier->last_seq > all.last_seq) {
			all.last_seq = tier->last_seq;
			all.until_usec = tier->until_usec;
		}
		all.n_samples = MAX(all.n_samples, tier->n_samples);
	}
	return all;
}

int64_t *history_clock_steps(const struct stored_set *set, const struct history_present *present)
{
	int64_t *steps = calloc(set->n_runs + 1, sizeof(*steps));
	/* Going back in time: a boot's last clock, its shift, and when all that follows began. */
	struct wall_clock last = present->clock;
	int64_t shift = 0;
	uint64_t next_usec = present->since_usec ?: INT64_MAX;
	bool known = present->since_usec > 0;

	for (size_t i = set->n_runs; steps && i-- > 0;) {
		const struct history_run *run = &set->runs[i];
		struct sample_range range = history_run_range(run);

		if (range.n_samples == 0)
			continue;
		if (!TAKE(known, true) || run->clock.boot != last.boot) {
			last = run->clock;
			shift = MIN((int64_t)next_usec - (int64_t)MIN(range.until_usec, INT64_MAX),
			            0);
		}
		steps[i] = (int64_t)((uint64_t)clock_step(run->clock, last) + (uint64_t)shift);
		next_usec = MIN(next_usec, time_add_step(range.since_usec, steps[i]));
	}
	return steps;
}
