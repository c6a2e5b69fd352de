/*
 * Saves a source's counters, and adopts them under a plan that may have changed.
 *
 * A kernel counter only ever rises. So a total and the reading that it includes, saved together,
 * stay true however long ago they were saved: the rest is in the fd.
 */
#include "engine/source.h"
#include "engine/turns.h"

enum {
	SAVED_READ_TOGETHER = 1,
	SAVED_HARDWARE = 2,
	SAVED_ENABLED = 4,
	SAVED_INTERRUPTED = 8,
	SAVED_PINNED = 16,
};

/* Saved in place of a column, for the tags that have none. */
#define SAVED_NONE UINT64_MAX
#define SAVED_CLOCK (UINT64_MAX - 1)

struct saved_slot {
	/* 0 if it is closed. */
	uint64_t id;
	struct counts base;
	uint64_t owed;
};

static void save_evsel(const struct plan *plan, const struct evsel *evsel, struct buffer *out)
{
	const struct column *column = plan_column_of(plan, evsel);

	if (column)
		SNAPSHOT_PUT(out, (uint64_t)(column - plan->columns),
		             (uint64_t)evsel->tag - column->first_part);
	else
		snapshot_put(out, evsel->tag == TAG_CLOCK ? SAVED_CLOCK : SAVED_NONE);
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		struct saved_slot saved = { .id = slot->item.fd >= 0 ? slot->id : 0,
			                    .base = slot->base,
			                    .owed = slot->owed };

		buffer_add(out, &saved, sizeof(saved));
	}
}

static void save_group(const struct engine *engine, const struct evgroup *group, struct buffer *out)
{
	/* A turn may end after this and before a kill. */
	bool interrupted =
	        group->interrupted || (turns_are_taken(engine->turns) && group->members->tag >= 0 &&
	                               !(engine->paused && group->hardware));
	const struct evsel *evsel;
	size_t count;

	snapshot_put(out, group->cpus->count);
	for (size_t i = 0; i < group->cpus->count; i++)
		snapshot_put(out, (uint64_t)(group->cpus->cpus[i] + 1L));
	snapshot_put(out, (group->read_together ? SAVED_READ_TOGETHER : 0) |
	                          (group->hardware ? SAVED_HARDWARE : 0) |
	                          (group->enabled ? SAVED_ENABLED : 0) |
	                          (interrupted ? SAVED_INTERRUPTED : 0) |
	                          (group->members->attr.pinned ? SAVED_PINNED : 0));
	DL_COUNT(group->members, evsel, count);
	snapshot_put(out, count);
	DL_FOREACH (group->members, evsel)
		save_evsel(&engine->plan, evsel, out);
}

HOT void source_save(const struct source *source, struct buffer *out)
{
	const struct evlist *evlist;
	const struct evgroup *group;
	size_t count;

	buffer_add(out, &source->key, sizeof(source->key));
	DL_COUNT(source->evlists, evlist, count);
	snapshot_put(out, count);
	DL_FOREACH (source->evlists, evlist) {
		snapshot_put(out, evlist->groups->members->slots->n_y);
		DL_COUNT(evlist->groups, group, count);
		snapshot_put(out, count);
		DL_FOREACH (evlist->groups, group)
			save_group(source->engine, group, out);
	}
}

/* The tag under the new plan. TAG_NONE if the event is gone, or must be opened again. */
static int load_tag(struct source *source, struct restore *restore)
{
	const struct plan *plan = &source->engine->plan;
	uint64_t saved = snapshot_get(&restore->in), part;
	const struct column *column;

	if (saved >= restore->n_columns)
		return saved == SAVED_CLOCK ? TAG_CLOCK : TAG_NONE;
	part = snapshot_get(&restore->in);
	if (restore->columns[saved] < 0)
		return TAG_NONE;
	column = &plan->columns[restore->columns[saved]];
	if (restore->rebound[saved] || column->event->unavailable ||
	    part >= column->event->n_parts) {
		engine_mark_gap(source->engine, source->row, (size_t)restore->columns[saved]);
		return TAG_NONE;
	}
	return (int)(column->first_part + part);
}

