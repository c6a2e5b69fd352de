#include "target/glob.h"
#include "target/process_watch.h"

/* A fork takes its start time a little before it can be seen. */
#define FORK_SLACK_USEC USEC_PER_SEC

static struct process_watch *watch_of(struct hub_listener *listener)
{
	return CONTAINER_OF(listener, struct process_watch, listener);
}

static bool matches(const struct process_watch *watch, const struct proc_stat *stat)
{
	const struct set_config *config = watch->base.config;

	for (size_t i = 0; config->scope == SCOPE_PROCESS && i < config->n_patterns; i++)
		if (glob_match_command(config->patterns[i], stat->name))
			return true;
	return false;
}

static int add_if_matching(struct process_watch *watch, struct task_event *event)
{
	int r;

	if (watch->base.config->scope != SCOPE_PROCESS)
		return 0;
	r = task_event_look(event);
	if (r < 0 || !matches(watch, &event->stat))
		return r == -ESRCH ? 0 : r;
	return process_watch_add(watch, &event->stat, event->usec) ? 0 : -ENOMEM;
}

static int add_child(struct process_watch *watch, struct task_event *event, struct process **ret)
{
	const struct proc_stat unknown = { .tid = event->pid };
	int r = task_event_look(event);
	bool found = r == 0 && proc_birth(event->stat.start).earliest_usec <= event->usec + 1;

	if (r < 0 && r != -ESRCH)
		return r;
	/* One that has come and gone still links its children to the family. */
	*ret = process_watch_add(watch, found ? &event->stat : &unknown, 0);
	if (!*ret)
		return -ENOMEM;
	if (!found) {
		(*ret)->seen_usec = event->usec;
		process_mark_dead(*ret);
	}
	return 0;
}

static int on_fork(struct process_watch *watch, struct task_event *event, struct process *child)
{
	const struct process *parent;

	if (child && event->usec > child->seen_usec)
		process_evict(TAKE_PTR(child));
	parent = families_find(&watch->families, event->parent);
	if (!parent || event->usec < parent->since_usec)
		return child ? 0 : add_if_matching(watch, event);
	if (!child) {
		int r = add_child(watch, event, &child);

		if (r < 0)
			return r;
	}
	/* A scan may have come first, and taken it for a match in its own right. */
	if (child->head == child && child->state == FAMILY_NEW) {
		child->since_usec = 0;
		child->uids_differ = parent->uids_differ;
		child->gids_differ = parent->gids_differ;
		families_descend(&watch->families, child, parent, event->usec);
	}
	return 0;
}

static void refresh(struct process *process, const struct proc_stat *stat)
{
	process->stack = stat->stack ?: process->stack;
	process->session = stat->session;
	process_rename(process, stat->name);
}

static int on_change(struct process *process, struct task_event *event)
{
	int r = task_event_look(event);

	if (r == 0 && event->stat.start == process->target.id.number)
		refresh(process, &event->stat);
	/* The ids are as the events left them, so they are those of this very exec. */
	if (event->change == TASK_EXECED && (process->uids_differ || process->gids_differ ||
	                                     proc_exec_was_privileged(event->pid) > 0))
		process_detach(process, event->usec);
	return r == -ESRCH ? 0 : r;
}

int process_discover_event(struct hub_listener *listener, struct task_event *event)
{
	struct process_watch *watch = watch_of(listener);
	struct process *process = families_find(&watch->families, event->pid);

	if (event->change == TASK_EXITED)
		return process && (event->tid == event->pid || process->leaderless)
		               ? process_check(process)
		               : 0;
	if (event->tid != event->pid)
		return 0;
	switch (event->change) {
	case TASK_FORKED:
		return on_fork(watch, event, process);
	case TASK_SET_UID:
	case TASK_SET_GID:
		if (process)
			*(event->change == TASK_SET_UID ? &process->uids_differ
			                                : &process->gids_differ) =
			        event->ids_differ;
		return 0;
	default:
		return process ? on_change(process, event) : add_if_matching(watch, event);
	}
}

/* For an exec that no event told of. */
static void check_exec(struct process *process)
{
	int r = proc_exec_was_privileged(process->target.id.pid);

	if (r > 0)
		process_detach(process, boot_usec());
	/* It may as well have changed its ids itself and kept its counters, so it stays an heir. */
	else if (r == -EACCES && process->head->state != FAMILY_NEW &&
	         proc_ids_differ(process->target.id.pid))
		process_reopen(process->head);
}

