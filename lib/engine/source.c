#include "engine/source.h"

#include "engine/attach.h"

int source_new(struct engine *engine, struct source_key key, struct source **ret)
{
	struct source *source = calloc(1, sizeof(*source) + engine->plan.n_columns);

	if (!source)
		return -ENOMEM;
	source->engine = engine;
	source->key = key;
	source->refusals = (uint8_t *)(source + 1);
	DL_APPEND(engine->sources, source);
	*ret = source;
	return 0;
}

static void set_n_fds(struct source *source, size_t count)
{
	if (count == source->n_fds)
		return;
	source->engine->n_fds += count - TAKE(source->n_fds, count);
	engine_fds_changed(source->engine);
}

static void recount_fds(struct source *source)
{
	const struct evlist *evlist;
	size_t count = 0;

	DL_FOREACH (source->evlists, evlist)
		count += evlist_n_open(evlist);
	source->engine->host->fds_used += count - source->n_fds;
	set_n_fds(source, count);
}

static void stop_being_awaited(struct source *source)
{
	if (TAKE(source->awaited, false))
		engine_release(source->engine);
}

void source_remove_evlist(struct source *source, struct evlist *evlist)
{
	DL_DELETE(source->evlists, evlist);
	evlist_free(evlist);
}

void source_free(struct source *source)
{
	if (!source)
		return;
	attach_cancel(source->attach);
	stop_being_awaited(source);
	if (source->borrowed)
		source_disown_fds(source, NULL);
	while (source->evlists)
		source_remove_evlist(source, source->evlists);
	recount_fds(source);
	DL_DELETE(source->engine->sources, source);
	free(source);
}

HOT struct evsel *source_clock(const struct evlist *evlist)
{
	struct evsel *last = evlist->groups ? evlist->groups->prev->members : NULL;

	return last && last->tag == TAG_CLOCK ? last : NULL;
}

static bool counts_something(const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 && evsel_n_open(evsel) > 0)
			return true;
	return false;
}

/* Frees the groups that count nothing any more, and the evlists that have no others. */
static void prune(struct source *source)
{
	struct evlist *evlist, *next_evlist;
	struct evgroup *group, *next;

	DL_FOREACH_SAFE (source->evlists, evlist, next_evlist) {
		const struct evsel *clock = source_clock(evlist);
		bool needed = false;

		DL_FOREACH_SAFE (evlist->groups, group, next) {
			if (counts_something(group))
				needed = true;
			else if (!clock || group->members != clock)
				evlist_remove_group(evlist, group);
		}
		if (!needed)
			source_remove_evlist(source, evlist);
	}
	recount_fds(source);
}

void source_close(struct source *source, int column, int cpu)
{
	struct engine *engine = source->engine;
	const struct evlist *evlist;

	/* What is being opened may be just what has to go. */
	attach_cancel(TAKE_PTR(source->attach));
	ENGINE_CALL(engine, source_closing, source);
	DL_FOREACH (source->evlists, evlist) {
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
			const struct column *its = plan_column_of(&engine->plan, evsel);
			int at = cpu_map_index(group->cpus, cpu);

			if (column >= 0 && its != &engine->plan.columns[column])
				continue;
			if (cpu < 0 && group->hardware && evsel == group->members)
				evgroup_set_enabled(group, false);
			if (cpu < 0)
				evsel_close(evsel, evlist->poller);
			else if (at >= 0 && !(its && its->event->kind == EVENT_UNCORE))
				slot_close(evsel_slot(evsel, (size_t)at), evlist->poller);
		}
	}
	prune(source);
	ENGINE_CALL(engine, source_changed, source);
}

void source_mark_gaps(struct source *source)
{
	bool has_counted = source->evlists || source->retired || attach_is_counting(source->attach);

	for (size_t i = 0; has_counted && i < source->engine->plan.n_columns; i++)
		engine_mark_gap(source->engine, source->row, i);
}

void source_reopen(struct source *source)
{
	source_mark_gaps(source);
	source_close(source, -1, -1);
	source_retry(source);
}

/* The edge says nothing by itself: the watch is the authority on whether the target has gone. */
static void on_edge(void *userdata)
{
	struct source *source = userdata;

	if (!source->target || !watch_target_has_gone(source->watch, source->target))
		return;
	source->retired = true;
	source_close(source, -1, -1);
	stop_being_awaited(source);
}

int source_apply(struct source *source, bool enable)
{
	const struct engine *engine = source->engine;
	const struct evlist *evlist;
	struct evgroup *group;

	DL_FOREACH (source->evlists, evlist) {
		DL_FOREACH (evlist->groups, group) {
			int r;

			if (engine_wants_group(engine, group) != enable)
				continue;
			r = group->enabled != enable ? evgroup_set_enabled(group, enable) : 0;
			if (r < 0)
				return r;
			group->interrupted |= source_group_is_resting(source, group);
		}
	}
	return 0;
}

HOT bool source_group_is_resting(const struct source *source, const struct evgroup *group)
{
	const struct engine *engine = source->engine;

	return !group->enabled && engine->enabled && !(engine->paused && group->hardware);
}

static bool is_software(const struct plan *plan, const struct evgroup *group)
{
	for (const struct evsel *evsel = group->members; evsel; evsel = evsel->next)
		if (evsel->tag >= 0 &&
		    plan->parts[evsel->tag].part->attr.type != PERF_TYPE_SOFTWARE)
			return false;
	return true;
}

