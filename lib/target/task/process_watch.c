#include "target/task/process_watch.h"

#include "target/task/process_discover.h"
#include "target/watch.h"

/* What an open of a target covers. */
static int describe(const struct process *root, struct open_request *request)
{
	const struct process *process;
	size_t count;

	DL_COUNT(root->descendants, process, count);
	request->processes = calloc(count + 1, sizeof(*request->processes));
	if (!request->processes)
		return -ENOMEM;
	request->processes[request->n_processes++] = root->target.id;
	if (root->table->base.mode != WATCH_OUTERMOST)
		return 0;
	DL_FOREACH (root->descendants, process)
		request->processes[request->n_processes++] = process->target.id;
	request->with_children = true;
	for (process = root->table->by_pid; process; process = process->hh.next)
		if (process->root != root &&
		    thread_map_add(&request->excluded, process->target.id.pid) < 0)
			return -ENOMEM;
	return 0;
}

static int follow(struct process *root)
{
	AUTO(open_request) request = calloc(1, sizeof(*request));
	int r = request ? describe(root, request) : -ENOMEM;

	if (r == 0)
		task_monitor_follow(root->table->monitor, request, &root->follower);
	return r;
}

static int report(struct process *root)
{
	struct process_table *table = root->table;
	pid_t pid = root->target.id.pid;
	int r = process_check(root);

	if (r < 0 || (root->dead && !process_may_have_descendants(root)))
		return r;
	if (!root->restored && !root->dead)
		r = process_discover_older_children(root);
	if (r == 0 && table->base.ops->missed_any && task_monitor_needs_followers(table->monitor))
		r = follow(root);
	if (r < 0)
		return r;
	if (TAKE(root->may_have_inherited, false))
		process_table_reopen_older(table, root->added_usec);
	process_open_pidfd(root);
	if (table->base.mode == WATCH_EACH)
		proc_update_cgroup(pid, pid, &root->target.cgroup);
	root->fresh_usec = root->restored ? 0 : boot_usec();
	root->reported = true;
	watch_tell(&table->base, appeared, &root->target);
	if (TAKE(root->must_reopen, false))
		process_reopen(root);
	return 0;
}

/*
 * An open finds the descendants that are born meanwhile through their parents. One that has lost
 * its parent may have been passed by, or may have inherited the counters.
 */
static void check_open(struct process *root)
{
	bool orphans = false;

	root->opening = root->open_is_over = false;
	for (struct process *child = root->descendants; child; child = child->next) {
		const struct process *parent;
		struct proc_stat stat;

		if (!TAKE(child->born_in_open, false) ||
		    proc_find_process(child->target.id.pid, child->target.id.number, &stat) < 0)
			continue;
		parent = process_table_find(root->table, stat.parent);
		orphans |= !parent || parent->root != root;
	}
	if (orphans)
		process_reopen(root);
	else if (root->restored || root->n_requests > 1)
		process_table_doubt_unknown(root->table);
}

static int settle_process(struct process *process)
{
	bool dead = process->dead;
	int r = 0;

	process_dequeue(process);
	if (process->open_is_over)
		check_open(process);
	if (process->root == process && !process->reported)
		r = report(process);
	if (r < 0)
		process_enqueue(process);
	else if (dead)
		process_remove(process);
	return r;
}

/* Without events there are none to wait for, but an exit waits for the next scan's orphans. */
static bool is_due(const struct process *process)
{
	const struct process_table *table = process->table;

	return process->queued_usec <= table->listener.synced_until_usec ||
	       (task_monitor_is_scanning(table->monitor) && !process->dead);
}

static int on_settle(struct task_listener *listener, struct slice slice)
{
	struct process_table *table = CONTAINER_OF(listener, struct process_table, listener);
	struct process *process = table->queue;
	bool unreported = false;

	while (process) {
		int r;

		if (!is_due(process)) {
			unreported |= process->root == process && !process->reported &&
			              (!process->dead || process_may_have_descendants(process));
			process = process->queue_next;
			continue;
		}
		r = settle_process(process);
		if (r < 0 || (table->queue && slice_is_over(slice)))
			return r < 0 ? r : 1;
		process = table->queue;
	}
	if (!unreported)
		watch_tell_synced(&table->base);
	return table->has_unrecorded ? process_table_reopen_unrecorded(table, slice) : 0;
}

