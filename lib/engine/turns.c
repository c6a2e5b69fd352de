#include "engine/turns.h"

#include <sys/param.h>

#include "base/clock.h"
#include "counter/timer.h"
#include "engine/rotation.h"

struct turns {
	struct engine *engine;
	struct timer *timer;
	struct rotation *rotation;
	uint64_t deadline_usec;
	/* For each group of the rotation. */
	size_t count;
	size_t *units;
	bool *active;
};

void turns_advance(struct turns *turns)
{
	struct engine *engine = turns->engine;
	uint64_t length, now = clock_usec(CLOCK_MONOTONIC);

	if (!turns->rotation || !engine->enabled) {
		timer_set(turns->timer, 0, 0);
		return;
	}
	length = rotation_next(turns->rotation, turns->active);
	for (size_t i = 0; i < turns->count; i++)
		engine->plan.units[turns->units[i]].active = turns->active[i];
	/* A group that fails to start just has less coverage, and says so. */
	engine_apply(engine);
	/* Lateness comes out of this turn, unless it would take most of it. */
	if (turns->deadline_usec > now || turns->deadline_usec + length / 2 < now)
		turns->deadline_usec = now;
	turns->deadline_usec += length;
	timer_set(turns->timer, turns->deadline_usec, 0);
}

static void on_timer(void *userdata, UNUSED uint64_t expiries)
{
	turns_advance(userdata);
}

int turns_new(struct engine *engine, struct turns **ret)
{
	struct turns *turns = calloc(1, sizeof(*turns));
	int r = -ENOMEM;

	if (!turns)
		return r;
	turns->engine = engine;
	turns->units = calloc(engine->plan.n_units, sizeof(*turns->units));
	turns->active = calloc(engine->plan.n_units, sizeof(*turns->active));
	if (turns->units && turns->active)
		r = timer_new(engine->host->poller, on_timer, turns, &turns->timer);
	if (r < 0) {
		turns_free(turns);
		return r;
	}
	for (size_t i = 0; i < engine->plan.n_units; i++)
		engine->plan.units[i].active = false;
	*ret = turns;
	return 0;
}

void turns_free(struct turns *turns)
{
	if (!turns)
		return;
	timer_free(turns->timer);
	rotation_free(turns->rotation);
	free(turns->units);
	free(turns->active);
	free(turns);
}

int turns_start(struct turns *turns)
{
	const struct set_config *config = turns->engine->config;
	struct plan *plan = &turns->engine->plan;
	AUTO_FREE unsigned *sizes = calloc(plan->n_units, sizeof(*sizes));
	unsigned sum = 0;
	int r;

	if (!sizes)
		return -ENOMEM;
	for (size_t i = 0; i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];

		/* A uprobe's file may yet appear. */
		if (column->event->n_parts > 0 && !column->event->unavailable &&
		    (!column->blocked || column->event->kind == EVENT_UPROBE))
			sizes[column->unit]++;
	}
	for (size_t unit = 0; unit < plan->n_units; unit++) {
		if (sizes[unit] == 0)
			continue;
		sum += sizes[unit];
		sizes[turns->count] = MIN(sizes[unit], config->slots);
		turns->units[turns->count++] = unit;
	}

	/* Without those that the machine lacks, the rest may fit, and be exact. */
	if (sum <= config->slots) {
		for (size_t unit = 0; unit < plan->n_units; unit++)
			plan->units[unit].active = true;
		return engine_apply(turns->engine);
	}
	r = rotation_new(sizes, turns->count, config->slots, config->rotate_usec, arc4random(),
	                 &turns->rotation);
	if (r == 0)
		turns_advance(turns);
	return r;
}

HOT bool turns_are_taken(const struct turns *turns)
{
	return turns && turns->rotation;
}
