#include "engine/plan/trial_open.h"

#include <limits.h>
#include <sched.h>

#include "base/clock.h"
#include "base/hash.h"
#include "engine/plan/plan_init.h"

/* A group that fits runs long before this: the kernel gives each a turn every few milliseconds. */
#define RUN_WAIT_USEC (200 * USEC_PER_MSEC)

enum fit {
	/* Nothing speaks against it, but it has not been run. */
	FIT_UNKNOWN,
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
	struct cpu_map *online;

	/* A group for each part. */
	struct evlist *events;
	int error;
	/* By the sched_groups of the copy. */
	struct {
		bool may_run;
		enum fit fit;
	} verdicts[];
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

static int choose_cpu(const struct trial_open *trial, const struct event_part *part, int *ret)
{
	for (size_t i = 0; i < trial->online->count; i++) {
		int cpu = trial->online->cpus[i];

		if (set_config_wants_cpu(trial->plan.config, cpu) &&
		    (!part->cpus || cpu_map_has(part->cpus, cpu))) {
			*ret = cpu;
			return 0;
		}
	}
	return -ENODEV;
}

/*
 * Opening proves little: under a disabled leader the kernel takes one member too many, and it does
 * not reckon with the NMI watchdog's counter. Only running does.
 */
static enum fit try_on(const struct trial_open *trial, const size_t *parts, size_t n_parts, int cpu,
                       bool run)
{
	AUTO(evlist) evlist = evlist_new();
	struct evgroup *group = evlist ? evlist_add_group(evlist, &cpu, 1) : NULL;
	int r;

	if (!group || plan_add_members(&trial->plan, parts, n_parts, group) < 0 ||
	    thread_map_add(&evlist->threads, cpu == CPU_ANY ? 0 : THREAD_ANY) < 0)
		return FIT_UNKNOWN;
	for (struct evsel *member = group->members; member; member = member->next)
		member->optional = false;
	r = evgroup_open(group, &evlist->threads, -1);
	if (r < 0)
		return r == -EINVAL || r == -ENOSPC ? FIT_TOO_LARGE : FIT_UNKNOWN;
	if (!run || evgroup_set_enabled(group, true) < 0)
		return FIT_UNKNOWN;
	return has_run(group) ? FIT_OK : FIT_NEVER_RAN;
}

/*
 * The opener's thread stands in for tasks, and a CPU for cgroups. But a group of one core type runs
 * on this thread only while that is on such a core, and the service may not set its affinity.
 */
static enum fit try_parts(const struct trial_open *trial, const size_t *parts, size_t n_parts,
                          bool run)
{
	const struct event_part *first = trial->plan.parts[parts[0]].part;
	enum fit fit = FIT_UNKNOWN;
	int cpu;

	if (trial->plan.on_tasks) {
		bool here = !first->cpus || cpu_map_has(first->cpus, sched_getcpu());

		fit = try_on(trial, parts, n_parts, CPU_ANY, run && here);
		if (!first->cpus || !run || fit == FIT_OK || fit == FIT_TOO_LARGE)
			return fit;
	}
	return choose_cpu(trial, first, &cpu) < 0 ? FIT_UNKNOWN
	                                          : try_on(trial, parts, n_parts, cpu, run);
}

/* With those of its members that the kernel took one by one. */
static enum fit try_group(const struct trial_open *trial, size_t index, bool run)
{
	size_t parts[trial->plan.n_columns], n_parts = 0;
	unsigned n_counters = 0;

