#include "target/family.h"

#include <limits.h>

#include "target/roster.h"

struct process *families_find(const struct families *families, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, families->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct process *add(struct families *families, const struct proc_stat *stat, bool in_table)
{
	struct process *process = malloc(sizeof(*process));

	if (!process)
		return NULL;
	*process = (struct process){
		.target.id = { .kind = TARGET_PROCESS, .number = stat->start, .pid = stat->tid },
		.head = process,
		.in_table = in_table,
		.stack = stat->stack,
		.session = stat->session,
		.pidfd.fd = -1,
	};
	snprintf(process->target.name, sizeof(process->target.name), "%s", stat->name);
	if (in_table) {
		HASH_ADD(hh, families->by_pid, target.id.pid, sizeof(pid_t), process);
		if (!HASH_ADDED(process)) {
			free(process);
			return NULL;
		}
	}
	DL_APPEND(families->heads, process);
	return process;
}

struct process *families_add(struct families *families, const struct proc_stat *stat)
{
	return add(families, stat, true);
}

void families_forget(struct families *families, struct process *process)
{
	if (TAKE(process->in_table, false))
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table
		HASH_DELETE(hh, families->by_pid, process);
}

static struct process **list_of(struct families *families, const struct process *process)
{
	return process->head == process ? &families->heads : &process->head->members;
}

void families_remove(struct families *families, struct process *process)
{
	struct process **list = list_of(families, process);

	DL_DELETE(*list, process);
	families_forget(families, process);
	thread_map_clear(&process->elders);
	thread_map_clear(&process->uncovered);
	roster_free(process->roster);
	free(process);
}

void families_clear(struct families *families)
{
	struct process *head, *next_head, *member, *next;

	DL_FOREACH_SAFE (families->heads, head, next_head) {
		DL_FOREACH_SAFE (head->members, member, next)
			families_remove(families, member);
		families_remove(families, head);
	}
}

void families_move(struct families *families, struct process *process, struct process *head)
{
	struct process **list = list_of(families, process);

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): utlist's links are consistent
	DL_DELETE(*list, process);
	process->head = head;
	list = list_of(families, process);
	DL_APPEND(*list, process);
}

bool process_has_inherited(const struct process *member)
{
	const struct process *head = member->head;

	/* A child that was born before the listing and is not in it had died, leaving orphans. */
	return head->state != FAMILY_BARE && member->origin_usec >= head->listed_usec &&
	       !thread_map_has(&head->uncovered, member->origin);
}

void families_descend(struct families *families, struct process *child,
                      const struct process *parent, uint64_t born_usec)
{
	struct process *head = parent->head;

	if (head->state == FAMILY_NEW || head->state == FAMILY_BARE)
		return;
	child->origin = parent == head ? child->target.id.pid : parent->origin;
	child->origin_usec = parent == head ? born_usec : parent->origin_usec;
	families_move(families, child, head);
	if (head->state == FAMILY_ATTACHED && !process_has_inherited(child))
		families_move(families, child, child);
}

bool process_is_namesake(const struct process *kin, const struct proc_stat *orphan)
{
	return kin->target.id.number <= orphan->start && (!orphan->stack || !kin->stack) &&
	       strcmp(kin->target.name, orphan->name) == 0;
}

static bool is_original(const struct process *kin, const struct proc_stat *copy)
{
	if (copy->stack && copy->stack == kin->stack)
		return kin->target.id.number <= copy->start;
	return process_is_namesake(kin, copy) && kin->session == copy->session;
}

/*
 * Two things outlast a parent: a process that has made no exec is a copy of its ancestor, and only
 * the descendants of a session's leader are in its session.
 */
struct process *families_find_kin(const struct families *families, const struct proc_stat *orphan)
{
	struct process *leader = families_find(families, orphan->session);
	struct proc_stat parent;

	if (families->by_pid && proc_is_stray_copy(orphan))
		for (struct process *kin = families->by_pid; kin; kin = kin->hh.next)
			if (is_original(kin, orphan))
				return kin;
	if (!leader || proc_stat_read(orphan->parent, orphan->parent, &parent) < 0)
		return NULL;
	return parent.session != orphan->session ? leader : NULL;
}

