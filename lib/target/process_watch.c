#include "target/process_watch.h"

#include <poll.h>
#include <sys/syscall.h>

#include "target/roster.h"

static void enqueue(struct process_link **queue, struct process_link *link)
{
	if (link->prev)
		DL_DELETE(*queue, link);
	link->usec = boot_usec();
	DL_APPEND(*queue, link);
}

static void dequeue(struct process_link **queue, struct process_link *link)
{
	if (link->prev)
		DL_DELETE(*queue, link);
	link->prev = NULL;
}

static void report_later(struct process *process)
{
	if (!process->to_report.prev)
		enqueue(&process->watch->to_report, &process->to_report);
}

static void settle_later(struct process *process)
{
	enqueue(&process->watch->to_settle, &process->to_settle);
	hub_wake(process->watch->base.hub);
}

static void close_pidfd(struct process *process)
{
	if (process->pidfd.fd >= 0)
		hub_refund_pidfd(process->watch->base.hub);
	poller_item_close(&process->pidfd);
}

struct process *process_watch_add(struct process_watch *watch, const struct proc_stat *stat,
                                  uint64_t since_usec)
{
	struct process *process = families_add(&watch->families, stat);

	if (!process)
		return NULL;
	process->watch = watch;
	process->since_usec = since_usec;
	process->seen_usec = boot_usec();
	report_later(process);
	if (stat->zombie)
		process_check(process);
	return process;
}

void process_rename(struct process *process, const char *name)
{
	struct target *target = &process->target;

	if (strncmp(target->name, name, sizeof(target->name) - 1) == 0)
		return;
	snprintf(target->name, sizeof(target->name), "%s", name);
	if (process->reported_usec)
		watch_tell(&process->watch->base, renamed, target);
}

void process_mark_dead(struct process *process)
{
	if (TAKE(process->dead, true))
		return;
	close_pidfd(process);
	settle_later(process);
}

int process_check(struct process *process)
{
	struct pollfd pidfd = { .fd = process->pidfd.fd, .events = POLLIN };
	struct hub_listener *listener = &process->watch->listener;
	struct proc_stat stat = { 0 };
	int r;

	if (process->dead)
		return 0;
	if (pidfd.fd >= 0)
		r = poll(&pidfd, 1, 0) > 0 ? -ESRCH : 0;
	else
		r = proc_find_process(process->target.id.pid, process->target.id.number, &stat);
	if (r == 0 && pidfd.fd < 0 && stat.zombie && !TAKE(process->leaderless, true)) {
		/* Look again once the exits of its threads are sure to be heard. */
		listener->wants_threads = true;
		hub_update(process->watch->base.hub);
		r = proc_find_process(process->target.id.pid, process->target.id.number, &stat);
	}
	if (r == -ESRCH)
		process_mark_dead(process);
	return r == -ESRCH ? 0 : r;
}

static void discard(struct process *process)
{
	struct process_watch *watch = process->watch;

	dequeue(&watch->to_report, &process->to_report);
	dequeue(&watch->to_settle, &process->to_settle);
	if (process->reported_usec)
		watch_tell(&watch->base, ended, &process->target);
	families_remove(&watch->families, process);
}

static void end_if_extinct(struct process *head)
{
	if (!head->in_table && !head->members)
		discard(head);
}

void process_evict(struct process *process)
{
	struct process *head = process->head;

	process->dead = true;
	close_pidfd(process);
	families_forget(&process->watch->families, process);
	if (process != head)
		discard(process);
	end_if_extinct(head);
}

static void make_head(struct process *process)
{
	families_move(&process->watch->families, process, process);
	report_later(process);
}

void process_reopen(struct process *head)
{
	head->detached = true;
	report_later(head);
}

void process_detach(struct process *process, uint64_t usec)
{
	struct process *head = process->head;

	if (!proc_privileged_exec_detaches())
		return;
	if (head->reported_usec && usec >= head->reported_usec)
		watch_tell(&head->watch->base, missed, &head->target);
	if (process != head) {
		/* Opening the whole family again would leave a gap in the counts of the rest. */
		make_head(process);
		end_if_extinct(head);
	} else if (process->state != FAMILY_NEW && usec >= process->reported_usec) {
		process_reopen(process);
	}
}

static void on_pidfd(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	process_mark_dead(userdata);
}