static void note_opened(struct source *source, const struct evlist *evlist, bool unsure)
{
	struct engine *engine = source->engine;

	for (struct evgroup *group = evlist->groups; group; group = group->next)
		group->follows_run_time =
		        source_is_task(source) && is_software(&engine->plan, group);
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel) {
		struct column *column = plan_column_of(&engine->plan, evsel);

		if (!column)
			continue;
		if (column->refusal)
			free(TAKE_PTR(column->note));
		column->opened = true;
		column->refusal = REASON_NONE;
		if (!unsure)
			continue;
		engine_mark_gap(engine, source->row, (size_t)(column - engine->plan.columns));
		column_set_note(column, REASON_NONE,
		                "process %d made threads too fast to be sure of covering them all",
		                source->key.target.pid);
	}
}

static void note_refused(struct source *source, const struct evlist *evlist)
{
	struct engine *engine = source->engine;
	const struct evgroup *group;
	const struct evsel *evsel;

	DL_FOREACH (evlist->groups, group)
		DL_FOREACH (group->refused, evsel)
			if (evsel->tag >= 0)
				source->refusals[engine->plan.parts[evsel->tag].column] =
				        (uint8_t)engine_note_refusal(engine, evsel);
}

enum reason source_absence(const struct source *source)
{
	if (source->retired || source->error == -ESRCH)
		return REASON_NONE;
	if (source->attach)
		return REASON_PENDING;
	if (source->error < 0 || source->waiting)
		return REASON_FAILED;
	for (size_t i = 0; i < source->engine->plan.n_columns; i++)
		if (source->refusals[i])
			return source->refusals[i];
	return REASON_NONE;
}

bool source_wants_column(const struct source *source, const struct column *column)
{
	bool uprobe = column->event->kind == EVENT_UPROBE;

	return !column->blocked &&
	       source->key.role != (uprobe ? SOURCE_NO_UPROBES : SOURCE_UPROBES);
}

bool source_has_column(const struct source *source, const struct column *column)
{
	const struct evlist *evlist;

	DL_FOREACH (source->evlists, evlist)
		EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
			if (plan_column_of(&source->engine->plan, evsel) == column)
				return true;
	return false;
}

/* The source has done what it can, for now. */
static void rest(struct source *source)
{
	if (source->target)
		watch_attached(source->watch, source->target, NULL);
	if (source->key.target.kind == TARGET_MACHINE)
		engine_update_cpu_rows(source->engine,
		                       source_absence(source) ?: REASON_UNSUPPORTED);
	stop_being_awaited(source);
	ENGINE_CALL(source->engine, source_changed, source);
}

static void adopt(struct source *source, struct evlist *evlist)
{
	DL_APPEND(source->evlists, evlist);
	set_n_fds(source, source->n_fds + evlist_n_open(evlist));
}

void source_count_last(struct source *source)
{
	struct evlist *evlist = attach_cut_short(TAKE_PTR(source->attach));

	if (evlist) {
		note_refused(source, evlist);
		note_opened(source, evlist, false);
		adopt(source, evlist);
		ENGINE_CALL(source->engine, source_changed, source);
	}
	source_count(source, true);
}

static void on_attached(struct source *source, struct attach_result *result)
{
	struct evlist *evlist = result->evlist;
	int r = result->error;

	source->attach = NULL;
	source->n_wanted = result->n_wanted;
	if (r == 0) {
		note_refused(source, evlist);
		r = evlist_register(evlist, source->engine->host->poller, on_edge, source);
	}
	/* Every thread had exited, and the kernel had nothing to refuse. */
	EVLIST_FOR_EACH_EVSEL (evlist, group, evsel)
		if (r == 0 && evsel_n_open(evsel) == 0)
			r = -ESRCH;
	if (r < 0) {
		source->error = r;
		rest(source);
		return;
	}

	note_opened(source, evlist, result->unsure || result->births);
	if (source->target && evlist_n_open(evlist) > 0)
		watch_attached(source->watch, source->target, &result->children);
	adopt(source, TAKE_PTR(result->evlist));
	prune(source);
	/* The set may have been disabled or paused, or the turn may have passed, meanwhile. */
	source_apply(source, false);
	source_apply(source, true);
	source_reconcile(source);
	if (source->attach)
		ENGINE_CALL(source->engine, source_changed, source);
}

void source_reconcile(struct source *source)
{
	struct engine *engine = source->engine;
	struct evlist *missing = NULL;

	if (!engine->probed || source->attach || source->waiting || source->retired)
		return;
	if (!source->target && source->key.target.kind != TARGET_MACHINE)
		return;
	source->error = engine_has_failed(engine) ? 0 : source_list_missing(source, &missing);
	if (missing)
		source->error = attach_start(source, missing, on_attached, &source->attach);
	if (!source->attach) {
		rest(source);
	} else if (!source->awaited && engine_is_starting(engine)) {
		source->awaited = true;
		engine_hold(engine);
	}
}

void source_retry(struct source *source)
{
	memset(source->refusals, REASON_NONE, source->engine->plan.n_columns);
	source_reconcile(source);
}

void source_start(struct source *source)
{
	bool restarted = !TAKE(source->borrowed, false);
	struct evlist *evlist;

	DL_FOREACH (source->evlists, evlist) {
		/* Without its edges a target is still retired, by its watch. */
		evlist_register(evlist, source->engine->host->poller, on_edge, source);
		note_opened(source, evlist, false);
		/* The last daemon may have been killed between an ioctl and saving its effect. */
		for (struct evgroup *group = evlist->groups; restarted && group;
		     group = group->next)
			evgroup_set_enabled(group, group->enabled);
	}
	recount_fds(source);
}
