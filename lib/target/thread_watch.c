/*
 * The threads of a `tid` list, or of the processes that an inner watch reports. Linux 5.15 has no
 * pidfd for a thread, so whatever hints at a change queues a look at /proc, which decides.
 */
#include <limits.h>

#include "base/hash.h"
#include "target/hub.h"
#include "target/watch_kind.h"

/* How often scans review a process's threads, for the names and exits that they cannot see. */
#define REVIEW_USEC (2 * USEC_PER_SEC)

struct thread {
	struct target target;
	/* NULL in a `tid` list. */
	struct group *group;
	bool reported;
	/* Whether the id has its start time. */
	bool identified;
	bool detached;
	/* Its user has been told so, even if a thread that execs has taken its tid since. */
	bool gone;
	struct thread *prev, *next;
	struct thread *queue_prev, *queue_next;
	UT_hash_handle hh;
};

/* A process. It stays for as long as it has threads. */
struct group {
	pid_t pid;
	bool ended;
	bool had_threads;
	/* For a leader that has yet to be listed. */
	bool leader_detached;
	/* Since the last review. */
	bool has_run;
	uint64_t review_due_usec;
	struct thread *threads;
	struct group *queue_prev, *queue_next;
	UT_hash_handle hh;
};

struct thread_watch {
	struct watch base;
	struct hub_listener listener;
	struct watch *processes;
	struct thread *by_tid, *to_look_at;
	struct group *by_pid, *to_list;
	bool incomplete;
};

#define ENQUEUE(queue, item)                                                                       \
	do {                                                                                       \
		if (!(item)->queue_prev)                                                           \
			DL_APPEND2(queue, item, queue_prev, queue_next);                           \
	} while (0)

#define DEQUEUE(queue, item)                                                                       \
	do {                                                                                       \
		if ((item)->queue_prev)                                                            \
			DL_DELETE2(queue, item, queue_prev, queue_next);                           \
		(item)->queue_prev = NULL;                                                         \
	} while (0)

static struct thread *find_thread(const struct thread_watch *watch, pid_t tid)
{
	struct thread *thread;

	HASH_FIND(hh, watch->by_tid, &tid, sizeof(tid), thread);
	return thread;
}

static struct group *find_group(const struct thread_watch *watch, pid_t pid)
{
	struct group *group;

	HASH_FIND(hh, watch->by_pid, &pid, sizeof(pid), group);
	return group;
}

static struct thread *add_thread(struct thread_watch *watch, pid_t pid, pid_t tid)
{
	struct thread *thread = calloc(1, sizeof(*thread));

	if (!thread)
		return NULL;
	thread->target.id = (struct target_id){ .kind = TARGET_THREAD, .pid = pid, .tid = tid };
	HASH_ADD(hh, watch->by_tid, target.id.tid, sizeof(tid), thread);
	if (!HASH_ADDED(thread)) {
		free(thread);
		return NULL;
	}
	ENQUEUE(watch->to_look_at, thread);
	return thread;
}

static void drop_group_if_done(struct thread_watch *watch, struct group *group)
{
	if (!group->ended || group->threads)
		return;
	DEQUEUE(watch->to_list, group);
	HASH_DELETE(hh, watch->by_pid, group);
	free(group);
}

static void remove_thread(struct thread_watch *watch, struct thread *thread)
{
	if (thread->reported)
		watch_tell(&watch->base, ended, &thread->target);
	DEQUEUE(watch->to_look_at, thread);
	HASH_DELETE(hh, watch->by_tid, thread);
	if (thread->group) {
		DL_DELETE(thread->group->threads, thread);
		drop_group_if_done(watch, thread->group);
	}
	free(thread);
}

static int notice_thread(struct thread_watch *watch, struct group *group, pid_t tid)
{
	struct thread *thread = find_thread(watch, tid);

	group->had_threads |= tid != group->pid;
	if (thread && thread->group == group) {
		if (!thread->reported)
			ENQUEUE(watch->to_look_at, thread);
		return 0;
	}
	if (thread)
		remove_thread(watch, thread);
	thread = add_thread(watch, group->pid, tid);
	if (!thread)
		return -ENOMEM;
	thread->group = group;
	DL_APPEND(group->threads, thread);
	return 0;
}

