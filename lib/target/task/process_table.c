#include "target/task/process_table.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>

/* If records are lost all the time, counters still stay open for this long. */
#define REOPEN_PAUSE_USEC USEC_PER_SEC
/* How long counters have, after a loss, to show that they still run. */
#define TRIAL_USEC (100 * USEC_PER_MSEC)

struct process *process_table_find(const struct process_table *table, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, table->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct process *add(struct process_table *table, const struct proc_stat *stat, bool hashed)
{
	struct process *process = malloc(sizeof(*process));

	if (!process)
		return NULL;
	*process = (struct process){
		.target.id = { .kind = TARGET_PROCESS, .number = stat->start, .pid = stat->tid },
		.table = table,
		.role = PROCESS_OUTSIDER,
		.hashed = hashed,
		.added_usec = boot_usec(),
		.pidfd.fd = -1,
	};
	proc_copy_name(process->target.name, stat->name);
	if (hashed) {
		HASH_ADD(hh, table->by_pid, target.id.pid, sizeof(pid_t), process);
		if (!HASH_ADDED(process)) {
			free(process);
			return NULL;
		}
	}
	DL_APPEND(table->others, process);
	return process;
}

struct process *process_table_add(struct process_table *table, const struct proc_stat *stat)
{
	return add(table, stat, true);
}

static struct process **list_of(const struct process *process)
{
	if (process->role == PROCESS_DESCENDANT)
		return &process->root->descendants;
	return process->root ? &process->table->targets : &process->table->others;
}

void process_set_role(struct process *process, enum process_role role, struct process *root)
{
	struct process **list = list_of(process);

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): utlist's links are consistent
	DL_DELETE(*list, process);
	process->role = role;
	process->root = role == PROCESS_TARGET ? process : root;
	list = list_of(process);
	DL_APPEND(*list, process);
	if (process->root && !process->root->reported)
		process_enqueue(process->root);
}

void process_set_unproven(struct process *process, bool unproven)
{
	process->table->n_unproven += unproven;
	process->table->n_unproven -= TAKE(process->unproven, unproven);
}

void process_table_doubt_unknown(struct process_table *table)
{
	for (struct process *process = table->others; process; process = process->next) {
		if (process->role != PROCESS_UNKNOWN || process->unproven)
			continue;
		process_set_unproven(process, true);
		watch_tell_unreported(&table->base);
	}
}

void process_dequeue(struct process *process)
{
	if (process->queue_prev)
		DL_DELETE2(process->table->queue, process, queue_prev, queue_next);
	process->queue_prev = NULL;
}

void process_enqueue(struct process *process)
{
	struct process_table *table = process->table;

	if (process->queue_prev && !process->dead && !process->open_is_over)
		return;
	process_dequeue(process);
	process->queued_usec = boot_usec();
	DL_APPEND2(table->queue, process, queue_prev, queue_next);
}

static void close_pidfd(struct process *process)
{
	if (process->pidfd.fd >= 0)
		task_monitor_fd_share(process->table->monitor)->used--;
	poller_item_close(&process->pidfd);
}

void process_mark_dead(struct process *process)
{
	if (TAKE(process->dead, true))
		return;
	close_pidfd(process);
	process_enqueue(process);
	if (process->root && process->root->dead)
		task_monitor_wake(process->table->monitor);
}

static void on_pidfd(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	process_mark_dead(userdata);
}

/* Without one, exit events and scans say when to ask /proc instead. */
void process_open_pidfd(struct process *process)
{
	const struct target_id *id = &process->target.id;
	struct process_table *table = process->table;
	struct fd_share *share = task_monitor_fd_share(table->monitor);
	struct proc_stat stat = { 0 };

	if (process->dead || !fd_share_take(share, 1))
		return;
	process->pidfd.fd = (int)syscall(SYS_pidfd_open, id->pid, 0);
	if (process->pidfd.fd < 0)
		share->used--;
	else if (proc_find_process(id->pid, id->number, &stat) < 0 ||
	         poller_add(table->base.poller, &process->pidfd, 0, on_pidfd, process) < 0)
		close_pidfd(process);
}