	EVLIST_FOR_EACH_EVSEL (trial->events, alone, evsel) {
		if (evsel->tag < 0 || trial->plan.parts[evsel->tag].group != index)
			continue;
		parts[n_parts++] = (size_t)evsel->tag;
		n_counters += alone->hardware;
	}
	return n_counters < 2 ? FIT_OK : try_parts(trial, parts, n_parts, run);
}

static void trial_open_run(struct job *job)
{
	struct trial_open *trial = (struct trial_open *)job;
	const struct plan *plan = &trial->plan;
	size_t n_tried = 0;

	trial->error = trial->cancelled ? -ECANCELED : evlist_open(trial->events, -1);
	for (size_t i = 0; trial->error == 0 && !trial->cancelled && i < plan->n_parts; i++) {
		size_t index = plan->columns[plan->parts[i].column].sched_group;
		enum fit *fit = &trial->verdicts[index].fit;

		/* Groups are numbered as their first parts come. */
		if (plan->parts[i].group < n_tried)
			continue;
		if (plan->sched_groups[index].n_counters > 1 && *fit <= FIT_OK)
			*fit = try_group(trial, n_tried, trial->verdicts[index].may_run);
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

static bool took_any_part(const struct trial_open *trial, const struct column *column)
{
	EVLIST_FOR_EACH_EVSEL (trial->events, group, evsel)
		if (plan_column_of(trial->original, evsel) == column)
			return true;
	return false;
}

static void take_refusal(struct trial_open *trial, const struct evsel *evsel)
{
	struct plan *plan = trial->original;
	struct column *column = plan_column_of(plan, evsel);
	size_t part = (size_t)evsel->tag - column->first_part;

	if (column_is_hybrid(column) && part < sizeof(column->refused_parts) * CHAR_BIT &&
	    took_any_part(trial, column)) {
		column->refused_parts |= 1U << part;
		column_set_note(column, REASON_NONE,
		                "the cores of %s lack this event, so rows that they add to are "
		                "incomplete",
		                column->event->parts[part].pmu);
		return;
	}
	plan_note_refusal(plan, evsel, trial->sysfs);
	if (!column->opened && !TAKE(column->blocked, true))
		plan->sched_groups[column->sched_group].n_counters -=
		        event_spec_needs_counter(column->event);
}

static void take_fit(struct plan *plan, size_t index, bool was_run, enum fit fit)
{
	struct sched_group *sched_group = &plan->sched_groups[index];

	sched_group->tried |= was_run;
	sched_group->never_ran |= fit == FIT_NEVER_RAN;
	/* An untried group might never run, so its members are opened one by one. */
	sched_group->split |= !sched_group->tried && sched_group->kind == SCHED_LOOSE &&
	                      sched_group->n_counters > 1;
	if (fit == FIT_TOO_LARGE || sched_group->never_ran)
		note_misfit(plan, index, fit == FIT_TOO_LARGE ? fit : FIT_NEVER_RAN);
}

static void take_verdicts(struct trial_open *trial)
{
	struct plan *plan = trial->original;
	const struct evgroup *group;
	const struct evsel *evsel;
	size_t n_taken = 0;

	DL_FOREACH (trial->events->groups, group)
		DL_FOREACH (group->refused, evsel)
			if (evsel->tag >= 0 && evsel->error != -EBUSY)
				take_refusal(trial, evsel);
	/* The copy's sched_groups are numbered as their first columns come. */
	for (size_t i = 0; i < plan->n_columns; i++) {
		if (trial->plan.columns[i].sched_group < n_taken)
			continue;
		take_fit(plan, plan->columns[i].sched_group, trial->verdicts[n_taken].may_run,
		         trial->verdicts[n_taken].fit);
		n_taken++;
	}
}

static void trial_open_free(struct trial_open *trial)
{
	evlist_free(trial->events);
	plan_clear(&trial->plan);
	cpu_map_free(trial->online);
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

static int add_events(struct trial_open *trial)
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

		/* Even disabled, a breakpoint takes a register, and a uprobe closes slowly. */
		if (kind == EVENT_BREAKPOINT || kind == EVENT_UPROBE ||
		    (!tasks && choose_cpu(trial, part->part, &cpu) < 0))
			continue;
		group = evlist_add_group(trial->events, &cpu, 1);
		if (!group || plan_add_members(&trial->plan, &i, 1, group) < 0)
			return -ENOMEM;
	}
	return 0;
}

int trial_open_new(struct plan *plan, const char *sysfs, const struct cpu_map *online,
                   struct trial_open **ret)
{
	struct trial_open *trial =
	        calloc(1, sizeof(*trial) + plan->n_columns * sizeof(trial->verdicts[0]));
	size_t columns[plan->n_columns + 1];

	if (!trial)
		return -ENOMEM;
	trial->job = (struct job){ .run = trial_open_run, .finish = trial_open_finish };
	trial->original = plan;
	trial->sysfs = sysfs;
	for (size_t i = 0; i < plan->n_columns; i++)
		columns[i] = i;
	trial->online = cpu_map_copy(online);
	if (!trial->online || plan_init_subset(&trial->plan, plan, columns, plan->n_columns) < 0 ||
	    add_events(trial) < 0) {
		trial_open_free(trial);
		return -ENOMEM;
	}
	*ret = trial;
	return 0;
}

/*
 * A copy of a running group would take counters from the real one, and make estimates of its
 * counts. So a group is run once in its life, and not at all if some of it is open already.
 */
static void choose_runs(struct trial_open *trial)
{
	const struct plan *plan = trial->original;

	for (size_t i = 0; i < trial->plan.n_sched_groups; i++)
		trial->verdicts[i].may_run = !plan->paused;
	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan->columns[i].opened ||
		    plan->sched_groups[plan->columns[i].sched_group].tried)
			trial->verdicts[trial->plan.columns[i].sched_group].may_run = false;
}

void trial_open_start(struct trial_open *trial, struct poller *poller, trial_open_fn done,
                      void *userdata)
{
	trial->poller = poller;
	trial->done = done;
	trial->userdata = userdata;
	choose_runs(trial);
	worker_submit(poller->opener, &trial->job);
}

void trial_open_cancel(struct trial_open *trial)
{
	if (trial && trial->done)
		trial->cancelled = true;
	else if (trial)
		trial_open_free(trial);
}