/* Queues a look at the threads that have come or gone, and at the leader, which may be a zombie. */
static int list_group(struct thread_watch *watch, struct group *group)
{
	AUTO_CLEAR(thread_map) threads = { 0 };
	int r = group->ended ? 0 : thread_map_add_process(&threads, group->pid);

	DEQUEUE(watch->to_list, group);
	for (struct thread *thread = group->threads; thread; thread = thread->next)
		if (thread->target.id.tid == group->pid ||
		    !thread_map_has(&threads, thread->target.id.tid))
			ENQUEUE(watch->to_look_at, thread);
	for (size_t i = 0; r == 0 && i < threads.count; i++)
		r = notice_thread(watch, group, threads.tids[i]);
	return r == -ESRCH ? 0 : r;
}

static int look_at(struct thread_watch *watch, struct thread *thread)
{
	struct target *target = &thread->target;
	struct proc_stat stat;
	bool renamed;
	int r = proc_stat_read(target->id.pid, target->id.tid, &stat);

	DEQUEUE(watch->to_look_at, thread);
	if (r < 0 && r != -ESRCH)
		return r;
	if (r < 0 || stat.zombie || thread->gone ||
	    (thread->identified && stat.start != target->id.number)) {
		/* The tid may be another thread's by now. */
		if (r == 0 && !stat.zombie && thread->group)
			ENQUEUE(watch->to_list, thread->group);
		remove_thread(watch, thread);
		return 0;
	}
	target->id.number = stat.start;
	thread->identified = true;
	renamed = strncmp(target->name, stat.name, sizeof(target->name) - 1) != 0;
	snprintf(target->name, sizeof(target->name), "%s", stat.name);
	if (!TAKE(thread->reported, true))
		watch_tell(&watch->base, appeared, target);
	else if (renamed)
		watch_tell(&watch->base, renamed, target);
	if (thread->group && target->id.tid == target->id.pid)
		thread->detached |= TAKE(thread->group->leader_detached, false);
	if (TAKE(thread->detached, false))
		watch_tell(&watch->base, detached, target);
	return 0;
}

static void detach_leader(struct thread_watch *watch, pid_t pid)
{
	struct thread *leader = find_thread(watch, pid);
	struct group *group = find_group(watch, pid);

	if (leader && leader->reported) {
		leader->detached = true;
		ENQUEUE(watch->to_look_at, leader);
	} else if (group) {
		group->leader_detached = true;
	}
}

static void look_at_threads(struct thread_watch *watch, struct group *group)
{
	for (struct thread *thread = group->threads; thread; thread = thread->next)
		ENQUEUE(watch->to_look_at, thread);
}

/* A thread that execs takes over the leader's tid and start time, but not its counters. */
static void on_exec(struct thread_watch *watch, struct group *group, pid_t pid)
{
	if (group) {
		look_at_threads(watch, group);
		ENQUEUE(watch->to_list, group);
		if (TAKE(group->had_threads, false))
			detach_leader(watch, pid);
	} else if (!watch->processes) {
		for (struct thread *thread = watch->by_tid; thread; thread = thread->hh.next)
			if (thread->target.id.pid == pid)
				ENQUEUE(watch->to_look_at, thread);
		if (find_thread(watch, pid) &&
		    (proc_exec_was_privileged(pid) > 0 || proc_ids_differ(pid)))
			detach_leader(watch, pid);
	}
}

static int on_event(struct hub_listener *listener, struct task_event *event)
{
	struct thread_watch *watch = CONTAINER_OF(listener, struct thread_watch, listener);
	struct group *group = find_group(watch, event->pid);
	struct thread *thread = find_thread(watch, event->tid);

	if (thread)
		ENQUEUE(watch->to_look_at, thread);
	if (event->change == TASK_EXECED)
		on_exec(watch, group, event->pid);
	if (event->change == TASK_FORKED && group && !group->ended)
		return notice_thread(watch, group, event->tid);
	return 0;
}

