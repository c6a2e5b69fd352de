#include "engine/probe.h"

#include "base/clock.h"

/*
 * The kernel gives each group a turn every few milliseconds, so one that fits runs well within
 * this.
 */
#define RUN_WAIT_USEC (200 * USEC_PER_MSEC)

enum fit {
	FIT_OK,
	FIT_TOO_LARGE,
	FIT_NEVER_RAN,
};

struct probe {
	struct job job;
	struct engine *engine;
	void (*done)(struct engine *engine);
	bool started;
	_Atomic bool cancelled;

	/* The worker's own copies. */
	struct poller *poller;
	struct set_config *config;
	struct plan plan;
	bool may_run;

	/* A group for each part. The opener's thread stands in for tasks, and a CPU for cgroups. */
	struct evlist *trials;
	int error;
	/* By unit. */
	enum fit fits[];
};

static bool has_run(struct evgroup *group)
{
	uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + RUN_WAIT_USEC;

	/* It spins, since a task's events are scheduled only while the task is. */
	while (clock_usec(CLOCK_MONOTONIC) < deadline) {
		evgroup_read(group);
		if (evsel_sum(group->members).running > 0)
			return true;
	}
	return false;
}

/*
 * Opening proves little: under a disabled leader the kernel takes one member too many, and it does
 * not reckon with the NMI watchdog's counter. Only running does.
 */
static enum fit try_group(const struct probe *probe, size_t index)
{
	AUTO(evlist) evlist = evlist_new();
	struct evgroup *together = NULL;
	unsigned n_counters = 0;
	int r;

	EVLIST_FOR_EACH_EVSEL (probe->trials, alone, trial) {
		struct evsel *member;

		if (!evlist || probe->plan.parts[trial->tag].group != index)
			continue;
		together = together ?: evlist_add_group(evlist, alone->cpus->cpus, 1);
		member = together ? plan_add_member(&probe->plan, (size_t)trial->tag, together)
		                  : NULL;
		if (!member)
			return FIT_OK;
		member->optional = false;
		n_counters += alone->hardware;
	}
	if (n_counters < 2)
		return FIT_OK;
	r = evgroup_open(together, &probe->trials->threads, -1);
	if (r < 0)
		return r == -EINVAL || r == -ENOSPC ? FIT_TOO_LARGE : FIT_OK;
	if (!probe->may_run || evgroup_set_enabled(together, true) < 0)
		return FIT_OK;
	return has_run(together) ? FIT_OK : FIT_NEVER_RAN;
}

static void probe_run(struct job *job)
{
	struct probe *probe = (struct probe *)job;
	const struct plan *plan = &probe->plan;
	size_t n_tried = 0;

	probe->error = probe->cancelled ? -ECANCELED : evlist_open(probe->trials, -1);
	for (size_t i = 0; probe->error == 0 && !probe->cancelled && i < plan->n_parts; i++) {
		size_t unit = plan->columns[plan->parts[i].column].unit;

		/* Groups are numbered as their first parts come. */
		if (plan->parts[i].group < n_tried)
			continue;
		if (plan->units[unit].n_counters > 1 && probe->fits[unit] == FIT_OK)
			probe->fits[unit] = try_group(probe, n_tried);
		n_tried++;
	}
}

static void note_misfit(struct plan *plan, size_t unit, enum fit fit)
{
	AUTO_CLEAR(buffer) names = { 0 };
	const char *group;

	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].unit == unit)
			buffer_printf(&names, "%s%s", names.size ? "," : "",
			              plan->columns[i].event->name);
	group = buffer_string(&names) ?: "";
	plan->units[unit].split = plan->units[unit].kind == UNIT_LOOSE;

	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];

		if (column->unit != unit || column->blocked ||
		    (column->opened && fit != FIT_NEVER_RAN))
			continue;
		if (plan->units[unit].split) {
			column_set_note(
			        column, REASON_NONE,
			        "the group {%s} did not fit the free counters, and was split",
			        group);
			continue;
		}
		column->blocked = fit == FIT_TOO_LARGE;
		column->stuck = !column->blocked;
		column_set_note(
		        column, column->blocked ? REASON_UNSUPPORTED : REASON_NONE,
		        "the group {%s} %s; make it smaller, or add :W to let it be split", group,
		        column->blocked ? "can never run: the PMU cannot hold it whole"
		                        : "has never run: it needs more counters than are free");
	}
}

