#include "target/task/process_discover.h"

#include "target/glob.h"

static struct process_table *table_of(struct task_listener *listener)
{
	return CONTAINER_OF(listener, struct process_table, listener);
}

static bool matches(const struct process_table *table, const char *name)
{
	const struct set_config *config = table->base.config;

	for (size_t i = 0; config->scope == SCOPE_PROCESS && i < config->n_patterns; i++)
		if (glob_match_command(config->patterns[i], name))
			return true;
	return false;
}

static void note_birth(struct proc_birth *youngest, const struct proc_stat *stat)
{
	if (proc_birth_compare(proc_birth_of(stat), *youngest) > 0)
		*youngest = proc_birth_of(stat);
}

/* The process that a `stat` was read from, which becomes an outsider if it is new to the table. */
static struct process *find_or_add(struct process_table *table, const struct proc_stat *stat)
{
	struct process *process = process_table_find(table, stat->tid);

	if (process && process->target.id.number != stat->start)
		process_remove(TAKE_PTR(process));
	return process ?: process_table_add(table, stat);
}

static int add_ancestors(struct process_table *table, pid_t pid)
{
	struct proc_stat stat;

	for (; pid > 0 && proc_stat_read(pid, pid, &stat) == 0; pid = stat.parent) {
		struct process *ancestor =
		        process_table_find(table, pid) ?: process_table_add(table, &stat);

		if (!ancestor)
			return -ENOMEM;
		if (ancestor->root)
			ancestor->root->is_ancestor = true;
		else if (TAKE(ancestor->is_ancestor, true))
			break;
	}
	return 0;
}

/* Init is asked for by number, as hidepid may hide it. */
static bool may_adopt_orphans(const struct process_table *table, pid_t pid)
{
	const struct process *process = process_table_find(table, pid);

	return table->targets && (pid == 1 || (process && process->is_ancestor));
}

static int add_target(struct process_table *table, const struct proc_stat *stat, bool may_be_orphan)
{
	const struct process *parent = process_table_find(table, stat->parent);
	/* Its parent's opens cover any child that is not in the table, adopted ones too. */
	bool covered = parent && parent->root &&
	               (parent->root->reported || parent->root->restored) &&
	               !process_table_find(table, stat->tid);
	struct process *process = find_or_add(table, stat);

	if (!process)
		return -ENOMEM;
	process->added_usec = boot_usec();
	process->matched = true;
	process->may_have_inherited = may_be_orphan || covered || process->role == PROCESS_UNKNOWN;
	proc_copy_name(process->target.name, stat->name);
	process_set_unproven(process, false);
	process_set_role(process, PROCESS_TARGET, NULL);
	return add_ancestors(table, stat->parent);
}

int process_discover_target(struct process_table *table, const struct proc_stat *stat)
{
	return add_target(table, stat, false);
}

int process_discover_older_children(struct process *root)
{
	AUTO_CLEAR(thread_map) threads = { 0 }, children = { 0 };
	pid_t pid = root->target.id.pid;
	int r = thread_map_add_process(&threads, pid) ?: proc_children(pid, &threads, &children);

	for (size_t i = 0; (r == 0 || r == -ESRCH) && i < children.count; i++) {
		struct proc_stat stat;

		if (process_table_find(root->table, children.tids[i]))
			continue;
		r = proc_stat_read(children.tids[i], children.tids[i], &stat);
		if (r == 0 && !process_table_add(root->table, &stat))
			r = -ENOMEM;
	}
	return r == -ESRCH ? 0 : r;
}

/* Gives a new process the role that follows from its parent's. */
static void inherit(struct process *child, const struct process *parent)
{
	process_set_unproven(child, parent->unproven);
	if (!parent->root)
		process_set_role(child, PROCESS_UNKNOWN, NULL);
	else if (child->table->base.mode == WATCH_OUTERMOST)
		process_set_role(child, PROCESS_DESCENDANT, parent->root);
	else
		process_set_role(child, PROCESS_TARGET, NULL);
}

static void refresh(struct process *process, const struct proc_stat *stat)
{
	struct watch *base = &process->table->base;
	bool renamed = proc_copy_name(process->target.name, stat->name);
	bool moved = process->reported && base->mode == WATCH_EACH && !stat->zombie &&
	             proc_update_cgroup(stat->tid, stat->tid, &process->target.cgroup);

	if (process->reported && (renamed || moved))
		watch_tell(base, renamed, &process->target);
}

static int on_change_outside(struct process_table *table, struct task_event *event)
{
	int r;

	if (table->base.config->scope != SCOPE_PROCESS)
		return 0;
	r = task_event_look(event);
	/* If it matched and no longer shows that, the record of its name tells. */
	if (r < 0 || !matches(table, event->stat.name))
		return r == -ESRCH ? 0 : r;
	return add_target(table, &event->stat, false);
}

