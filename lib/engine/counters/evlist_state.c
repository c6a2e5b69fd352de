#include "engine/counters/evlist_state.h"

#include "base/hash.h"

static void save_evsel(const struct plan *plan, const struct evsel *evsel, struct buffer *out)
{
	const struct column *column = plan_column_of(plan, evsel);

	if (column)
		SNAPSHOT_PUT(out, (uint64_t)(column - plan->columns),
		             (uint64_t)evsel->tag - column->first_part);
	else
		snapshot_put(out, evsel->tag == TAG_CLOCK ? MEMBER_CLOCK : MEMBER_LEADER);
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		struct slot_state saved = { .id = slot->item.fd >= 0 ? slot->id : 0,
			                    .base = slot->base,
			                    .owed = slot->owed };

		buffer_add(out, &saved, sizeof(saved));
	}
}

static void save_group(const struct plan *plan, const struct evgroup *group, bool in_rotation,
                       struct buffer *out)
{
	/* A turn may end after this and before a kill. */
	bool interrupted = group->interrupted || (in_rotation && group->members->tag != TAG_CLOCK &&
	                                          !(plan->paused && group->hardware));
	const struct evsel *evsel;
	size_t count;

	snapshot_put(out, group->cpus->count);
	for (size_t i = 0; i < group->cpus->count; i++)
		snapshot_put(out, (uint64_t)(group->cpus->cpus[i] + 1L));
	snapshot_put(out, (group->read_together ? GROUP_READ_TOGETHER : 0) |
	                          (group->hardware ? GROUP_HARDWARE : 0) |
	                          (group->enabled ? GROUP_ENABLED : 0) |
	                          (interrupted ? GROUP_INTERRUPTED : 0) |
	                          (group->members->attr.pinned ? GROUP_PINNED : 0));
	DL_COUNT(group->members, evsel, count);
	snapshot_put(out, count);
	DL_FOREACH (group->members, evsel)
		save_evsel(plan, evsel, out);
}

HOT void evlist_save(const struct evlist *evlist, const struct plan *plan, bool in_rotation,
                     struct buffer *out)
{
	const struct evgroup *group;
	size_t count;

	DL_COUNT(evlist->groups, group, count);
	SNAPSHOT_PUT(out, evlist->groups->members->slots->n_y, count);
	DL_FOREACH (evlist->groups, group)
		save_group(plan, group, in_rotation, out);
}

/* The tag under the new plan. TAG_NONE if the event is gone, or must be opened again. */
static int restore_tag(const struct evlist_restore *restore, const struct member_state *member)
{
	const struct column *column;

	if (member->column >= restore->saved->n_columns)
		return member->column == MEMBER_CLOCK ? TAG_CLOCK : TAG_NONE;
	if (restore->columns[member->column] < 0)
		return TAG_NONE;
	column = &restore->plan->columns[restore->columns[member->column]];
	if (column->binding != restore->saved->columns[member->column].binding ||
	    column->event->unavailable || member->part >= column->event->n_parts)
		return TAG_NONE;
	return (int)(column->first_part + member->part);
}

static int restore_evsel(const struct evlist_restore *restore, const struct member_state *member,
                         struct evgroup *group, size_t n_threads)
{
	struct evsel *evsel =
	        evgroup_add(group, &(struct perf_event_attr){ 0 }, restore_tag(restore, member));
	const struct slot_state *saved = member->slots;

	if (!evsel || evsel_alloc_slots(evsel, group->cpus->count, n_threads) < 0)
		return -ENOMEM;
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		slot->id = saved->id;
		slot->now = slot->base = saved->base;
		slot->owed = saved++->owed;
	}
	return 0;
}

/* Fds reach the store a little after they are opened, so the youngest may not have made it. */
static bool has_fds(const struct evsel *evsel, struct fdbag *fds)
{
	EVSEL_FOR_EACH_SLOT (evsel, slot)
		if (slot->id != 0 && (!fds || !fdbag_has(fds, slot->id)))
			return false;
	return true;
}

/*
 * Keeps the members that are still wanted, and their leader even if it is not. Returns whether any
 * is.
 */
static bool adopt(struct evgroup *group, struct fdbag *fds)
{
	bool led = has_fds(group->members, fds), wanted = false;
	struct evsel *evsel, *next;

	DL_FOREACH_SAFE (group->members, evsel, next) {
		if (!led || !has_fds(evsel, fds))
			evsel->tag = TAG_NONE;
		wanted |= evsel->tag != TAG_NONE;
		if (evsel->tag == TAG_NONE && evsel != group->members) {
			DL_DELETE(group->members, evsel);
			evsel_free(evsel);
		}
	}
	for (evsel = group->members; wanted && evsel; evsel = evsel->next)
		EVSEL_FOR_EACH_SLOT (evsel, slot)
			slot->item.fd = slot->id != 0 ? fdbag_move(fds, slot->id) : -1;
	return wanted;
}

static int restore_group(const struct evlist_restore *restore, const struct group_state *saved,
                         size_t n_threads, struct evlist *evlist)
{
	struct evgroup *group = evlist_add_group(evlist, saved->cpus, saved->n_cpus);

	if (!group)
		return -ENOMEM;
	for (size_t i = 0; i < saved->n_members; i++)
		if (restore_evsel(restore, &saved->members[i], group, n_threads) < 0)
			return -ENOMEM;
	group->members->attr.pinned = !!(saved->flags & GROUP_PINNED);
	group->read_together = saved->flags & GROUP_READ_TOGETHER;
	group->hardware = saved->flags & GROUP_HARDWARE;
	group->enabled = saved->flags & GROUP_ENABLED;
	group->interrupted = saved->flags & GROUP_INTERRUPTED;

	/* A clock comes last, and is of no use alone. */
	if ((group->members->tag == TAG_CLOCK && evlist->groups == group) ||
	    !adopt(group, restore->fds))
		evlist_remove_group(evlist, group);
	return 0;
}

static bool fits_target(const struct evlist_state *saved, bool on_tasks)
{
	for (size_t i = 0; i < saved->n_groups; i++) {
		const struct group_state *group = &saved->groups[i];
		bool on_cpus = group->cpus[0] != CPU_ANY;

		/* A task's clock may be one of a core type. */
		if (on_cpus ? on_tasks && group->members->column != MEMBER_CLOCK
		            : !on_tasks || group->n_cpus > 1)
			return false;
	}
	return on_tasks || saved->n_threads == 1;
}

int evlist_restore(const struct evlist_restore *restore, const struct evlist_state *saved,
                   bool on_tasks, struct evlist **list)
{
	struct evlist *evlist;
	int r = 0;

	if (!fits_target(saved, on_tasks))
		return -EBADMSG;
	evlist = evlist_new();
	if (!evlist)
		return -ENOMEM;
	evlist->poller = restore->poller;
	for (size_t i = 0; r == 0 && i < saved->n_groups; i++)
		r = restore_group(restore, &saved->groups[i], saved->n_threads, evlist);
	if (evlist->groups)
		DL_APPEND(*list, evlist);
	else
		evlist_free(evlist);
	return r;
}
