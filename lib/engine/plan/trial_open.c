#include "engine/plan/trial_open.h"

#include "base/clock.h"
#include "base/hash.h"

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

struct trial_open {
	struct job job;
	/* These are the loop's. */
	struct plan *original;
	const char *sysfs;
	trial_open_fn done;
	void *userdata;
	_Atomic bool cancelled;

	/* The worker's own copies. */
	struct poller *poller;
	struct plan plan;
	bool may_run;

	/* A group for each part. The opener's thread stands in for tasks, and a CPU for cgroups. */
	struct evlist *events;
	int error;
	/* By the sched_groups of the copy. */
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
static enum fit try_group(const struct trial_open *trial, size_t index)
{
	AUTO(evlist) evlist = evlist_new();
	struct evgroup *together = NULL;
	unsigned n_counters = 0;
	int r;

	EVLIST_FOR_EACH_EVSEL (trial->events, alone, evsel) {
		struct evsel *member;

		if (!evlist || trial->plan.parts[evsel->tag].group != index)
			continue;
		together = together ?: evlist_add_group(evlist, alone->cpus->cpus, 1);
		member = together ? plan_add_member(&trial->plan, (size_t)evsel->tag, together)
		                  : NULL;
		if (!member)
			return FIT_OK;
		member->optional = false;
		n_counters += alone->hardware;
	}
	if (n_counters < 2)
		return FIT_OK;
	r = evgroup_open(together, &trial->events->threads, -1);
	if (r < 0)
		return r == -EINVAL || r == -ENOSPC ? FIT_TOO_LARGE : FIT_OK;
	if (!trial->may_run || evgroup_set_enabled(together, true) < 0)
		return FIT_OK;
	return has_run(together) ? FIT_OK : FIT_NEVER_RAN;
}

static void trial_open_run(struct job *job)
{
	struct trial_open *trial = (struct trial_open *)job;
	const struct plan *plan = &trial->plan;
	size_t n_tried = 0;

	trial->error = trial->cancelled ? -ECANCELED : evlist_open(trial->events, -1);
	for (size_t i = 0; trial->error == 0 && !trial->cancelled && i < plan->n_parts; i++) {
		size_t sched_group = plan->columns[plan->parts[i].column].sched_group;

		/* Groups are numbered as their first parts come. */
		if (plan->parts[i].group < n_tried)
			continue;
		if (plan->sched_groups[sched_group].n_counters > 1 &&
		    trial->fits[sched_group] == FIT_OK)
			trial->fits[sched_group] = try_group(trial, n_tried);
		n_tried++;
	}
}

static void note_misfit(struct plan *plan, size_t sched_group, enum fit fit)
{
	AUTO_CLEAR(buffer) names = { 0 };
	const char *group;

	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].sched_group == sched_group)
			buffer_printf(&names, "%s%s", names.size ? "," : "",
			              plan->columns[i].event->name);
	group = buffer_string(&names) ?: "";
	plan->sched_groups[sched_group].split = plan->sched_groups[sched_group].kind == SCHED_LOOSE;

	for (size_t i = 0; i < plan->n_columns; i++) {
		struct column *column = &plan->columns[i];

		if (column->sched_group != sched_group || column->blocked ||
		    (column->opened && fit != FIT_NEVER_RAN))
			continue;
		if (plan->sched_groups[sched_group].split) {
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

static void take_verdicts(struct trial_open *trial)
{
	struct plan *plan = trial->original;
	const struct evgroup *group;

	DL_FOREACH (trial->events->groups, group) {
		struct column *column;

		if (!group->refused || group->refused->error == -EBUSY)
			continue;
		column = plan_column_of(plan, group->refused);
		plan_note_refusal(plan, group->refused, trial->sysfs);
		if (!column->opened && !TAKE(column->blocked, true))
			plan->sched_groups[column->sched_group].n_counters -=
			        event_spec_needs_counter(column->event);
	}
	for (size_t i = 0; i < plan->n_columns; i++) {
		enum fit fit = TAKE(trial->fits[trial->plan.columns[i].sched_group], FIT_OK);

		if (fit != FIT_OK)
			note_misfit(plan, plan->columns[i].sched_group, fit);
	}
}

static void trial_open_free(struct trial_open *trial)
{
	evlist_free(trial->events);
	plan_clear(&trial->plan);
	free(trial);
}

static void trial_open_finish(struct job *job)
{
	struct trial_open *trial = (struct trial_open *)job;

	trial->events->poller = trial->poller;
	if (!trial->cancelled) {
		/* With no verdicts, the targets find out for themselves. */
		if (trial->error == 0)
			take_verdicts(trial);
		trial->done(trial->userdata, trial->error == 0 ? TAKE_PTR(trial->events) : NULL);
	}
	trial_open_free(trial);
}

static int choose_cpu(const struct plan *plan, const struct cpu_map *online,
                      const struct event_part *part, int *ret)
{
	for (size_t i = 0; i < online->count; i++) {
		int cpu = online->cpus[i];

		if (set_config_wants_cpu(plan->config, cpu) &&
		    (!part->cpus || cpu_map_has(part->cpus, cpu))) {
			*ret = cpu;
			return 0;
		}
	}
	return -ENODEV;
}

static int add_events(struct trial_open *trial, const struct cpu_map *online)
{
	bool tasks = trial->plan.on_tasks;

	trial->events = evlist_new();
	if (!trial->events || thread_map_add(&trial->events->threads, tasks ? 0 : THREAD_ANY) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < trial->plan.n_parts; i++) {
		const struct plan_part *part = &trial->plan.parts[i];
		enum event_kind kind = trial->plan.columns[part->column].event->kind;
		struct evgroup *group;
		int cpu = CPU_ANY;

		/*
		 * Even disabled, a breakpoint takes one of four places, and a uprobe is slow to
		 * close.
		 */
		if (kind == EVENT_BREAKPOINT || kind == EVENT_UPROBE ||
		    (!tasks && choose_cpu(&trial->plan, online, part->part, &cpu) < 0))
			continue;
		group = evlist_add_group(trial->events, &cpu, 1);
		if (!group || !plan_add_member(&trial->plan, i, group))
			return -ENOMEM;
	}
	return 0;
}

int trial_open_new(struct plan *plan, const char *sysfs, const struct cpu_map *online,
                   struct trial_open **ret)
{
	struct trial_open *trial = calloc(1, sizeof(*trial) + plan->n_columns * sizeof(enum fit));
	size_t columns[plan->n_columns + 1];

	if (!trial)
		return -ENOMEM;
	trial->job = (struct job){ .run = trial_open_run, .finish = trial_open_finish };
	trial->original = plan;
	trial->sysfs = sysfs;
	for (size_t i = 0; i < plan->n_columns; i++)
		columns[i] = i;
	if (plan_init_subset(&trial->plan, plan, columns, plan->n_columns) < 0 ||
	    add_events(trial, online) < 0) {
		trial_open_free(trial);
		return -ENOMEM;
	}
	*ret = trial;
	return 0;
}

void trial_open_start(struct trial_open *trial, struct poller *poller, trial_open_fn done,
                      void *userdata)
{
	trial->poller = poller;
	trial->done = done;
	trial->userdata = userdata;
	trial->may_run = !trial->original->paused;
	worker_submit(poller->opener, &trial->job);
}

void trial_open_cancel(struct trial_open *trial)
{
	if (trial && trial->done)
		trial->cancelled = true;
	else if (trial)
		trial_open_free(trial);
}
