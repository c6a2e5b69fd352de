#include "engine/counters/target_counters.h"

#include <sys/param.h>

#include "base/loop.h"
#include "engine/counters/accumulate.h"
#include "engine/counters/missing_groups.h"
#include "engine/counters/open_job.h"

/* When to try again an event that found its breakpoint register or PMU taken. The wait doubles. */
#define BUSY_RETRY_USEC (100 * USEC_PER_MSEC)
#define BUSY_RETRY_LIMIT_USEC USEC_PER_MINUTE

int target_counters_init(struct target_counters *counters, struct target_list *list,
                         struct target_key key)
{
	*counters = (struct target_counters){ .list = list, .key = key };
	DL_APPEND(list->first, counters);
	counters->refusals = calloc(list->plan->n_columns + 1, sizeof(*counters->refusals));
	return counters->refusals ? 0 : -ENOMEM;
}

static void set_n_fds(struct target_counters *counters, size_t count)
{
	struct target_list *list = counters->list;

	if (count == counters->n_fds)
		return;
	list->n_fds += count - TAKE(counters->n_fds, count);
	list->ops->fds_changed(list->userdata);
}

static void recount_fds(struct target_counters *counters)
{
	const struct evlist *evlist;
	size_t count = 0;

	DL_FOREACH (counters->evlists, evlist)
		count += evlist_n_open(evlist);
	counters->list->env->fds_used += count - counters->n_fds;
	set_n_fds(counters, count);
}

static struct open_job *take_job(struct target_counters *counters)
{
	counters->list->n_opening -= counters->job != NULL;
	return TAKE_PTR(counters->job);
}

static void remove_evlist(struct target_counters *counters, struct evlist *evlist)
{
	DL_DELETE(counters->evlists, evlist);
	evlist_free(evlist);
}

static void disown_fds(const struct target_counters *counters, struct fdbag *fds)
{
	const struct evlist *evlist;

	DL_FOREACH (counters->evlists, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			EVSEL_FOR_EACH_SLOT (evsel, slot)
				if (!fds || fdbag_has(fds, slot->id)) {
					poller_remove_later(evlist->poller, &slot->item);
					slot->item.fd = -1;
				}
}

void target_counters_clear(struct target_counters *counters)
{
	if (!counters->list)
		return;
	open_job_cancel(take_job(counters));
	if (counters->borrowed)
		disown_fds(counters, NULL);
	while (counters->evlists)
		remove_evlist(counters, counters->evlists);
	recount_fds(counters);
	loop_event_free(counters->busy_retry);
	free(counters->refusals);
	DL_DELETE(counters->list->first, counters);
	counters->list = NULL;
}

static void tell_changed(struct target_counters *counters)
{
	counters->list->ops->changed(counters->list->userdata, counters);
}

static bool counts_something(const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 && evsel_n_open(evsel) > 0)
			return true;
	return false;
}

/* Frees the groups that count nothing any more, and the evlists that have no others. */
static void prune(struct target_counters *counters)
{
	struct evlist *evlist, *next_evlist;
	struct evgroup *group, *next;

	DL_FOREACH_SAFE (counters->evlists, evlist, next_evlist) {
		const struct evgroup *clock = plan_clock_of(evlist);
		bool needed = false;

		DL_FOREACH_SAFE (evlist->groups, group, next) {
			if (counts_something(group))
				needed = true;
			else if (group != clock)
				evlist_remove_group(evlist, group);
		}
		if (!needed)
			remove_evlist(counters, evlist);
	}
	recount_fds(counters);
}

void target_counters_close(struct target_counters *counters, int column, int cpu)
{
	const struct target_list *list = counters->list;
	const struct evlist *evlist;

	/* What is being opened may be just what has to go. */
	open_job_cancel(take_job(counters));
	if (list->ops->closing)
		list->ops->closing(list->userdata, counters);
	DL_FOREACH (counters->evlists, evlist) {
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
			const struct column *its = plan_column_of(list->plan, evsel);
			int at = cpu_map_index(group->cpus, cpu);

			if (column >= 0 && its != &list->plan->columns[column])
				continue;
			if (cpu < 0 && group->hardware && evsel == group->members)
				evgroup_set_enabled(group, false);
			if (cpu < 0)
				evsel_close(evsel, evlist->poller);
			else if (at >= 0 && !(its && its->event->kind == EVENT_UNCORE))
				slot_close(evsel_slot(evsel, (size_t)at), evlist->poller);
		}
	}
	prune(counters);
	counters->whole = false;
	counters->unsure &= counters->evlists != NULL;
	tell_changed(counters);
}