static int load_evsel(struct source *source, struct restore *restore, struct evgroup *group,
                      size_t n_threads)
{
	struct evsel *evsel;

	evsel = evgroup_add(group, &(struct perf_event_attr){ 0 }, load_tag(source, restore));
	if (!evsel)
		return -ENOMEM;
	if (n_threads > restore->in.size / sizeof(struct saved_slot) / group->cpus->count)
		return -EBADMSG;
	if (evsel_alloc_slots(evsel, group->cpus->count, n_threads) < 0)
		return -ENOMEM;
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		struct saved_slot saved;

		snapshot_get_bytes(&restore->in, &saved, sizeof(saved));
		slot->id = saved.id;
		slot->now = slot->base = saved.base;
		slot->owed = saved.owed;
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
static bool adopt(struct source *source, struct evgroup *group, struct fdbag *fds)
{
	struct engine *engine = source->engine;
	bool led = has_fds(group->members, fds), wanted = false;
	struct evsel *evsel, *next;

	DL_FOREACH_SAFE (group->members, evsel, next) {
		if (evsel->tag != TAG_NONE && (!led || !has_fds(evsel, fds))) {
			if (evsel->tag >= 0)
				engine_mark_gap(engine, source->row,
				                engine->plan.parts[evsel->tag].column);
			evsel->tag = TAG_NONE;
		}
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

static int load_group(struct source *source, struct restore *restore, struct evlist *evlist,
                      size_t n_threads)
{
	struct snapshot *in = &restore->in;
	size_t n_cpus = snapshot_get_below(in, CPU_LIMIT + 1), n_members;
	struct evgroup *group;
	int cpus[n_cpus + 1];
	uint64_t flags;

	for (size_t i = 0; i < n_cpus; i++) {
		cpus[i] = (int)snapshot_get_below(in, CPU_LIMIT + 1) - 1;
		in->failed |= (cpus[i] == CPU_ANY) != source_is_task(source);
	}
	flags = snapshot_get(in);
	n_members = snapshot_get_below(in, EVGROUP_LIMIT + 1);
	if (in->failed || n_cpus == 0 || n_members == 0)
		return -EBADMSG;
	group = evlist_add_group(evlist, cpus, n_cpus);
	if (!group)
		return -ENOMEM;
	while (n_members-- > 0) {
		int r = load_evsel(source, restore, group, n_threads);

		if (r < 0)
			return r;
	}
	group->members->attr.pinned = !!(flags & SAVED_PINNED);
	group->read_together = flags & SAVED_READ_TOGETHER;
	group->hardware = flags & SAVED_HARDWARE;
	group->enabled = flags & SAVED_ENABLED;
	group->interrupted = flags & SAVED_INTERRUPTED;

	/* A clock comes last, and is of no use alone. */
	if ((group->members->tag == TAG_CLOCK && evlist->groups == group) ||
	    !adopt(source, group, restore->fds))
		evlist_remove_group(evlist, group);
	return 0;
}

static int load_evlist(struct source *source, struct restore *restore)
{
	size_t n_threads = snapshot_get_count(&restore->in);
	struct evlist *evlist;

	if (n_threads == 0 || (n_threads > 1 && !source_is_task(source)))
		return -EBADMSG;
	evlist = evlist_new();
	if (!evlist)
		return -ENOMEM;
	evlist->poller = source->engine->host->poller;
	DL_APPEND(source->evlists, evlist);
	for (size_t n = snapshot_get_count(&restore->in); n > 0; n--) {
		int r = load_group(source, restore, evlist, n_threads);

		if (r < 0)
			return r;
	}
	if (!evlist->groups)
		source_remove_evlist(source, evlist);
	return 0;
}

int source_load(struct engine *engine, struct restore *restore, struct row *row,
                struct source **ret)
{
	struct source *source;
	struct source_key key;
	int r;

	snapshot_get_bytes(&restore->in, &key, sizeof(key));
	if (key.target.kind > TARGET_THREAD || key.role > SOURCE_UPROBES)
		return -EBADMSG;
	r = source_new(engine, key, &source);
	if (r < 0)
		return r;
	source->row = row;
	source->borrowed = restore->fds && !restore->fds->owning;
	for (size_t n = snapshot_get_count(&restore->in); r == 0 && n > 0; n--)
		r = load_evlist(source, restore);
	if (r == 0 && (restore->in.failed || (source_is_task(source) && !row)))
		r = -EBADMSG;
	if (r < 0) {
		source_free(source);
		return r;
	}
	*ret = source;
	return 0;
}

void source_lend_fds(const struct source *source, struct fdbag *fds)
{
	const struct evlist *evlist;

	DL_FOREACH (source->evlists, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			EVSEL_FOR_EACH_SLOT (evsel, slot)
				if (slot->item.fd >= 0)
					fdbag_add(fds, slot->id, slot->item.fd);
}

static void disown(struct evsel *evsel, struct poller *poller, struct fdbag *fds)
{
	EVSEL_FOR_EACH_SLOT (evsel, slot) {
		if (fds && !fdbag_has(fds, slot->id))
			continue;
		poller_remove_later(poller, &slot->item);
		slot->item.fd = -1;
	}
}

void source_disown_fds(struct source *source, struct fdbag *fds)
{
	const struct evlist *evlist;

	DL_FOREACH (source->evlists, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			disown(evsel, evlist->poller, fds);
}