static void take_verdicts(struct probe *probe)
{
	struct engine *engine = probe->engine;
	const struct evgroup *group;

	DL_FOREACH (probe->trials->groups, group) {
		struct column *column;

		if (!group->refused || group->refused->error == -EBUSY)
			continue;
		column = plan_column_of(&engine->plan, group->refused);
		engine_note_refusal(engine, group->refused);
		if (!column->opened && !TAKE(column->blocked, true))
			engine->plan.units[column->unit].n_counters -=
			        event_spec_needs_counter(column->event);
	}
	for (size_t unit = 0; unit < engine->plan.n_units; unit++)
		if (probe->fits[unit] != FIT_OK)
			note_misfit(&engine->plan, unit, probe->fits[unit]);
	engine->anchors = TAKE_PTR(probe->trials);
}

static void probe_free(struct probe *probe)
{
	evlist_free(probe->trials);
	plan_clear(&probe->plan);
	set_config_unref(probe->config);
	free(probe);
}

static void probe_finish(struct job *job)
{
	struct probe *probe = (struct probe *)job;

	probe->trials->poller = probe->poller;
	if (!probe->cancelled) {
		/* With no verdicts, the targets find out for themselves. */
		if (probe->error == 0)
			take_verdicts(probe);
		probe->done(probe->engine);
	}
	probe_free(probe);
}

static int trial_cpu(const struct engine *engine, const struct event_part *part, int *ret)
{
	const struct cpu_map *online = cpu_watch_online(engine->host->cpus);

	for (size_t i = 0; i < online->count; i++) {
		int cpu = online->cpus[i];

		if (engine_wants_cpu(engine, cpu) &&
		    (!part->cpus || cpu_map_has(part->cpus, cpu))) {
			*ret = cpu;
			return 0;
		}
	}
	return -ENODEV;
}

static int add_trials(struct probe *probe)
{
	bool tasks = scope_is_tasks(probe->config->scope);

	probe->trials = evlist_new();
	if (!probe->trials || thread_map_add(&probe->trials->threads, tasks ? 0 : THREAD_ANY) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < probe->plan.n_parts; i++) {
		const struct plan_part *part = &probe->plan.parts[i];
		enum event_kind kind = probe->plan.columns[part->column].event->kind;
		struct evgroup *group;
		int cpu = CPU_ANY;

		/*
		 * Even disabled, a breakpoint takes one of four places, and a uprobe is slow to
		 * close.
		 */
		if (kind == EVENT_BREAKPOINT || kind == EVENT_UPROBE ||
		    (!tasks && trial_cpu(probe->engine, part->part, &cpu) < 0))
			continue;
		group = evlist_add_group(probe->trials, &cpu, 1);
		if (!group || !plan_add_member(&probe->plan, i, group))
			return -ENOMEM;
	}
	return 0;
}

int probe_new(struct engine *engine, void (*done)(struct engine *engine), struct probe **ret)
{
	struct probe *probe = calloc(1, sizeof(*probe) + engine->plan.n_units * sizeof(enum fit));

	if (!probe)
		return -ENOMEM;
	probe->job = (struct job){ .run = probe_run, .finish = probe_finish };
	probe->engine = engine;
	probe->done = done;
	probe->poller = engine->host->poller;
	probe->config = set_config_ref(engine->config);
	if (plan_init(&probe->plan, probe->config) < 0 || add_trials(probe) < 0) {
		probe_free(probe);
		return -ENOMEM;
	}
	*ret = probe;
	return 0;
}

void probe_start(struct probe *probe)
{
	probe->started = true;
	probe->may_run = !probe->engine->paused;
	worker_submit(probe->poller->opener, &probe->job);
}

void probe_cancel(struct probe *probe)
{
	if (probe && probe->started)
		probe->cancelled = true;
	else if (probe)
		probe_free(probe);
}