/* Without one, exit events and scans say when to ask /proc instead. */
static void open_pidfd(struct process *process)
{
	const struct target_id *id = &process->target.id;
	struct watch_hub *hub = process->watch->base.hub;
	struct proc_stat stat = { 0 };

	if (process->dead || !hub_charge_pidfd(hub))
		return;
	process->pidfd.fd = (int)syscall(SYS_pidfd_open, id->pid, 0);
	if (process->pidfd.fd < 0)
		hub_refund_pidfd(hub);
	else if (proc_find_process(id->pid, id->number, &stat) < 0 ||
	         poller_add(hub_poller(hub), &process->pidfd, 0, on_pidfd, process) < 0)
		close_pidfd(process);
}

static void report(struct process *process)
{
	struct watch *base = &process->watch->base;

	if (process->head != process)
		return;
	if (!process->reported_usec) {
		open_pidfd(process);
		if (process->pidfd.fd < 0)
			process_check(process);
		if (process->dead && !process->members)
			return;
		if (process->state == FAMILY_NEW)
			process->state =
			        base->mode == WATCH_OUTERMOST ? FAMILY_ATTACHING : FAMILY_BARE;
		process->reported_usec = boot_usec();
		watch_tell(base, appeared, &process->target);
	}
	if (process->state != FAMILY_ATTACHING && TAKE(process->detached, false))
		watch_tell(base, detached, &process->target);
}

/* Every fork from before the counters were open has been heard of by now. */
static void judge(struct process *head)
{
	struct process *member, *next;

	DL_FOREACH_SAFE (head->members, member, next)
		if (!process_has_inherited(member))
			make_head(member);
	if (head->state == FAMILY_JUDGING)
		head->state = FAMILY_ATTACHED;
	/* Later scans must not take them for heirs; and a reused pid may well be one. */
	if (head->uncovered.count > 0) {
		thread_map_clear(&head->elders);
		head->elders = TAKE(head->uncovered, (struct thread_map){ 0 });
		head->elders_usec = head->to_settle.usec;
	}
}

static void settle_process(struct process *process)
{
	if (process->state == FAMILY_JUDGING || process->state == FAMILY_BARE)
		judge(process);
	/* Its counters may have covered a stray orphan, whose counts will have a gap. */
	if (process->dead && process->detached && process->reported_usec)
		report(process);
	if (process->dead)
		process_evict(process);
}

static int on_settle(struct hub_listener *listener, struct slice slice)
{
	struct process_watch *watch = CONTAINER_OF(listener, struct process_watch, listener);

	do {
		struct process_link *link = watch->to_settle;

		if (link && link->usec <= listener->horizon_usec) {
			dequeue(&watch->to_settle, link);
			settle_process(CONTAINER_OF(link, struct process, to_settle));
			continue;
		}
		/* Events that are still queued may show a new head to be an heir. */
		link = watch->to_report;
		if (!link || (!listener->caught_up && link->usec > listener->horizon_usec)) {
			if (!link)
				watch_tell_synced(&watch->base);
			return 0;
		}
		dequeue(&watch->to_report, link);
		report(CONTAINER_OF(link, struct process, to_report));
	} while (!slice_is_over(slice));
	return 1;
}

static void attached(UNUSED struct watch *base, struct target *target,
                     const struct thread_map *children)
{
	struct process *head = CONTAINER_OF(target, struct process, target);

	if (head->state != FAMILY_ATTACHING)
		return;
	head->state = children ? FAMILY_JUDGING : FAMILY_BARE;
	head->listed_usec = head->roster ? head->roster->listed_usec : 0;
	roster_free(TAKE_PTR(head->roster));
	/* Should one not fit, its birth before the listing nearly always tells as much. */
	for (size_t i = 0; children && i < children->count; i++)
		thread_map_add(&head->uncovered, children->tids[i]);
	if (head->detached)
		report_later(head);
	settle_later(head);
}

static int fill_roster(struct watch *base, struct target *target, struct roster *roster)
{
	struct process_watch *watch = (struct process_watch *)base;
	struct process *head = CONTAINER_OF(target, struct process, target);
	uint64_t now = boot_usec();

	if (roster_add_process(roster, target->id.pid, target->id.number) < 0)
		return -ENOMEM;
	if (base->mode != WATCH_OUTERMOST)
		return 0;
	roster->with_children = true;
	if (head->state == FAMILY_JUDGING || head->state == FAMILY_ATTACHED)
		return families_list_heirs(&watch->families, head,
		                           hub_has_told_all(base->hub, &watch->listener)
		                                   ? now
		                                   : watch->listener.horizon_usec,
		                           roster);
	head->state = FAMILY_ATTACHING;
	roster_free(TAKE(head->roster, roster_ref(roster)));
	return 0;
}

