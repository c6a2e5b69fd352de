#include "engine/counters/rotation_timer.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "counter/timer.h"
#include "engine/plan/rotation.h"

struct rotation_timer {
	struct plan *plan;
	rotation_timer_fn apply;
	void *userdata;
	struct timer *clock;
	struct rotation *rotation;
	uint64_t deadline_usec;
	/* For each group of the rotation. */
	size_t count;
	size_t *sched_groups;
	bool *active;
};

void rotation_timer_advance(struct rotation_timer *timer)
{
	uint64_t length, now = clock_usec(CLOCK_MONOTONIC);

	if (!timer->rotation || !timer->plan->enabled) {
		timer_set(timer->clock, 0, 0);
		return;
	}
	length = rotation_next(timer->rotation, timer->active);
	for (size_t i = 0; i < timer->count; i++)
		timer->plan->sched_groups[timer->sched_groups[i]].active = timer->active[i];
	/* A group that fails to start just has less coverage, and says so. */
	timer->apply(timer->userdata);
	/* Lateness comes out of this turn, unless it would take most of it. */
	if (timer->deadline_usec > now || timer->deadline_usec + length / 2 < now)
		timer->deadline_usec = now;
	timer->deadline_usec += length;
	timer_set(timer->clock, timer->deadline_usec, 0);
}

static void on_timer(void *userdata, UNUSED uint64_t expiries)
{
	rotation_timer_advance(userdata);
}

int rotation_timer_new(struct poller *poller, struct plan *plan, rotation_timer_fn apply,
                       void *userdata, struct rotation_timer **ret)
{
	struct rotation_timer *timer = calloc(1, sizeof(*timer));
	int r = -ENOMEM;

	if (!timer)
		return r;
	timer->plan = plan;
	timer->apply = apply;
	timer->userdata = userdata;
	timer->sched_groups = calloc(plan->n_sched_groups, sizeof(*timer->sched_groups));
	timer->active = calloc(plan->n_sched_groups, sizeof(*timer->active));
	if (timer->sched_groups && timer->active)
		r = timer_new(poller, on_timer, timer, &timer->clock);
	if (r < 0) {
		rotation_timer_free(timer);
		return r;
	}
	for (size_t i = 0; i < plan->n_sched_groups; i++)
		plan->sched_groups[i].active = false;
	*ret = timer;
	return 0;
}

void rotation_timer_free(struct rotation_timer *timer)
{
	if (!timer)
		return;
	timer_free(timer->clock);
	rotation_free(timer->rotation);
	free(timer->sched_groups);
	free(timer->active);
	free(timer);
}

int rotation_timer_start(struct rotation_timer *timer)
{
	const struct set_config *config = timer->plan->config;
	struct plan *plan = timer->plan;
	AUTO_FREE unsigned *sizes = calloc(plan->n_sched_groups, sizeof(*sizes));
	unsigned sum = 0;
	int r;

	if (!sizes)
		return -ENOMEM;
	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];

		/* A uprobe's file may yet appear. */
		if (column_is_countable(column) &&
		    (!column->blocked || column->event->kind == EVENT_UPROBE))
			sizes[column->sched_group]++;
	}
	for (size_t sched_group = 0; sched_group < plan->n_sched_groups; sched_group++) {
		if (sizes[sched_group] == 0)
			continue;
		sum += sizes[sched_group];
		sizes[timer->count] = MIN(sizes[sched_group], config->slots);
		timer->sched_groups[timer->count++] = sched_group;
	}

	/* Without those that the machine lacks, the rest may fit, and be exact. */
	if (sum <= config->slots) {
		for (size_t sched_group = 0; sched_group < plan->n_sched_groups; sched_group++)
			plan->sched_groups[sched_group].active = true;
		return timer->apply(timer->userdata);
	}
	r = rotation_new(sizes, timer->count, config->slots, config->rotate_usec, random_u64(),
	                 &timer->rotation);
	if (r == 0)
		rotation_timer_advance(timer);
	return r;
}

HOT bool rotation_timer_is_running(const struct rotation_timer *timer)
{
	return timer && timer->rotation;
}