/* One that has come and gone, and so has no `stat`, still links its children to the set. */
static struct process *add_child(const struct process *parent, pid_t pid,
                                 const struct proc_stat *stat)
{
	struct process *child =
	        process_table_add(parent->table, stat ?: &(struct proc_stat){ .tid = pid });

	if (!child)
		return NULL;
	inherit(child, parent);
	child->born_in_open = child->root && child->root->opening;
	if (!stat)
		process_mark_dead(child);
	return child;
}

static int on_fork(struct process_table *table, struct task_event *event, struct process *child)
{
	const struct process *parent;
	int r = task_event_look(event);

	if (r < 0 && r != -ESRCH)
		return r;
	if (r == 0)
		note_birth(&table->youngest, &event->stat);
	if (child && (child->fork_seen || (r == 0 && event->stat.start != child->target.id.number)))
		process_remove(TAKE_PTR(child));
	parent = process_table_find(table, event->parent);
	if (!parent || parent->role == PROCESS_OUTSIDER)
		return child ? 0 : on_change_outside(table, event);

	if (!child) {
		child = add_child(parent, event->pid, r == 0 ? &event->stat : NULL);
		if (!child)
			return -ENOMEM;
	} else if (child->role == PROCESS_OUTSIDER && parent->root) {
		/* It was taken for an older child, so it is left out of its parent's counters. */
		process_set_role(child, PROCESS_TARGET, NULL);
	} else if (child->role == PROCESS_TARGET && parent->root && parent->root->reported &&
	           table->base.mode == WATCH_OUTERMOST) {
		process_reopen(parent->root);
	}
	child->fork_seen = true;
	return 0;
}

int process_discover_event(struct task_listener *listener, struct task_event *event)
{
	struct process_table *table = table_of(listener);
	struct process *process = process_table_find(table, event->pid);
	bool may_rename = event->change == TASK_EXECED || event->change == TASK_NAMED;
	int r;

	if (event->change == TASK_EXITED)
		return process && (event->tid == event->pid || process->leaderless)
		               ? process_check(process)
		               : 0;
	if (event->tid != event->pid)
		return 0;
	if (event->change == TASK_FORKED)
		return on_fork(table, event, process);
	if (!process || process->role == PROCESS_OUTSIDER)
		return may_rename ? on_change_outside(table, event) : 0;
	if (!may_rename)
		return 0;
	if (!process->root)
		return on_change_outside(table, event);
	r = task_event_look(event);
	if (r == 0 && event->stat.start == process->target.id.number)
		refresh(process, &event->stat);
	return r == -ESRCH ? 0 : r;
}

/* It comes before a scan, and beside a fork event that may name another parent. */
static int on_fork_record(struct process_table *table, const struct side_band_record *record)
{
	const struct process *forker = process_table_find(table, record->forker);
	struct process *child = process_table_find(table, record->pid);
	struct proc_stat stat;
	int r;

	/* Before a target is reported, the record may be older than its match. */
	if (!forker ||
	    !(forker->root ? forker->root->reported || forker->root->restored : forker->unproven))
		return 0;
	if (child && child->role == PROCESS_UNKNOWN)
		inherit(child, forker);
	else if (child && child->role == PROCESS_TARGET && !child->fork_seen && forker->root &&
	         table->base.mode == WATCH_OUTERMOST)
		process_reopen(forker->root);
	if (child)
		return 0;
	r = proc_stat_read(record->pid, record->pid, &stat);
	if (r < 0 && r != -ESRCH)
		return r;
	return add_child(forker, record->pid, r == 0 ? &stat : NULL) ? 0 : -ENOMEM;
}

/* For a match that no event has made a target. A scan finds its own. */
static int on_unreported_match(struct process_table *table, pid_t pid, struct process *process)
{
	struct proc_stat stat = { .tid = pid };
	int r = proc_stat_read(pid, pid, &stat);

	if (r < 0 && r != -ESRCH)
		return r;
	/* A fork event that is still to be read may be older than the match. */
	if (r == 0 && matches(table, stat.name) &&
	    task_monitor_has_told_all(table->monitor, &table->listener))
		return add_target(table, &stat, false);
	process = process ?: process_table_add(table, &stat);
	if (!process)
		return -ENOMEM;
	process_set_unproven(process, true);
	watch_tell_unreported(&table->base);
	return process_check(process);
}

static int on_name_record(struct process_table *table, const struct side_band_record *record,
                          struct process *process)
{
	struct proc_stat stat;

	if (!process || !process->root)
		return matches(table, record->name) && !task_monitor_is_scanning(table->monitor)
		               ? on_unreported_match(table, record->pid, process)
		               : 0;
	if (record->kind == SIDE_BAND_RENAME &&
	    proc_find_process(record->pid, process->target.id.number, &stat) == 0)
		refresh(process, &stat);
	return 0;
}

int process_discover_record(struct task_listener *listener, const struct side_band_record *record)
{
	struct process_table *table = table_of(listener);
	struct process *process = process_table_find(table, record->pid);

	if (record->tid != record->pid)
		return 0;
	if (record->kind == SIDE_BAND_FORK)
		return on_fork_record(table, record);
	if (record->kind != SIDE_BAND_DETACH)
		return on_name_record(table, record, process);
	if (!process)
		return 0;
	if (process->root) {
		process_reopen(process->root);
	} else if (process->role == PROCESS_UNKNOWN) {
		process_set_unproven(process, true);
		watch_tell_unreported(&table->base);
	}
	return 0;
}