static bool has_gone(struct watch *base, struct target *target)
{
	const struct process_watch *watch = (struct process_watch *)base;
	struct process *head = CONTAINER_OF(target, struct process, target);

	process_check(head);
	if (!head->dead || head->members)
		return false;
	/* It may have left an heir that we have yet to hear of. */
	return head->state == FAMILY_BARE || hub_has_told_all(base->hub, &watch->listener);
}

static const char *note(const struct watch *base)
{
	return hub_note(base->hub);
}

static HOT void save(const struct watch *base, struct buffer *out)
{
	const struct process_watch *watch = (const struct process_watch *)base;

	snapshot_put(out, watch->listener.horizon_usec);
	families_save(&watch->families, out);
}

static int restore(struct process_watch *watch, struct snapshot *saved, struct error *error)
{
	int r;

	watch->listener.horizon_usec = snapshot_get_below(saved, boot_usec() + 1);
	watch->listener.blind = true;
	r = families_load(&watch->families, saved);
	if (r < 0)
		return r == -ENOMEM ? error_no_memory(error)
		                    : error_set(error, r, "the saved list of processes is damaged");
	for (struct process *head = watch->families.heads; head; head = head->next) {
		head->watch = watch;
		head->dead = !head->in_table;
		for (struct process *member = head->members; member; member = member->next)
			member->watch = watch;
		report_later(head);
		if (head->dead || head->state == FAMILY_JUDGING || head->state == FAMILY_BARE)
			enqueue(&watch->to_settle, &head->to_settle);
	}
	return 0;
}

static int add_listed(struct process_watch *watch, pid_t pid, struct error *error)
{
	struct proc_stat stat = { 0 };
	pid_t owner = pid;
	int r = proc_process_of(pid, &owner) ?: proc_stat_read(pid, pid, &stat);

	if (r == -ESRCH)
		return error_set(
		        error, r,
		        "there is no process %d; in a config, \"process\" follows one by name",
		        pid);
	if (r < 0)
		return error_set(error, r, "cannot read /proc/%d: %s", pid, strerror(-r));
	if (owner != pid)
		return error_set(error, -ESRCH,
		                 "%d is a thread of process %d; use \"tid = %d\" or \"pid = %d\"",
		                 pid, owner, pid, owner);
	if (proc_stat_has_ended(&stat))
		return error_set(error, -ESRCH, "process %d has exited", pid);
	return process_watch_add(watch, &stat, boot_usec()) ? 0 : error_no_memory(error);
}

static void process_watch_free(struct watch *base)
{
	struct process_watch *watch = (struct process_watch *)base;

	hub_unlisten(base->hub, &watch->listener);
	for (struct process *head = watch->families.heads; head; head = head->next)
		close_pidfd(head);
	families_clear(&watch->families);
	free(watch);
}

int process_watch_new(const struct watch *base, struct snapshot *saved, struct watch **ret,
                      struct error *error)
{
	static const struct watch_kind kind = {
		.free = process_watch_free,
		.save = save,
		.has_gone = has_gone,
		.note = note,
		.attached = attached,
		.fill_roster = fill_roster,
	};
	struct process_watch *watch = calloc(1, sizeof(*watch));
	AUTO(watch) owner = (struct watch *)watch;
	const struct set_config *config = base->config;
	int r = 0;

	if (!watch)
		return error_no_memory(error);
	watch->base = *base;
	watch->base.kind = &kind;
	watch->listener = (struct hub_listener){
		.event = process_discover_event,
		.found = process_discover_found,
		.scanned = process_discover_scanned,
		.settle = on_settle,
		.wants_names = config->scope == SCOPE_PROCESS || base->mode != WATCH_OUTERMOST,
		.horizon_usec = boot_usec(),
	};
	hub_listen(base->hub, &watch->listener);
	if (saved)
		r = restore(watch, saved, error);
	for (size_t i = 0; !saved && r == 0 && config->scope == SCOPE_PID && i < config->n_pids;
	     i++)
		r = add_listed(watch, config->pids[i], error);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(owner);
	return 0;
}