/* The edge says nothing by itself: the watch is the authority on whether the target has gone. */
static void on_edge(void *userdata)
{
	struct target_counters *counters = userdata;

	if (!counters->target || !watch_target_has_gone(counters->watch, counters->target))
		return;
	target_counters_finish(counters);
	target_counters_close(counters, -1, -1);
}

int target_counters_apply(struct target_counters *counters, bool enable)
{
	const struct plan *plan = counters->list->plan;
	const struct evlist *evlist;
	struct evgroup *group;

	DL_FOREACH (counters->evlists, evlist) {
		DL_FOREACH (evlist->groups, group) {
			int r;

			if (plan_wants_group(plan, group) != enable)
				continue;
			r = group->enabled != enable ? evgroup_set_enabled(group, enable) : 0;
			if (r < 0)
				return r;
			group->interrupted |= plan_group_is_waiting(plan, group);
		}
	}
	return 0;
}

HOT void target_counters_count(struct target_counters *counters, struct row *row,
                               const struct cpu_rows *cpu_rows, bool commit)
{
	struct evlist *evlist;

	DL_FOREACH (counters->evlists, evlist)
		accumulate_evlist(counters->list->plan, evlist, row, cpu_rows, commit);
}

bool target_counters_have_run(struct target_counters *counters, pid_t tid)
{
	const struct evlist *oldest = counters->evlists;
	uint64_t id = TAKE(counters->seen_id, 0), nsec = counters->seen_nsec;

	for (size_t i = 0; oldest && i < oldest->threads.count; i++) {
		const struct slot *slot;

		if (oldest->threads.tids[i] != tid)
			continue;
		evgroup_read(oldest->groups);
		slot = evsel_slot(oldest->groups->members, i);
		counters->seen_id = slot->id;
		counters->seen_nsec = slot->now.enabled;
		return slot->id == id && slot->now.enabled > nsec;
	}
	return false;
}

enum reason target_counters_absence(const struct target_counters *counters)
{
	if (counters->retired || counters->error == -ESRCH)
		return REASON_NONE;
	if (counters->job)
		return REASON_PENDING;
	if (counters->error < 0 || counters->waiting)
		return REASON_FAILED;
	for (size_t i = 0; i < counters->list->plan->n_columns; i++)
		if (counters->refusals[i])
			return counters->refusals[i];
	return REASON_NONE;
}

bool target_counters_want(const struct target_counters *counters, size_t column)
{
	const struct column *wanted = &counters->list->plan->columns[column];
	bool uprobe = wanted->event->kind == EVENT_UPROBE;

	return column_is_countable(wanted) && !wanted->blocked &&
	       counters->key.role != (uprobe ? ROLE_NO_UPROBES : ROLE_UPROBES);
}

bool target_counters_have(const struct target_counters *counters, size_t column)
{
	const struct plan *plan = counters->list->plan;
	const struct evlist *evlist;

	DL_FOREACH (counters->evlists, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			if (plan_column_of(plan, evsel) == &plan->columns[column])
				return true;
	return false;
}

static bool is_software(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 &&
		    plan->parts[evsel->tag].part->attr.type != PERF_TYPE_SOFTWARE)
			return false;
	return true;
}

static void note_opened(struct plan *plan, const struct evlist *evlist)
{
	for (struct evgroup *group = evlist->groups; group; group = group->next)
		group->follows_run_time = plan->on_tasks && is_software(plan, group);
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		struct column *column = plan_column_of(plan, evsel);

		if (!column)
			continue;
		if (column->refusal)
			free(TAKE_PTR(column->note));
		column->opened = true;
		column->refusal = REASON_NONE;
	}
}

/*
 * Whatever was not open until now has missed what came before. The owner drops these marks where
 * that is of no account, as before a set's first interval.
 */