int process_check(struct process *process)
{
	struct pollfd pidfd = { .fd = process->pidfd.fd, .events = POLLIN };
	const struct target_id *id = &process->target.id;
	struct proc_stat stat = { 0 };
	int r;

	if (process->dead)
		return 0;
	if (pidfd.fd >= 0)
		r = poll(&pidfd, 1, 0) > 0 ? -ESRCH : 0;
	else
		r = proc_find_process(id->pid, id->number, &stat);
	if (r == 0 && stat.zombie && !TAKE(process->leaderless, true)) {
		/* Look again once the exits of its threads are sure to be heard. */
		process->table->listener.wants_threads = true;
		task_monitor_update(process->table->monitor);
		r = proc_find_process(id->pid, id->number, &stat);
	}
	if (r == -ESRCH)
		process_mark_dead(process);
	return r == -ESRCH ? 0 : r;
}

static void unhash(struct process *process)
{
	close_pidfd(process);
	if (TAKE(process->hashed, false))
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the hash
		HASH_DELETE(hh, process->table->by_pid, process);
}

static void process_free(struct process *process)
{
	struct process **list = list_of(process);

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): utlist's links are consistent
	DL_DELETE(*list, process);
	unhash(process);
	process_dequeue(process);
	process_set_unproven(process, false);
	side_band_follower_clear(&process->follower);
	free(process->target.cgroup);
	free(process);
}

bool process_may_have_descendants(const struct process *root)
{
	if (root->descendants)
		return true;
	if (process_table_can_gain_targets(root->table) ||
	    !(root->restored || root->n_requests > 0))
		return false;
	for (const struct process *other = root->table->others; other; other = other->next)
		if (other->role == PROCESS_UNKNOWN && !other->unproven)
			return true;
	return false;
}

void process_remove(struct process *process)
{
	struct process_table *table = process->table;
	struct process *root = process->root;

	process->dead = true;
	unhash(process);
	/* It may have been all that kept them. */
	if (process->role == PROCESS_UNKNOWN && !process_table_can_gain_targets(table))
		for (struct process *target = table->targets; target; target = target->next)
			if (!target->hashed) {
				process_enqueue(target);
				task_monitor_wake(table->monitor);
			}
	if (process != root)
		process_free(process);
	if (!root || root->hashed || process_may_have_descendants(root))
		return;
	if (root->reported || root->restored)
		process_table_doubt_unknown(table);
	if (root->reported)
		watch_tell(&table->base, ended, &root->target);
	else if (!root->restored)
		watch_tell_unreported(&table->base);
	else if (root->must_reopen)
		watch_tell_missed_any(&table->base);
	process_free(root);
}

void process_table_clear(struct process_table *table)
{
	struct process *root, *process, *next_root, *next;

	DL_FOREACH_SAFE (table->targets, root, next_root) {
		DL_FOREACH_SAFE (root->descendants, process, next)
			process_free(process);
		process_free(root);
	}
	DL_FOREACH_SAFE (table->others, process, next)
		process_free(process);
}

static void reopen(struct process *root)
{
	if (!root->reported) {
		root->must_reopen |= root->restored;
		return;
	}
	root->fresh_usec = boot_usec();
	root->unrecorded = false;
	process_table_doubt_unknown(root->table);
	watch_tell_detached(&root->table->base, &root->target);
}

void process_table_reopen_older(struct process_table *table, uint64_t usec)
{
	/* Only there do children inherit counters. */
	if (table->base.mode != WATCH_OUTERMOST)
		return;
	for (struct process *root = table->targets; root; root = root->next)
		if (root->fresh_usec <= usec)
			reopen(root);
}

void process_table_lose_records(struct process_table *table)
{
	process_table_doubt_unknown(table);
	for (struct process *root = table->targets; root; root = root->next) {
		if (root->dead && !root->descendants)
			continue;
		if (!root->reported) {
			reopen(root);
			continue;
		}
		if (!root->unrecorded)
			root->unrecorded_usec = boot_usec();
		root->unrecorded = table->has_unrecorded = true;
		root->on_trial = false;
	}
}

/*
 * A reopen costs a running process some counts. Counters that an exec took away stand still, unless
 * a child has them too. So those of a childless process that go on running may stay.
 */