static bool sync_watch(struct watch *base)
{
	struct process_table *table = (struct process_table *)base;
	bool told_all = task_monitor_sync(table->monitor, &table->listener);

	if (table->listener.records_lost || table->has_unrecorded ||
	    task_monitor_lacks_records(table->monitor))
		watch_tell_missed_any(base);
	if (table->n_unproven > 0)
		return false;
	if (!process_table_can_gain_targets(table))
		return true;
	/* Only records have the name of a match that is gone before we look. */
	if (task_monitor_lacks_records(table->monitor) ||
	    (base->config->scope == SCOPE_PROCESS && task_monitor_needs_followers(table->monitor)))
		return false;
	for (const struct process *process = table->queue; process; process = process->queue_next)
		if (process->root == process && !process->reported)
			return false;
	return told_all;
}

static void attached(struct watch *base, struct target *target)
{
	struct process *root = CONTAINER_OF(target, struct process, target);

	if (!root->opening || TAKE(root->open_is_over, true))
		return;
	process_enqueue(root);
	task_monitor_wake(((struct process_table *)base)->monitor);
}

static int fill_request(struct watch *base, struct target *target, struct open_request *request)
{
	struct process *root = CONTAINER_OF(target, struct process, target);
	int r = describe(root, request);

	if (r < 0 || base->mode != WATCH_OUTERMOST)
		return r;
	root->opening = true;
	root->open_is_over = false;
	root->n_requests++;
	return 0;
}

static bool has_gone(struct watch *base, struct target *target)
{
	const struct process_table *table = (struct process_table *)base;
	struct process *root = CONTAINER_OF(target, struct process, target);

	process_check(root);
	if (!root->dead || process_may_have_descendants(root))
		return false;
	/* It may have left a child that we have yet to hear of. */
	return base->mode != WATCH_OUTERMOST ||
	       task_monitor_has_told_all(table->monitor, &table->listener);
}

static const char *note(const struct watch *base)
{
	const struct process_table *table = (const struct process_table *)base;
	const char *text = task_monitor_note(table->monitor);

	if (!text && table->n_unproven > 0)
		return "some processes were started unobserved, and may or may not belong to the "
		       "set";
	return text;
}

static HOT size_t n_lingering(const struct watch *base)
{
	const struct process_table *table = (const struct process_table *)base;
	size_t count = 0;

	if (process_table_can_gain_targets(table))
		return 0;
	for (const struct process *root = table->targets; root; root = root->next)
		count += root->reported && root->dead && !root->descendants;
	return count;
}

static HOT void save(const struct watch *base, struct buffer *out)
{
	process_table_save((const struct process_table *)base, out);
}

static int restore(struct process_table *table, const struct watch_state *saved,
                   struct error *error)
{
	int r = process_table_load(table, saved);

	if (r < 0)
		return r == -ENOMEM ? error_no_memory(error)
		                    : error_set(error, r, "the saved list of processes is damaged");
	/* Otherwise it was saved before its first scan, and has counted nothing. */
	table->has_baseline = saved->synced_until_usec > 0;
	if (table->has_baseline)
		task_monitor_resume(table->monitor, &table->listener, saved->synced_until_usec);
	return 0;
}

static int add_listed(struct process_table *table, pid_t pid, struct error *error)
{
	struct proc_stat stat = { 0 };
	int r = proc_read_listed_process(pid, &stat, error);

	if (r < 0)
		return r;
	return process_discover_target(table, &stat) < 0 ? error_no_memory(error) : 0;
}

static void process_watch_free(struct watch *base)
{
	struct process_table *table = (struct process_table *)base;

	task_monitor_unlisten(table->monitor, &table->listener);
	process_table_clear(table);
	free(table);
}

int process_watch_new(const struct watch *base, struct task_monitor *monitor,
                      const struct watch_state *saved, struct watch **ret, struct error *error)
{
	static const struct watch_kind kind = {
		.free = process_watch_free,
		.save = save,
		.sync = sync_watch,
		.has_gone = has_gone,
		.note = note,
		.n_lingering = n_lingering,
		.attached = attached,
		.fill_request = fill_request,
	};
	struct process_table *table = calloc(1, sizeof(*table));
	AUTO(watch) owner = (struct watch *)table;
	const struct set_config *config = base->config;
	int r = 0;

	if (!table)
		return error_no_memory(error);
	table->base = *base;
	table->base.kind = &kind;
	table->monitor = monitor;
	table->listener = (struct task_listener){
		.event = process_discover_event,
		.record = process_discover_record,
		.found = process_discover_found,
		.scanned = process_discover_scanned,
		.settle = on_settle,
		.wants_names = process_table_can_gain_targets(table),
	};
	if (task_monitor_listen(monitor, &table->listener) < 0)
		return error_no_memory(error);
	if (saved)
		r = restore(table, saved, error);
	for (size_t i = 0; !saved && r == 0 && config->scope == SCOPE_PID && i < config->n_pids;
	     i++)
		r = add_listed(table, config->pids[i], error);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(owner);
	return 0;
}