static void tell_gaps(struct target_counters *counters, const struct evlist *evlist)
{
	const struct target_list *list = counters->list;

	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		for (size_t i = 0; evsel->tag >= 0 && i < group->cpus->count; i++)
			list->ops->gap(list->userdata, counters,
			               list->plan->parts[evsel->tag].column, group->cpus->cpus[i]);
}

static void on_busy_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	target_counters_retry(userdata);
}

static void retry_later(struct target_counters *counters)
{
	struct event_base *base = counters->list->env->poller->base;

	if (!counters->busy_retry)
		counters->busy_retry = evtimer_new(base, on_busy_retry, counters);
	if (!counters->busy_retry || evtimer_pending(counters->busy_retry, NULL))
		return;
	counters->busy_retry_usec =
	        MIN(MAX(2 * counters->busy_retry_usec, BUSY_RETRY_USEC), BUSY_RETRY_LIMIT_USEC);
	loop_schedule(counters->busy_retry, counters->busy_retry_usec);
}

static void note_refused(struct target_counters *counters, const struct evlist *evlist)
{
	struct plan *plan = counters->list->plan;
	const struct evgroup *group;
	const struct evsel *evsel;

	DL_FOREACH (evlist->groups, group) {
		DL_FOREACH (group->refused, evsel) {
			enum reason reason;

			if (evsel->tag < 0)
				continue;
			reason = plan_note_refusal(plan, evsel, counters->list->env->sysfs);
			counters->refusals[plan->parts[evsel->tag].column] = (uint8_t)reason;
			if (reason == REASON_UNSCHEDULED)
				retry_later(counters);
		}
	}
}

static void adopt(struct target_counters *counters, struct evlist *evlist, bool missed_nothing)
{
	note_opened(counters->list->plan, evlist);
	if (!missed_nothing)
		tell_gaps(counters, evlist);
	DL_APPEND(counters->evlists, evlist);
	set_n_fds(counters, counters->n_fds + evlist_n_open(evlist));
	prune(counters);
}

void target_counters_finish(struct target_counters *counters)
{
	struct evlist *evlist = open_job_cut_short(take_job(counters));

	if (evlist) {
		note_refused(counters, evlist);
		adopt(counters, evlist, false);
		tell_changed(counters);
	}
	for (size_t i = 0;
	     !counters->whole && !counters->retired && i < counters->list->plan->n_columns; i++)
		if (target_counters_want(counters, i) && !target_counters_have(counters, i))
			counters->list->ops->gap(counters->list->userdata, counters, i, CPU_ANY);
	counters->retired = true;
}

/* It has done what it can, for now. */
static void settle(struct target_counters *counters)
{
	if (counters->target)
		watch_attached(counters->watch, counters->target, NULL);
	counters->whole = counters->error == 0 && !target_counters_absence(counters);
	tell_changed(counters);
}

static void on_opened(void *userdata, struct open_result *result)
{
	struct target_counters *counters = userdata;
	struct evlist *evlist = result->evlist;
	int r = result->error;

	take_job(counters);
	counters->n_wanted = result->n_wanted;
	if (r == 0) {
		note_refused(counters, evlist);
		r = evlist_register(evlist, counters->list->env->poller, on_edge, counters);
	}
	/* Every thread had exited, and the kernel had nothing to refuse. */
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		if (r == 0 && evsel_n_open(evsel) == 0)
			r = -ESRCH;
	if (r < 0) {
		counters->error = r;
		settle(counters);
		return;
	}

	counters->unsure |= result->unsure;
	if (counters->target && evlist_n_open(evlist) > 0)
		watch_attached(counters->watch, counters->target, &result->children);
	adopt(counters, TAKE_PTR(result->evlist), result->unused);
	/* The set may have been disabled or paused, or the turn may have passed, meanwhile. */
	target_counters_apply(counters, false);
	target_counters_apply(counters, true);
	target_counters_open(counters);
	if (counters->job)
		tell_changed(counters);
}

