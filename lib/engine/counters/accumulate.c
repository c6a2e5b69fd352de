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
	const int *cpu = group->cpus->cpus;

	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		struct row *row = pass->row ?: cpu_rows_find(pass->cpu_rows, *cpu);
		struct counts span = gain(slot);
		int at = group->interrupted && pass->clock ? cpu_map_index(pass->clock->cpus, *cpu)
		                                           : -1;

		cpu++;
		if (!row || slot->item.fd < 0)
			continue;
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

/*
 * On a hybrid CPU each part is enabled wherever the task runs, and runs only on its own cores. So
 * the parts of a task's event are summed first, and scaled once against the task's time on any CPU.
 */
static void sum_tasks(const struct pass *pass, const struct evgroup *group, struct evsel *evsel)
{
	struct column *column = plan_column_of(pass->plan, evsel);
	struct tally *tally = &pass->row->tallies[column - pass->plan->columns];
	struct counts span = evsel_sum(evsel);

	if (!may_stop(pass, group)) {
		add_unscaled(tally, span);
		return;
	}
	if (group->interrupted && pass->clock)
		span.enabled = MAX(span.enabled, evsel_sum(pass->clock->members).enabled);
	column->sum.value += span.value;
	column->sum.running += span.running;
	column->sum.enabled = MAX(column->sum.enabled, span.enabled);
	column->owed = column->owed ?: &evsel_slot(evsel, 0)->owed;
}

static void scale_tasks(const struct pass *pass)
{
	for (size_t i = 0; i < pass->plan->n_columns; i++) {
		struct column *column = &pass->plan->columns[i];

		if (!column->owed)
			continue;
		add_span(pass, &pass->row->tallies[i], column->sum,
		         column->event->one_pmu ? NULL : column->owed);
		column->sum = (struct counts){ 0 };
		column->owed = NULL;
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
}
