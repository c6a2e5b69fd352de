#include "history/promises.h"

#include <errno.h>
#include <sys/param.h>

static uint64_t estimate_seq(const struct history_run *run, uint64_t time_usec)
{
	struct sample_range all = history_run_range(run);
	uint64_t span_usec = time_usec - MIN(time_usec, all.since_usec);

	return MIN(all.last_seq, all.first_seq + span_usec / MAX(run->layout->interval_usec, 1));
}

struct promise promise_of(const struct history_run *run, struct time_range range)
{
	struct sample_range all = history_run_range(run);
	struct promise promise = {
		.run = run->id,
		.run_first_seq = all.first_seq,
		.first_seq = estimate_seq(run, range.since_usec),
		.begins_early = all.since_usec < range.since_usec,
		.ends_late = range.until_usec < all.until_usec,
	};

	promise.last_seq = promise.ends_late ? estimate_seq(run, range.until_usec) : all.last_seq;
	/* A range that ends with one run may just touch the next. */
	if (promise.ends_late && range.until_usec - all.since_usec < run->layout->interval_usec / 2)
		promise.last_seq = 0;
	memcpy(promise.epoch, run->layout->epoch, EPOCH_SIZE);
	return promise;
}

void promises_clear(struct promises *promises)
{
	free(promises->list);
	*promises = (struct promises){ 0 };
}

int promises_collect(struct promises *promises, const struct history_request *request,
                     const struct stored_set *set, const int64_t *steps)
{
	promises_clear(promises);
	promises->list = calloc(set->n_runs, sizeof(*promises->list));
	if (!promises->list)
		return -ENOMEM;
	for (size_t i = 0; i < set->n_runs; i++) {
		struct time_range range = request_range(request, steps[i]);

		if (range_overlaps(range, history_run_range(&set->runs[i])))
			promises->list[promises->count++] = promise_of(&set->runs[i], range);
	}
	return 0;
}

const struct promise *promises_take_before(struct promises *promises, uint64_t run)
{
	if (promises->n_taken == promises->count || promises->list[promises->n_taken].run >= run)
		return NULL;
	return &promises->list[promises->n_taken++];
}