static void found_again(const struct process_watch *watch, struct process *process,
                        const struct census_entry *entry)
{
	const struct proc_stat *stat = &entry->stat;
	bool changed = stat->stack ? stat->stack != process->stack
	                           : strncmp(stat->name, process->target.name,
	                                     sizeof(process->target.name) - 1) != 0;

	refresh(process, stat);
	if (!watch->listener.blind || !changed || stat->forked)
		return;
	check_exec(process);
	if (watch->base.for_threads && entry->is_new)
		process_reopen(process->head);
}

/* The process that it descends from, if it was born unheard, and late enough to be in the set. */
static const struct process *find_ancestor(struct process_watch *watch,
                                           const struct proc_stat *stat)
{
	uint64_t born_usec = proc_birth(stat->start).latest_usec;
	const struct process *ancestor;

	if (!watch->listener.blind || born_usec + FORK_SLACK_USEC < watch->listener.horizon_usec)
		return NULL;
	ancestor = families_find(&watch->families, stat->parent)
	                   ?: families_find_kin(&watch->families, stat);
	if (!ancestor || born_usec < ancestor->since_usec)
		return NULL;
	/* An elder's pid may have been used again. */
	return thread_map_has(&ancestor->elders, stat->tid) &&
	                       proc_birth(stat->start).earliest_usec <= ancestor->elders_usec
	               ? NULL
	               : ancestor;
}

static int note_elder(struct process_watch *watch, const struct proc_stat *stat)
{
	struct process *parent = families_find(&watch->families, stat->parent);

	if (!parent || proc_birth(stat->start).latest_usec < parent->since_usec)
		return 0;
	parent->elders_usec = boot_usec();
	return thread_map_add(&parent->elders, stat->tid);
}

/*
 * Without the right to trace it, an orphan is only known by its name. If it matches, it would be
 * counted twice as a target if it has inherited counters, and never as an heir if it has not. So it
 * becomes a target, and the counters that it may have are opened again without it.
 */
static bool disown(struct process_watch *watch, const struct proc_stat *orphan)
{
	uint64_t born_usec = proc_birth(orphan->start).latest_usec;
	bool found = false;

	if (!watch->listener.blind || families_find(&watch->families, orphan->parent) ||
	    !proc_is_stray_copy(orphan))
		return false;
	for (struct process *kin = watch->families.by_pid; kin; kin = kin->hh.next) {
		if (!process_is_namesake(kin, orphan) || kin->head->state < FAMILY_ATTACHING ||
		    kin->head->listed_usec > born_usec)
			continue;
		process_reopen(kin->head);
		found = true;
	}
	return found;
}

static int found_new(struct process_watch *watch, const struct census_entry *entry)
{
	const struct hub_listener *listener = &watch->listener;
	const struct proc_stat *stat = &entry->stat;
	bool matching = entry->changed && matches(watch, stat);
	const struct process *ancestor =
	        matching && disown(watch, stat) ? NULL : find_ancestor(watch, stat);
	struct process *process;

	if (!ancestor && !matching)
		return listener->has_scanned || listener->blind ? 0 : note_elder(watch, stat);
	/* At the horizon it did not match yet. */
	process = process_watch_add(watch, stat, ancestor ? 0 : listener->horizon_usec);
	if (!process)
		return -ENOMEM;
	process->in_scan = true;
	if (!ancestor)
		return 0;
	families_descend(&watch->families, process, ancestor, proc_birth(stat->start).latest_usec);
	if (!stat->forked)
		check_exec(process);
	return 0;
}

int process_discover_found(struct hub_listener *listener, const struct census_entry *entry)
{
	struct process_watch *watch = watch_of(listener);
	const struct proc_stat *stat = &entry->stat;
	struct process *process = families_find(&watch->families, stat->tid);

	if (process && process->target.id.number != stat->start)
		process_evict(TAKE_PTR(process));
	if (!process)
		return found_new(watch, entry);
	process->in_scan = true;
	if (!entry->changed)
		return 0;
	found_again(watch, process, entry);
	return stat->zombie ? process_check(process) : 0;
}

int process_discover_scanned(struct hub_listener *listener)
{
	struct process *process = watch_of(listener)->families.by_pid;

	for (; process; process = process->hh.next)
		if (!TAKE(process->in_scan, false))
			process_mark_dead(process);
	return 0;
}
