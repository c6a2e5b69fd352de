#include "engine/counters/counter_set.h"

#include "base/loop.h"
#include "engine/counters/rotation_timer.h"
#include "engine/counters/uprobe_watch.h"
#include "engine/plan/trial_open.h"

/* A little over a second, so that a set that ticks every second never wakes for it. */
#define TRACEPOINT_CHECK_USEC (1100 * USEC_PER_MSEC)

static void check_tracepoints_later(struct counter_set *set)
{
	if (set->tracepoint_timer && set->targets.plan->enabled)
		loop_schedule(set->tracepoint_timer, TRACEPOINT_CHECK_USEC);
}

static void on_tracepoint_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct counter_set *set = userdata;

	if (set->targets.plan->enabled)
		counter_set_check_tracepoints(set, false);
}

/* Stopping comes first, so that the budget of slots is never exceeded. */
static int apply(void *userdata)
{
	struct counter_set *set = userdata;
	struct target_counters *counters;
	int r = 0;

	for (int enable = 0; enable <= 1; enable++)
		DL_FOREACH (set->targets.first, counters)
			r = r < 0 ? r : target_counters_apply(counters, enable);
	return r;
}

int counter_set_apply(struct counter_set *set, bool restart_rotation)
{
	int r = apply(set);

	if (r == 0 && set->rotation && restart_rotation)
		rotation_timer_advance(set->rotation);
	check_tracepoints_later(set);
	return r;
}

HOT bool counter_set_is_rotating(const struct counter_set *set)
{
	return rotation_timer_is_running(set->rotation);
}

static void on_uprobe_changed(void *userdata, size_t column)
{
	struct counter_set *set = userdata;
	struct target_counters *counters;

	if (set->targets.plan->columns[column].opened)
		set->targets.ops->gap(set->targets.userdata, NULL, column, CPU_ANY);
	DL_FOREACH (set->targets.first, counters) {
		if (counters->evlists || counters->job)
			target_counters_close(counters, (int)column, -1);
		target_counters_retry(counters);
	}
}

static bool has_events_on(const struct counter_set *set, int cpu)
{
	return !set->targets.plan->on_tasks && set_config_wants_cpu(set->targets.plan->config, cpu);
}

/* The events of a CPU that goes stay frozen when it returns, so they are opened again. */
static void on_cpu(struct cpu_listener *listener, int cpu, UNUSED bool online)
{
	struct counter_set *set = CONTAINER_OF(listener, struct counter_set, cpu_listener);
	struct target_counters *counters;

	if (!has_events_on(set, cpu))
		return;
	DL_FOREACH (set->targets.first, counters) {
		target_counters_close(counters, -1, cpu);
		target_counters_retry(counters);
	}
}

static void on_foreign_watched(struct foreign_watch *watch)
{
	struct target_list *list = &CONTAINER_OF(watch, struct counter_set, foreign)->targets;

	list->ops->fds_changed(list->userdata);
	list->ops->changed(list->userdata, NULL);
}

static int restore(struct counter_set *set, const struct counters_state *saved, struct fdbag *fds)
{
	struct plan *plan = set->targets.plan;
	uint64_t stays[CPU_LIMIT] = { 0 };
	int changed[CPU_LIMIT];
	size_t n_changed = 0;

	for (size_t i = 0; i < saved->n_columns; i++) {
		const struct column_state *old = &saved->columns[i];
		int column = plan_find_column(plan, old), r;

		if (column < 0)
			continue;
		r = foreign_watch_restore(&set->foreign, (size_t)column, old, fds);
		if (r < 0)
			return r;
		plan->columns[column].hidden =
		        r ? old->hidden : foreign_watch_saved_may_hide(old, fds);
		plan_restore_trial(plan, (size_t)column, old);
		plan->columns[column].probe_offset = old->probe_offset;
		plan->columns[column].probe_version = old->probe_version;
	}
	for (size_t i = 0; i < saved->n_cpus; i++)
		stays[saved->cpus[i].cpu] = saved->cpus[i].stay;
	for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
		if (stays[cpu] != cpu_watch_stay(set->targets.env->cpus, cpu))
			changed[n_changed++] = cpu;
	set->changed_cpus = cpu_map_new(changed, n_changed);
	return set->changed_cpus ? 0 : -ENOMEM;
}