static int found_member(struct process *process)
{
	struct process_table *table = process->table;
	struct proc_stat stat;
	/* Events may have been told since the scan read it. */
	int r = proc_find_process(process->target.id.pid, process->target.id.number, &stat);

	if (r < 0)
		return process_check(process);
	/* Version 1 of the saved state has no ancestors. */
	if (process->restored && !table->listener.has_scanned)
		r = add_ancestors(table, stat.parent);
	if (r < 0)
		return r;
	refresh(process, &stat);
	return stat.zombie ? process_check(process) : 0;
}

/* For a process that is not in the table, and whose fork may have gone untold. */
static int found_unobserved(struct process_table *table, const struct proc_stat *stat)
{
	const struct process *parent = process_table_find(table, stat->parent);
	bool in_set = parent && parent->root;
	bool unknown = (parent && parent->role == PROCESS_UNKNOWN) ||
	               (may_adopt_orphans(table, stat->parent) && stat->tid != getpid());
	/* If its parent has only just been found to match, it may have been forked before that. */
	bool may_be_older = in_set && parent->root->matched && !parent->root->reported &&
	                    !parent->root->restored && table->base.config->scope == SCOPE_PROCESS;
	struct process *process;

	if ((!in_set || may_be_older) && matches(table, stat->name))
		return add_target(table, stat,
		                  unknown || (in_set && parent->root->may_have_inherited));
	if (!in_set && !unknown)
		return 0;
	process = process_table_add(table, stat);
	if (!process)
		return -ENOMEM;
	if (parent && parent->role != PROCESS_OUTSIDER && !may_be_older)
		inherit(process, parent);
	else
		process_set_role(process, PROCESS_UNKNOWN, NULL);
	if (may_be_older || (!in_set && table->base.mode != WATCH_OUTERMOST))
		process_set_unproven(process, true);
	return process->root ? found_member(process) : 0;
}

/* Otherwise, if a new process is in the set, the event or the record of its fork is to come. */
static bool may_miss_forks(const struct process_table *table)
{
	const struct task_listener *listener = &table->listener;

	return listener->events_lost &&
	       (table->base.config->scope == SCOPE_PROCESS || listener->records_lost ||
	        !table->base.synced || task_monitor_lacks_records(table->monitor));
}

static int found(struct process_table *table, const struct proc_scan_entry *entry)
{
	const struct task_listener *listener = &table->listener;
	struct process *process = process_table_find(table, entry->stat.tid);
	const struct process *parent = process_table_find(table, entry->stat.parent);
	bool changed = entry->changed || !listener->has_scanned, is_new;
	struct proc_stat stat;

	if (process && process->target.id.number != entry->stat.start) {
		if (!listener->events_lost)
			return 0;
		process_remove(process);
		return found(table, entry);
	}
	if (process && process->root)
		return changed ? found_member(process) : 0;
	if (listener->has_scanned && task_monitor_is_scanning(table->monitor))
		is_new = entry->is_new;
	else
		is_new = table->has_baseline &&
		         proc_birth_compare(proc_birth_of(&entry->stat), table->youngest) > 0;
	if (!process && is_new)
		return may_miss_forks(table) ? found_unobserved(table, &entry->stat) : 0;
	if (matches(table, entry->stat.name))
		return proc_find_process(entry->stat.tid, entry->stat.start, &stat) == 0
		               ? add_target(table, &stat, false)
		               : 0;
	/* Older children are not saved, so a restored watch finds them again. */
	if (!process && parent && parent->root && parent->root->restored && !listener->has_scanned)
		return process_table_add(table, &entry->stat) ? 0 : -ENOMEM;
	return 0;
}

int process_discover_found(struct task_listener *listener, const struct proc_scan_entry *entry)
{
	struct process_table *table = table_of(listener);
	int r = found(table, entry);
	struct process *process = process_table_find(table, entry->stat.tid);

	if (process)
		process->in_scan = process->target.id.number == entry->stat.start;
	note_birth(&table->youngest_in_scan, &entry->stat);
	return r;
}

int process_discover_scanned(struct task_listener *listener)
{
	struct process_table *table = table_of(listener);
	int r = 0;

	for (struct process *process = table->by_pid; process; process = process->hh.next)
		if (!TAKE(process->in_scan, false))
			r = process_check(process) ?: r;
	if ((listener->events_lost || !table->has_baseline) &&
	    proc_birth_compare(table->youngest_in_scan, table->youngest) > 0)
		table->youngest = table->youngest_in_scan;
	table->has_baseline = true;
	if (listener->records_lost) {
		watch_tell_missed_any(&table->base);
		process_table_lose_records(table);
	}
	if (listener->events_lost && process_table_can_gain_targets(table))
		watch_tell_unreported(&table->base);
	return r;
}