static void judge_unrecorded(struct process *root)
{
	struct process_table *table = root->table;
	uint64_t due = root->fresh_usec + REOPEN_PAUSE_USEC;

	/* One that is on trial had no old thread, and cannot gain one. */
	if (!root->descendants &&
	    (root->dead || (!root->on_trial &&
	                    proc_has_thread_from_before(root->target.id.pid, root->fresh_usec)))) {
		root->unrecorded = false;
		return;
	}
	if (!root->descendants && !root->on_trial && table->n_unproven == 0) {
		root->on_trial = true;
		/* This call only takes the reading that the next one compares with. */
		watch_ask_has_run(&table->base, &root->target);
	}
	if (root->on_trial)
		due = MAX(due, root->unrecorded_usec + TRIAL_USEC);
	if (root->opening)
		return;
	if (boot_usec() < due)
		table->listener.wake_usec = MIN(table->listener.wake_usec, due);
	else if (root->on_trial && watch_ask_has_run(&table->base, &root->target))
		root->unrecorded = false;
	else
		reopen(root);
}

int process_table_reopen_unrecorded(struct process_table *table, struct slice slice)
{
	bool some_wait = false;

	watch_tell_missed_any(&table->base);
	for (struct process *root = table->targets; root; root = root->next) {
		if (!root->unrecorded)
			continue;
		judge_unrecorded(root);
		some_wait |= root->unrecorded;
		if (!root->unrecorded && slice_is_over(slice))
			return 1;
	}
	table->has_unrecorded = some_wait;
	return 0;
}

void process_reopen(struct process *root)
{
	/* What a scan took for its child may be another target's orphan, with those counters. */
	if (root->is_ancestor && root->descendants)
		process_table_reopen_older(root->table, UINT64_MAX);
	else
		reopen(root);
}

static HOT void save_process(const struct process *process, bool must_reopen, struct buffer *out)
{
	struct watch_state_task task = {
		.pid = process->target.id.pid,
		.start = process->target.id.number,
		.role = process->role,
		.exited = !process->hashed,
		.reported = process->reported || process->restored,
		.must_reopen = process->must_reopen || process->unrecorded || must_reopen,
		.unproven = process->unproven,
		.is_ancestor = process->is_ancestor,
	};

	for (const struct process *child = process->descendants; process->opening && child;
	     child = child->next)
		task.must_reopen |= child->born_in_open && !child->dead;
	memcpy(task.name, process->target.name, sizeof(task.name));
	watch_state_put_task(out, &task);
}

HOT void process_table_save(const struct process_table *table, struct buffer *out)
{
	bool reopen_all = false;

	for (const struct process *root = table->queue; root; root = root->queue_next)
		reopen_all |= root->may_have_inherited && table->base.mode == WATCH_OUTERMOST;
	for (const struct process *root = table->targets; root; root = root->next) {
		save_process(root, reopen_all, out);
		for (const struct process *child = root->descendants; child; child = child->next)
			save_process(child, false, out);
	}
	for (const struct process *other = table->others; other; other = other->next)
		if (other->role == PROCESS_UNKNOWN || other->is_ancestor || other->unproven)
			save_process(other, false, out);
	watch_state_put_end(out, table->listener.synced_until_usec, table->youngest.start,
	                    table->youngest.pid);
}

static int load_process(struct process_table *table, const struct watch_state_task *task)
{
	struct proc_stat stat = { .tid = task->pid, .start = task->start };
	struct process *process;

	if (!task->exited && process_table_find(table, task->pid))
		return -EBADMSG;
	memcpy(stat.name, task->name, sizeof(task->name));
	process = add(table, &stat, !task->exited);
	if (!process)
		return -ENOMEM;
	process->dead = task->exited;
	process->restored = task->reported;
	process->must_reopen = task->must_reopen;
	process->is_ancestor = task->is_ancestor;
	process_set_unproven(process, task->unproven);
	process_set_role(process, task->role,
	                 task->role == PROCESS_DESCENDANT ? table->targets->prev : NULL);
	return 0;
}

int process_table_load(struct process_table *table, const struct watch_state *saved)
{
	int r = 0;

	table->youngest = (struct proc_birth){ saved->youngest_start, saved->youngest_pid };
	for (size_t i = 0; r == 0 && i < saved->n_tasks; i++)
		r = load_process(table, &saved->tasks[i]);
	for (size_t i = 0; r == 0 && i < saved->n_others; i++)
		r = load_process(table, &saved->others[i]);
	return r;
}