int counter_set_init(struct counter_set *set, struct counter_env *env, struct plan *plan,
                     const struct target_counters_ops *ops, void *userdata,
                     const struct counters_state *saved, struct fdbag *fds)
{
	int r;

	*set = (struct counter_set){
		.targets = { env, plan, ops, userdata, .enable_on_exec = env->enable_on_exec },
		.cpu_listener.changed = on_cpu,
		.foreign = { env, plan, on_foreign_watched },
	};
	for (size_t i = 0; i < plan->n_columns && !set->tracepoint_timer; i++) {
		if (plan->columns[i].event->kind != EVENT_TRACEPOINT)
			continue;
		set->tracepoint_timer = evtimer_new(env->poller->base, on_tracepoint_timer, set);
		if (!set->tracepoint_timer)
			return -ENOMEM;
	}
	r = saved ? restore(set, saved, fds) : 0;
	if (r == 0 && plan->rotating)
		r = rotation_timer_new(env->poller, plan, apply, set, &set->rotation);
	r = r ?: uprobe_watch_new(env->poller, plan, on_uprobe_changed, set, &set->uprobes);
	return r ?: trial_open_new(plan, env->sysfs, cpu_watch_online(env->cpus), &set->trial);
}

void counter_set_end_trial(struct counter_set *set, bool hold_tracepoints)
{
	struct evlist *holds = set->tracepoint_holds;
	struct evgroup *group, *next;
	size_t before;

	set->targets.enable_on_exec = false;
	if (!holds)
		return;
	before = evlist_n_open(holds);
	DL_FOREACH_SAFE (holds->groups, group, next)
		if (!hold_tracepoints || !group->members ||
		    group->members->attr.type != PERF_TYPE_TRACEPOINT)
			evlist_remove_group(holds, group);
	set->targets.env->fds_used -= before - evlist_n_open(holds);
}

void counter_set_clear(struct counter_set *set)
{
	if (!set->targets.env)
		return;
	counter_env_unlisten(set->targets.env, &set->cpu_listener);
	trial_open_cancel(set->trial);
	foreign_watch_clear(&set->foreign);
	uprobe_watch_free(set->uprobes);
	rotation_timer_free(set->rotation);
	loop_event_free(set->tracepoint_timer);
	counter_set_end_trial(set, false);
	evlist_free(set->tracepoint_holds);
	cpu_map_free(set->changed_cpus);
	*set = (struct counter_set){ 0 };
}

static void on_tried(void *userdata, struct evlist *events)
{
	struct counter_set *set = userdata;
	struct target_counters *counters;

	set->trial = NULL;
	set->tracepoint_holds = events;
	if (events)
		set->targets.env->fds_used += evlist_n_open(events);
	set->error = set->rotation ? rotation_timer_start(set->rotation) : 0;
	set->targets.may_open = set->error == 0;
	DL_FOREACH (set->targets.first, counters)
		target_counters_open(counters);
	set->targets.ops->changed(set->targets.userdata, NULL);
}

/* Closes what was adopted on a CPU that has come or gone, to be opened again. */
static void catch_up_with_cpu(struct counter_set *set, int cpu)
{
	const struct target_list *list = &set->targets;
	struct target_counters *counters;

	DL_FOREACH (list->first, counters) {
		target_counters_close(counters, -1, cpu);
		/* Nothing has counted there since it came back. */
		for (size_t i = 0;
		     cpu_watch_stay(list->env->cpus, cpu) && i < list->plan->n_columns; i++)
			if (target_counters_want(counters, i))
				list->ops->gap(list->userdata, counters, i, cpu);
	}
}