static int start_job(struct target_counters *counters)
{
	struct target_list *list = counters->list;
	bool wanted[list->plan->n_columns + 1];
	const struct missing_request missing = {
		.plan = list->plan,
		.online = cpu_watch_online(list->env->cpus),
		.kind = (enum target_kind)counters->key.target.kind,
		.wanted = wanted,
		.open = counters->evlists,
		.enable_on_exec = list->enable_on_exec,
	};
	struct open_request *request = NULL;
	AUTO(evlist) evlist = NULL;
	int r;

	for (size_t i = 0; i < list->plan->n_columns; i++)
		wanted[i] = target_counters_want(counters, i) && !counters->refusals[i];
	r = missing_groups_list(&missing, &evlist);
	if (r == 0 && evlist && counters->target)
		r = open_request_new(counters->watch, counters->target, &request);
	if (r < 0 || !evlist)
		return r;
	r = open_job_start(list->env, list->plan, missing.kind, request, TAKE_PTR(evlist),
	                   on_opened, counters, &counters->job);
	list->n_opening += r == 0;
	return r;
}

void target_counters_open(struct target_counters *counters)
{
	if (!counters->list->may_open || counters->job || counters->waiting || counters->retired)
		return;
	if (!counters->target && counters->key.target.kind != TARGET_MACHINE)
		return;
	counters->whole = false;
	counters->error = start_job(counters);
	if (!counters->job)
		settle(counters);
}

void target_counters_retry(struct target_counters *counters)
{
	memset(counters->refusals, REASON_NONE, counters->list->plan->n_columns);
	target_counters_open(counters);
}

HOT void target_counters_save(const struct target_counters *counters, const char *row_key,
                              bool in_rotation, struct buffer *out)
{
	const struct evlist *evlist;
	size_t count;

	snapshot_put_string(out, row_key);
	snapshot_put(out, counters->unsure);
	buffer_add(out, &counters->key, sizeof(counters->key));
	DL_COUNT(counters->evlists, evlist, count);
	snapshot_put(out, count);
	DL_FOREACH (counters->evlists, evlist)
		evlist_save(evlist, counters->list->plan, in_rotation, out);
}

int target_counters_restore(struct target_counters *counters, struct target_list *list,
                            const struct evlist_restore *restore, const struct target_state *saved)
{
	struct target_key key = { { saved->kind, saved->number, saved->pid, saved->tid },
		                  saved->role };
	bool on_tasks = saved->kind == TARGET_PROCESS || saved->kind == TARGET_THREAD;
	int r = target_counters_init(counters, list, key);

	if (saved->kind > TARGET_THREAD || saved->role > ROLE_UPROBES ||
	    (on_tasks && !saved->row_key))
		return -EBADMSG;
	counters->unsure = saved->unsure;
	counters->borrowed = restore->fds && !restore->fds->owning;
	for (size_t i = 0; r == 0 && i < saved->n_evlists; i++)
		r = evlist_restore(restore, &saved->evlists[i], on_tasks, &counters->evlists);
	return r;
}

static void start(struct target_counters *counters)
{
	bool restarted = !TAKE(counters->borrowed, false);
	struct evlist *evlist;

	DL_FOREACH (counters->evlists, evlist) {
		/* Without its edges a target is still retired, by its watch. */
		evlist_register(evlist, counters->list->env->poller, on_edge, counters);
		note_opened(counters->list->plan, evlist);
		/* The last daemon may have been killed between an ioctl and saving its effect. */
		for (struct evgroup *group = evlist->groups; restarted && group;
		     group = group->next)
			evgroup_set_enabled(group, group->enabled);
	}
	recount_fds(counters);
}

void target_list_start(struct target_list *list)
{
	struct target_counters *counters;

	DL_FOREACH (list->first, counters)
		start(counters);
}

void target_list_lend_fds(const struct target_list *list, struct fdbag *fds)
{
	const struct target_counters *counters;
	const struct evlist *evlist;

	DL_FOREACH (list->first, counters)
		DL_FOREACH (counters->evlists, evlist)
			EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
				EVSEL_FOR_EACH_SLOT (evsel, slot)
					if (slot->item.fd >= 0)
						fdbag_add(fds, slot->id, slot->item.fd);
}

void target_list_disown_fds(struct target_list *list, struct fdbag *fds)
{
	struct target_counters *counters;

	DL_FOREACH (list->first, counters)
		disown_fds(counters, fds);
}
