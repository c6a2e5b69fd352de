#include "counter/pacer.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"

#define MILLION UINT64_C(1000000)

/* What is left over is for calls, scrapes and reloads. */
static const uint64_t shares[PACE_CLASS_COUNT] = {
	[PACE_CONFIGURED] = MILLION / 2,
	[PACE_OPENED] = MILLION / 4,
};

/* A set returns to its interval only with this much to spare, or it would go to and fro. */
#define SPARE_PERCENT 20
#define QUIET_USEC USEC_PER_MINUTE
/* A tick that took longer than this many times its cost may have been stopped, not just slow. */
#define SLOWDOWN_LIMIT 4

/* Reading the CPU clock is a system call. For ticks shorter than this, the wall clock will do. */
#define CHEAP_USEC 200

/* Ticks with less than the gap between them are one burst. */
#define BURST_USEC (2 * USEC_PER_MSEC)
#define BURST_GAP_USEC USEC_PER_MSEC
/* A waiting tick lets cheaper ones pass for this many times its own cost, and so never starves. */
#define PATIENCE 16

static HOT uint64_t demand_of(const struct pace *pace)
{
	return pace->cost_nsec * (MILLION / NSEC_PER_USEC) / pace->interval_usec;
}

void pace_join(struct pace *pace, struct pacer *pacer)
{
	pace->pacer = pacer;
	pace->period_usec = pace->interval_usec;
	DL_APPEND(pacer->paces, pace);
}

void pace_leave(struct pace *pace)
{
	struct pacer *pacer = TAKE_PTR(pace->pacer);

	if (!pacer)
		return;
	pacer->demands[pace->class] -= demand_of(pace);
	DL_DELETE(pacer->paces, pace);
}

static HOT void note_cost(struct pace *pace, uint64_t cost_usec)
{
	uint64_t *demand = &pace->pacer->demands[pace->class];
	uint64_t sum = 0, slowest = 0;

	pace->costs_usec[pace->n_ticks++ % PACE_WINDOW] = cost_usec;
	for (size_t i = 0; i < PACE_WINDOW; i++) {
		sum += pace->costs_usec[i];
		slowest = MAX(slowest, pace->costs_usec[i]);
	}
	*demand -= demand_of(pace);
	pace->cost_nsec = (sum - slowest) * NSEC_PER_USEC / (PACE_WINDOW - 1);
	*demand += demand_of(pace);
}

/* The most that one set may take: those that need less have it, and the others split the rest. */
static uint64_t fair_share(const struct pacer *pacer, enum pace_class class, uint64_t share)
{
	uint64_t level = 0, before;

	do {
		const struct pace *pace;
		uint64_t left = share, n_above = 0;

		before = level;
		DL_FOREACH (pacer->paces, pace) {
			if (pace->class != class)
				continue;
			if (demand_of(pace) > level)
				n_above++;
			else
				left -= demand_of(pace);
		}
		level = left / MAX(n_above, 1);
	} while (level > before);
	return MAX(before, 1);
}

static HOT uint64_t choose_period(const struct pace *pace)
{
	uint64_t share = shares[pace->class], level;
	uint64_t spared = pace_is_slowed(pace) ? share * (100 - SPARE_PERCENT) / 100 : share;

	if (pace->pacer->demands[pace->class] <= spared)
		return pace->interval_usec;
	level = fair_share(pace->pacer, pace->class, spared);
	return pace->interval_usec * MAX(howmany(demand_of(pace), level), 1);
}

/* On a busy machine all work takes longer than its CPU time, so the rest grows as the tick did. */
static uint64_t choose_rest(const struct pace *pace, uint64_t wall_usec)
{
	uint64_t cost_usec = howmany(pace->cost_nsec, NSEC_PER_USEC);
	uint64_t taken_usec = MIN(MAX(wall_usec, cost_usec), SLOWDOWN_LIMIT * cost_usec);

	return (pace->period_usec - cost_usec) * taken_usec / cost_usec;
}

static HOT void tell(struct pace *pace, uint64_t now_usec)
{
	bool slow = pace_is_slowed(pace);

	if (slow == pace->told_slow || (slow && now_usec < pace->quiet_until_usec))
		return;
	pace->told_slow = slow;
	if (slow)
		pace->quiet_until_usec = now_usec + QUIET_USEC;
	pace->ops->changed(pace->userdata);
}

static HOT void run(struct pace *pace)
{
	struct pacer *pacer = pace->pacer;
	bool costly = pace->wall_usec > CHEAP_USEC;
	uint64_t start = pacer->clock_usec(CLOCK_MONOTONIC);
	uint64_t cpu_usec = costly ? pacer->clock_usec(CLOCK_THREAD_CPUTIME_ID) : 0;
	bool ticked = pace->ops->tick(pace->userdata);
	uint64_t end = pacer->clock_usec(CLOCK_MONOTONIC), wall_usec = end - start;

	if (start - TAKE(pacer->ended_usec, end) >= BURST_GAP_USEC)
		pacer->burst_usec = 0;
	pacer->burst_usec += wall_usec;
	if (!ticked)
		return;
	note_cost(pace, costly ? pacer->clock_usec(CLOCK_THREAD_CPUTIME_ID) - cpu_usec
	                       : MIN(wall_usec, CHEAP_USEC));
	pace->wall_usec = (pace->wall_usec * (PACE_WINDOW - 1) + wall_usec) / PACE_WINDOW;
	pace->period_usec = choose_period(pace);
	if (pace_is_slowed(pace))
		pace->ops->rest(pace->userdata, end + choose_rest(pace, wall_usec));
	tell(pace, end);
}

static HOT void yield_if_due(struct pacer *pacer)
{
	pacer->yielding = pacer->burst_usec >= BURST_USEC;
	if (pacer->yielding)
		pacer->yield(pacer->userdata);
}

HOT void pace_request(struct pace *pace)
{
	struct pacer *pacer = pace->pacer;

	if (!pacer->yielding) {
		run(pace);
		yield_if_due(pacer);
	} else if (!pace_is_waiting(pace)) {
		pace->rank = pacer->clock_usec(CLOCK_MONOTONIC) +
		             PATIENCE * pace->cost_nsec / NSEC_PER_USEC;
	}
}

static struct pace *first_waiting(const struct pacer *pacer)
{
	struct pace *pace, *first = NULL;

	DL_FOREACH (pacer->paces, pace)
		if (pace_is_waiting(pace) && (!first || pace->rank < first->rank))
			first = pace;
	return first;
}

void pacer_resume(struct pacer *pacer)
{
	struct pace *pace;

	pacer->burst_usec = 0;
	while (pacer->burst_usec < BURST_USEC && (pace = first_waiting(pacer))) {
		pace_cancel(pace);
		run(pace);
	}
	yield_if_due(pacer);
}