void counter_set_start(struct counter_set *set)
{
	AUTO(cpu_map) changed = TAKE_PTR(set->changed_cpus);
	struct counter_env *env = set->targets.env;

	counter_env_listen(env, &set->cpu_listener);
	target_list_start(&set->targets);
	for (size_t i = 0; changed && i < changed->count; i++)
		if (has_events_on(set, changed->cpus[i]))
			catch_up_with_cpu(set, changed->cpus[i]);
	if (set->uprobes)
		uprobe_watch_start(set->uprobes);
	trial_open_start(set->trial, env->poller, on_tried, set);
	/* The last close of a tracepoint is slow, so this runs while the trial holds them open. */
	foreign_watch_start(&set->foreign);
	check_tracepoints_later(set);
}

bool counter_set_is_settled(const struct counter_set *set)
{
	return !set->trial && !set->foreign.job && set->targets.n_opening == 0;
}

static int find_fd(const struct counter_set *set, const struct column *column)
{
	const struct target_counters *counters;
	const struct evlist *evlist;

	DL_FOREACH (set->targets.first, counters)
		DL_FOREACH (counters->evlists, evlist)
			EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
				if (evsel->tag == (int)column->first_part)
					EVSEL_FOR_EACH_SLOT (evsel, slot)
						if (slot->item.fd >= 0)
							return slot->item.fd;
	return -1;
}

HOT void counter_set_check_tracepoints(struct counter_set *set, bool commit)
{
	const struct target_list *list = &set->targets;

	for (size_t i = 0; i < list->plan->n_columns; i++) {
		struct column *column = &list->plan->columns[i];
		bool hidden;
		int fd;

		if (column->event->kind != EVENT_TRACEPOINT || !column_is_countable(column))
			continue;
		fd = find_fd(set, column);
		hidden = foreign_watch_may_hide(&set->foreign, i) ||
		         (fd >= 0 && foreign_bpf_may_hide(fd, &list->env->own_programs));
		if (hidden || column->hidden)
			list->ops->gap(list->userdata, NULL, i, CPU_ANY);
		if (commit)
			column->hidden = hidden;
	}
	check_tracepoints_later(set);
}

HOT void counter_set_ticked(struct counter_set *set)
{
	const struct target_list *list = &set->targets;

	for (size_t i = 0; i < list->plan->n_columns; i++) {
		/* The reset also forgets what was hidden since the commit, so mark that now. */
		if (list->plan->columns[i].hidden && list->plan->enabled)
			list->ops->gap(list->userdata, NULL, i, CPU_ANY);
		if (list->plan->columns[i].hidden || !list->plan->enabled)
			foreign_watch_reset(&set->foreign, i);
	}
	foreign_watch_retry(&set->foreign);
}

HOT size_t counter_set_n_fds(const struct counter_set *set)
{
	return set->targets.n_fds + foreign_watch_n_fds(&set->foreign);
}

void counter_set_lend_fds(const struct counter_set *set, struct fdbag *fds)
{
	target_list_lend_fds(&set->targets, fds);
	foreign_watch_lend_fds(&set->foreign, fds);
}

HOT void counter_set_save(const struct counter_set *set, struct buffer *out)
{
	const struct cpu_watch *cpus = set->targets.env->cpus;
	const struct cpu_map *online = cpu_watch_online(cpus);
	size_t section = state_begin_section(out, SECTION_ONLINE_CPUS);

	snapshot_put(out, online->count);
	for (size_t i = 0; i < online->count; i++)
		SNAPSHOT_PUT(out, (uint64_t)online->cpus[i], cpu_watch_stay(cpus, online->cpus[i]));
	snapshot_end_section(out, section);
	if (set->tracepoint_timer)
		foreign_watch_save(&set->foreign, out);
}