static int on_found(struct hub_listener *listener, const struct census_entry *entry)
{
	struct thread_watch *watch = CONTAINER_OF(listener, struct thread_watch, listener);
	struct group *group = entry->changed ? find_group(watch, entry->stat.tid) : NULL;

	if (!group)
		return 0;
	if (entry->execed_with_threads && listener->blind)
		on_exec(watch, group, group->pid);
	group->has_run = true;
	ENQUEUE(watch->to_list, group);
	return 0;
}

static int on_scanned(struct hub_listener *listener)
{
	struct thread_watch *watch = CONTAINER_OF(listener, struct thread_watch, listener);
	uint64_t now = boot_usec();

	if (!watch->processes)
		for (struct thread *thread = watch->by_tid; thread; thread = thread->hh.next)
			ENQUEUE(watch->to_look_at, thread);
	for (struct group *group = watch->by_pid; group; group = group->hh.next) {
		if (now < group->review_due_usec)
			continue;
		group->review_due_usec = now + REVIEW_USEC;
		if (TAKE(group->has_run, false))
			look_at_threads(watch, group);
		if (group->had_threads || group->ended)
			ENQUEUE(watch->to_list, group);
	}
	return 0;
}

static int add_group(struct thread_watch *watch, pid_t pid)
{
	struct group *group = find_group(watch, pid);

	if (!group) {
		group = calloc(1, sizeof(*group));
		if (!group)
			return -ENOMEM;
		group->pid = pid;
		HASH_ADD(hh, watch->by_pid, pid, sizeof(pid), group);
		if (!HASH_ADDED(group)) {
			free(group);
			return -ENOMEM;
		}
	}
	group->ended = false;
	ENQUEUE(watch->to_list, group);
	return 0;
}

static int on_settle(struct hub_listener *listener, struct slice slice)
{
	struct thread_watch *watch = CONTAINER_OF(listener, struct thread_watch, listener);

	while (watch->to_list || watch->to_look_at) {
		int r = watch->to_list ? list_group(watch, watch->to_list)
		                       : look_at(watch, watch->to_look_at);

		if (r < 0 || slice_is_over(slice))
			return r < 0 ? r : 1;
	}
	if (!watch->processes || watch->processes->synced)
		watch_tell_synced(&watch->base);
	return 0;
}

static void on_process_appeared(void *userdata, struct target *process)
{
	struct thread_watch *watch = userdata;

	if (add_group(watch, process->id.pid) < 0)
		watch->incomplete = true;
}

static void on_process_ended(void *userdata, struct target *process)
{
	struct thread_watch *watch = userdata;
	struct group *group = find_group(watch, process->id.pid);

	if (!group)
		return;
	group->ended = true;
	look_at_threads(watch, group);
	drop_group_if_done(watch, group);
}

static void on_process_detached(void *userdata, struct target *process)
{
	detach_leader(userdata, process->id.pid);
}

static void on_process_missed(void *userdata, struct target *process)
{
	struct thread_watch *watch = userdata;
	struct thread *leader = find_thread(watch, process->id.pid);

	if (leader && leader->reported)
		watch_tell(&watch->base, missed, &leader->target);
}

static bool has_gone(struct watch *base, struct target *target)
{
	struct thread_watch *watch = (struct thread_watch *)base;
	struct thread *thread = CONTAINER_OF(target, struct thread, target);
	struct proc_stat stat;

	if (proc_find_thread(target->id.pid, target->id.tid, target->id.number, &stat) != -ESRCH)
		return false;
	thread->gone = true;
	ENQUEUE(watch->to_look_at, thread);
	hub_wake(base->hub);
	return true;
}

static const char *note(const struct watch *base)
{
	if (((const struct thread_watch *)base)->incomplete)
		return "memory ran out, and the threads of some processes are not followed";
	return hub_note(base->hub);
}

static HOT void save(const struct watch *base, struct buffer *out)
{
	const struct thread_watch *watch = (const struct thread_watch *)base;

	if (watch->processes) {
		watch_save(watch->processes, out);
		return;
	}
	snapshot_put(out, HASH_COUNT(watch->by_tid));
	for (const struct thread *thread = watch->by_tid; thread; thread = thread->hh.next)
		SNAPSHOT_PUT(out, thread->target.id.pid, thread->target.id.tid,
		             thread->target.id.number);
}

