#include "engine/counters/accumulate.h"

#include <sys/param.h>

#define STALL_NSEC 1000000

struct pass {
	struct plan *plan;
	struct row *row;
	const struct cpu_rows *cpu_rows;
	bool commit;
	/* The evlist's, or NULL. */
	const struct evgroup *clock;
};

static struct counts gain(const struct slot *slot)
{
	return counts_since(slot->now, slot->base);
}

static bool may_stop(const struct pass *pass, const struct evgroup *group)
{
	return group->hardware || pass->plan->rotating;
}

/*
 * A software group has no cause not to run, but if the kernel says that it did not, that is no 0.
 */
static void add_unscaled(struct tally *tally, struct counts span)
{
	if (span.running == 0 && span.enabled > STALL_NSEC)
		tally_add(tally, span, NULL);
	else
		tally_add_exact(tally, span.value);
}

static void add_span(const struct pass *pass, struct tally *tally, struct counts span,
                     uint64_t *owed)
{
	uint64_t copy = owed ? *owed : 0;

	tally_add(tally, span, pass->commit || !owed ? owed : &copy);
}

/* A slot of a CPU or cgroup has a time of its own, and is scaled by it. */
static void count_cpus(const struct pass *pass, const struct evgroup *group, struct evsel *evsel)
{
	size_t column = pass->plan->parts[evsel->tag].column;
	unsigned shift = pass->plan->columns[column].event->shift;
	const int *cpu = group->cpus->cpus;

	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		struct row *row = pass->row ?: cpu_rows_find(pass->cpu_rows, *cpu);
		struct counts span = gain(slot);
		int at = group->interrupted && pass->clock ? cpu_map_index(pass->clock->cpus, *cpu)
		                                           : -1;

		cpu++;
		if (!row || slot->item.fd < 0)
			continue;
		/* What the last reading had beyond a whole unit is carried over. */
		span.value =
		        (span.value + (slot->base.value & ((UINT64_C(1) << shift) - 1))) >> shift;
		if (at >= 0)
			span.enabled =
			        MAX(span.enabled,
			            gain(evsel_slot(pass->clock->members, (size_t)at)).enabled);
		if (may_stop(pass, group))
			add_span(pass, &row->tallies[column], span, &slot->owed);
		else
			add_unscaled(&row->tallies[column], span);
	}
}

static bool is_of_core_type(const struct evgroup *clock)
{
	return clock && clock->cpus->cpus[0] != CPU_ANY;
}

/* What the clock gained on its CPU of that index, over all threads. */
static struct counts clock_gain(const struct evgroup *clock, size_t cpu_index)
{
	size_t n_threads = clock->members->slots->n_y;
	struct counts sum = { 0 };

	for (size_t i = 0; i < n_threads; i++)
		counts_add(&sum, gain(evsel_slot(clock->members, cpu_index * n_threads + i)));
	return sum;
}

static uint64_t time_on(const struct evgroup *clock, const struct cpu_map *cpus)
{
	uint64_t nsec = 0;

	for (size_t i = 0; i < clock->cpus->count; i++)
		if (cpu_map_has(cpus, clock->cpus->cpus[i]))
			nsec += clock_gain(clock, i).running;
	return nsec;
}

/*
 * On a hybrid CPU each part is enabled wherever the task runs, and runs only on its own cores. So
 * the parts of an event that all cores have are summed first, and scaled once against the task's
 * time on any CPU. A part of any other is scaled against the task's time on its cores or, if no
 * clock tells that, not at all.
 */
static void sum_tasks(const struct pass *pass, const struct evgroup *group, struct evsel *evsel)
{
	struct column *column = plan_column_of(pass->plan, evsel);
	struct tally *tally = &pass->row->tallies[column - pass->plan->columns];
	struct counts span = evsel_sum(evsel);
	uint64_t *owed = &evsel_slot(evsel, 0)->owed;

	if (!may_stop(pass, group)) {
		add_unscaled(tally, span);
		return;
	}
	if (group->interrupted && pass->clock)
		span.enabled = MAX(span.enabled, clock_gain(pass->clock, 0).enabled);
	if (column_is_confined(column)) {
		if (is_of_core_type(pass->clock))
			span.enabled =
			        MIN(span.enabled,
			            time_on(pass->clock, pass->plan->parts[evsel->tag].part->cpus));
		add_span(pass, tally, span, is_of_core_type(pass->clock) ? owed : NULL);
		return;
	}
	column->sum.value += span.value;
	column->sum.running += span.running;
	column->sum.enabled = column->owed ? MIN(column->sum.enabled, span.enabled) : span.enabled;
	column->owed = column->owed ?: owed;
}

static void scale_tasks(const struct pass *pass)
{
	for (size_t i = 0; i < pass->plan->n_columns; i++) {
		struct column *column = &pass->plan->columns[i];

		if (!column->owed)
			continue;
		add_span(pass, &pass->row->tallies[i], column->sum, column->owed);
		column->sum = (struct counts){ 0 };
		column->owed = NULL;
	}
}

static bool has_hybrid_member(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 && column_is_hybrid(plan_column_of(plan, evsel)))
			return true;
	return false;
}

/*
 * A task runs on while its groups are read one by one, so times from different groups never quite
 * add up. But the time from now until the first read of the next pass, which is the clock's, lies
 * within what each group will have measured. With that as the time wanted, an exact count does not
 * pass for an estimate.
 */
static void restart_hybrid_times(const struct pass *pass, struct evlist *evlist)
{
	struct evgroup *group;

	DL_FOREACH (evlist->groups, group) {
		bool is_clock = group == pass->clock && is_of_core_type(group);

		if (!is_clock && !has_hybrid_member(pass->plan, group))
			continue;
		evgroup_read(group);
		for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
			EVSEL_FOR_EACH_SLOT (evsel, slot) {
				slot->base.enabled = slot->now.enabled;
				if (is_clock)
					slot->base.running = slot->now.running;
			}
	}
}

static void move_on(const struct plan *plan, struct evlist *evlist)
{
	struct evgroup *group;

	DL_FOREACH (evlist->groups, group) {
		for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
			EVSEL_FOR_EACH_SLOT (evsel, slot)
				slot->base = slot->now;
		group->interrupted = plan_group_is_waiting(plan, group);
	}
}

HOT void accumulate_evlist(struct plan *plan, struct evlist *evlist, struct row *row,
                           const struct cpu_rows *cpu_rows, bool commit)
{
	struct pass pass = { plan, row, cpu_rows, commit, plan_clock_of(evlist) };
	bool on_tasks = evlist->groups->cpus->cpus[0] == CPU_ANY;

	evlist_read(evlist);
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		if (evsel->tag >= 0 && on_tasks)
			sum_tasks(&pass, group, evsel);
		else if (evsel->tag >= 0)
			count_cpus(&pass, group, evsel);
	}
	if (on_tasks)
		scale_tasks(&pass);
	if (commit)
		move_on(plan, evlist);
	if (commit && on_tasks)
		restart_hybrid_times(&pass, evlist);
}