int families_list_heirs(const struct families *families, const struct process *head,
                        uint64_t unheard_usec, struct roster *roster)
{
	roster->unheard_usec = unheard_usec;
	for (const struct process *member = head->members; member; member = member->next)
		if (!member->dead && process_has_inherited(member) &&
		    roster_add_process(roster, member->target.id.pid, member->target.id.number) < 0)
			return -ENOMEM;
	/* Heads young enough to be taken for unheard heirs are at the end of the list. */
	for (const struct process *other = families->heads->prev; other != families->heads;
	     other = other->prev) {
		if (proc_birth(other->target.id.number).latest_usec < unheard_usec)
			break;
		if (thread_map_add(&roster->strangers, other->target.id.pid) < 0)
			return -ENOMEM;
	}
	return thread_map_add_all(&roster->strangers, &head->elders)
	               ?: thread_map_add_all(&roster->strangers, &head->uncovered);
}

static HOT void save_map(const struct thread_map *map, struct buffer *out)
{
	snapshot_put(out, map->count);
	for (size_t i = 0; i < map->count; i++)
		snapshot_put(out, (uint64_t)map->tids[i]);
}

static int load_map(struct thread_map *map, struct snapshot *in)
{
	for (size_t n = snapshot_get_count(in); n > 0; n--)
		if (thread_map_add(map, (pid_t)snapshot_get_below(in, INT_MAX)) < 0)
			return -ENOMEM;
	return 0;
}

enum record {
	RECORD_END,
	RECORD_HEAD,
	RECORD_MEMBER,
	RECORD_COUNT,
};

static HOT void save_process(const struct process *process, struct buffer *out)
{
	SNAPSHOT_PUT(out, process->head == process ? RECORD_HEAD : RECORD_MEMBER,
	             process->target.id.pid, process->target.id.number, process->stack,
	             (uint32_t)process->session);
	snapshot_put_string(out, process->target.name);
	SNAPSHOT_PUT(out, process->in_table, process->since_usec, process->seen_usec,
	             process->origin, process->origin_usec, process->state, process->listed_usec,
	             process->detached, process->elders_usec);
	save_map(&process->elders, out);
	save_map(&process->uncovered, out);
}

static int load_process(struct families *families, struct snapshot *in, struct process *head)
{
	struct proc_stat stat = { 0 };
	struct process *process;
	bool in_table;

	stat.tid = (pid_t)snapshot_get_below(in, INT_MAX);
	stat.start = snapshot_get(in);
	stat.stack = snapshot_get(in);
	stat.session = (pid_t)snapshot_get(in);
	snprintf(stat.name, sizeof(stat.name), "%s", snapshot_get_string(in) ?: "");
	in_table = snapshot_get_below(in, 2);
	if (in->failed || (in_table ? families_find(families, stat.tid) != NULL : head != NULL))
		return -EBADMSG;
	process = add(families, &stat, in_table);
	if (!process)
		return -ENOMEM;
	if (head)
		families_move(families, process, head);
	process->since_usec = snapshot_get(in);
	process->seen_usec = snapshot_get(in);
	process->origin = (pid_t)snapshot_get_below(in, INT_MAX);
	process->origin_usec = snapshot_get(in);
	process->state = snapshot_get_below(in, head ? FAMILY_NEW + 1 : FAMILY_STATE_COUNT);
	process->listed_usec = snapshot_get(in);
	process->detached = snapshot_get_below(in, 2);
	process->elders_usec = snapshot_get(in);
	return load_map(&process->elders, in) ?: load_map(&process->uncovered, in);
}

HOT void families_save(const struct families *families, struct buffer *out)
{
	for (const struct process *head = families->heads; head; head = head->next) {
		save_process(head, out);
		for (const struct process *member = head->members; member; member = member->next)
			save_process(member, out);
	}
	snapshot_put(out, RECORD_END);
}

int families_load(struct families *families, struct snapshot *in)
{
	for (enum record record; (record = snapshot_get_below(in, RECORD_COUNT)) != RECORD_END;) {
		struct process *head = families->heads ? families->heads->prev : NULL;
		int r;

		if (record == RECORD_MEMBER && (!head || head->state == FAMILY_NEW))
			return -EBADMSG;
		r = load_process(families, in, record == RECORD_MEMBER ? head : NULL);
		if (r < 0)
			return r;
	}
	return in->failed ? -EBADMSG : 0;
}