static int add_known(struct thread_watch *watch, pid_t pid, pid_t tid, uint64_t start,
                     struct error *error)
{
	struct thread *thread = add_thread(watch, pid, tid);

	if (!thread)
		return error_no_memory(error);
	thread->target.id.number = start;
	thread->identified = true;
	return 0;
}

static int restore_listed(struct thread_watch *watch, struct snapshot *saved, struct error *error)
{
	int r = 0;

	for (size_t n = snapshot_get_count(saved); r == 0 && n > 0 && !saved->failed; n--) {
		pid_t pid = (pid_t)snapshot_get_below(saved, INT_MAX);
		pid_t tid = (pid_t)snapshot_get_below(saved, INT_MAX);

		saved->failed |= find_thread(watch, tid) != NULL;
		r = add_known(watch, pid, tid, snapshot_get(saved), error);
	}
	return saved->failed ? error_set(error, -EBADMSG, "the saved list of threads is damaged")
	                     : r;
}

static int add_listed(struct thread_watch *watch, pid_t tid, struct error *error)
{
	struct proc_stat stat = { 0 };
	pid_t pid = 0;
	int r = proc_process_of(tid, &pid) ?: proc_stat_read(pid, tid, &stat);

	if (r == -ESRCH || stat.zombie)
		return error_set(error, -ESRCH, "there is no thread %d; \"ps -eT\" lists them",
		                 tid);
	if (r < 0)
		return error_set(error, r, "cannot read /proc/%d: %s", tid, strerror(-r));
	return add_known(watch, pid, tid, stat.start, error);
}

static void thread_watch_free(struct watch *base)
{
	static const struct watch_ops silent = { 0 };
	struct thread_watch *watch = (struct thread_watch *)base;
	struct group *group, *next;

	hub_unlisten(base->hub, &watch->listener);
	watch_free(watch->processes);
	base->ops = &silent;
	while (watch->by_tid)
		remove_thread(watch, watch->by_tid);
	HASH_ITER (hh, watch->by_pid, group, next) {
		group->ended = true;
		drop_group_if_done(watch, group);
	}
	free(watch);
}

static int populate(struct thread_watch *watch, struct snapshot *saved, struct error *error)
{
	static const struct watch_ops ops = {
		.appeared = on_process_appeared,
		.ended = on_process_ended,
		.detached = on_process_detached,
		.missed = on_process_missed,
	};
	const struct set_config *config = watch->base.config;
	int r = 0;

	if (config->scope != SCOPE_TID)
		return watch_new(watch->base.hub, config, WATCH_EACH, &ops, watch, saved,
		                 &watch->processes, error);
	if (saved)
		return restore_listed(watch, saved, error);
	for (size_t i = 0; r == 0 && i < config->n_pids; i++)
		r = add_listed(watch, config->pids[i], error);
	return r;
}

int thread_watch_new(const struct watch *base, struct snapshot *saved, struct watch **ret,
                     struct error *error)
{
	static const struct watch_kind kind = {
		.free = thread_watch_free, .save = save, .has_gone = has_gone, .note = note
	};
	struct thread_watch *watch = calloc(1, sizeof(*watch));
	AUTO(watch) owner = (struct watch *)watch;
	int r;

	if (!watch)
		return error_no_memory(error);
	watch->base = *base;
	watch->base.kind = &kind;
	r = populate(watch, saved, error);
	if (r < 0)
		return r;
	if (watch->processes)
		watch->processes->for_threads = true;
	/* Behind the inner watch, so that what it reports is settled in the same round. */
	watch->listener = (struct hub_listener){
		.event = on_event,
		.found = watch->processes ? on_found : NULL,
		.scanned = on_scanned,
		.settle = on_settle,
		.wants_threads = true,
		.wants_names = true,
	};
	hub_listen(base->hub, &watch->listener);
	*ret = TAKE_PTR(owner);
	return 0;
}
