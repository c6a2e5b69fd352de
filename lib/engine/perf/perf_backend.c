#include "engine/perf/perf_backend.h"

#include "base/clock.h"
#include "engine/perf/perf_targets.h"
#include "state/watch_state.h"
#include "target/watch_new.h"

/* With targets that never stop coming, the set must still get ready. */
#define STARTING_LIMIT_USEC (10 * USEC_PER_SEC)

/* A watch, and what its targets are opened for. */
struct feed {
	struct perf_backend *perf;
	struct watch *watch;
	enum target_role role;
	bool synced;
	/* As of the last sync, it cannot prove that it has reported everything. */
	bool in_doubt;
};

struct perf_backend {
	struct backend base;
	struct perf_targets targets;
	/* The second follows the threads of a set of processes that has uprobes. */
	struct feed feeds[2];
	/* Restored targets that have not appeared again, by key. */
	struct perf_target *unclaimed;

	uint64_t start_usec;
	size_t n_targets;
	/* Targets that there was no memory for. */
	size_t n_lost;
	bool has_matched;
	/* A reload added the uprobes, when the targets may have had children already. */
	bool uprobes_came_late;
	char note[128];
};

static const struct backend_context *context_of(const struct perf_backend *perf)
{
	return perf->targets.context;
}

static void tell_progress(const struct perf_backend *perf)
{
	context_of(perf)->progress(context_of(perf)->userdata);
}

static bool is_main(const struct feed *feed)
{
	return feed == feed->perf->feeds;
}

/* A process whose threads are opened one by one is still one target. */
static bool is_target(const struct feed *feed, const struct target *found)
{
	return is_main(feed) &&
	       (found->id.kind != TARGET_THREAD || found->id.tid == found->id.pid ||
	        context_of(feed->perf)->plan->config->scope == SCOPE_TID);
}

static void mark_all_rows(const struct feed *feed)
{
	const struct backend_context *context = context_of(feed->perf);

	for (size_t i = 0; context->plan->enabled && i < context->plan->n_columns; i++) {
		const struct column *column = &context->plan->columns[i];

		if (column_is_countable(column) &&
		    (is_main(feed) || column->event->kind == EVENT_UPROBE))
			rows_mark(context->rows, NULL, i);
	}
	backend_cgroup_ended(context);
}

/* For a target that was never reported. If it has a row of its own, the others stay exact. */
static void mark_unreported(const struct feed *feed)
{
	const struct backend_context *context = context_of(feed->perf);

	if (is_main(feed) && by_is_targets(context->plan->config->by))
		context->rows->incomplete |= context->plan->enabled;
	else
		mark_all_rows(feed);
}

static void on_appeared(void *userdata, struct target *found)
{
	struct feed *feed = userdata;
	struct perf_backend *perf = feed->perf;
	struct target_key key = { .target = found->id, .role = feed->role };
	struct perf_target *target;

	perf->n_targets += is_target(feed, found);
	perf->has_matched = true;
	tell_progress(perf);
	HASH_FIND(hh, perf->unclaimed, &key, sizeof(key), target);
	if (target)
		HASH_DEL(perf->unclaimed, target);
	else
		target = perf_targets_add(&perf->targets, key);
	found->userdata = target;
	if (!target) {
		perf->n_lost++;
		return;
	}
	target->counters.watch = feed->watch;
	target->counters.target = found;
	perf_targets_admit(&perf->targets, target);
}

static void on_ended(void *userdata, struct target *found)
{
	const struct feed *feed = userdata;
	struct perf_backend *perf = feed->perf;

	perf->n_targets -= is_target(feed, found);
	backend_cgroup_ended(context_of(perf));
	if (found->userdata) {
		perf_targets_drop(&perf->targets, found->userdata);
	} else {
		perf->n_lost--;
		mark_unreported(feed);
	}
	perf_targets_retry_soon(&perf->targets);
}

static void on_renamed(void *userdata, struct target *found)
{
	const struct feed *feed = userdata;

	if (found->userdata)
		perf_targets_describe(&feed->perf->targets, found->userdata);
}

static void on_missed(void *userdata, struct target *found)
{
	const struct feed *feed = userdata;

	if (found && found->userdata)
		perf_targets_mark(&feed->perf->targets, found->userdata);
	else
		mark_unreported(feed);
}

static void on_missed_any(void *userdata)
{
	mark_all_rows(userdata);
}

static void on_detached(void *userdata, struct target *found)
{
	struct perf_target *target = found->userdata;

	if (!target)
		return;
	on_missed(userdata, found);
	target_counters_close(&target->counters, -1, -1);
	target_counters_retry(&target->counters);
}

static bool has_run(UNUSED void *userdata, struct target *found)
{
	struct perf_target *target = found->userdata;

	return target && target_counters_have_run(&target->counters, found->id.pid);
}

static void on_synced(void *userdata)
{
	struct feed *feed = userdata;
	struct perf_backend *perf = feed->perf;

	feed->synced = true;
	tell_progress(perf);
	if (!perf->feeds[0].synced || !perf->feeds[1].synced)
		return;
	/* These targets ended while nobody watched. Their counters still hold the last counts. */
	while (perf->unclaimed) {
		struct perf_target *target = perf->unclaimed;

		HASH_DEL(perf->unclaimed, target);
		perf_targets_drop(&perf->targets, target);
	}
	perf_targets_enforce_max_rows(&perf->targets);
}

static int add_feed(struct feed *feed, struct task_monitor *monitor, enum watch_mode mode,
                    const struct backend_restore *restore, struct error *error)
{
	static const struct watch_ops ops = {
		.appeared = on_appeared,
		.ended = on_ended,
		.renamed = on_renamed,
		.detached = on_detached,
		.synced = on_synced,
		.missed = on_missed,
		.missed_any = on_missed_any,
		.has_run = has_run,
	};
	const struct set_config *config = context_of(feed->perf)->plan->config;
	AUTO_CLEAR(watch_state) saved = { 0 };
	struct snapshot in = { 0 };
	bool resumed;
	int r = 0;

	if (restore)
		in = restore->state->watches[!is_main(feed)];
	resumed = restore && (is_main(feed) || in.size > 0);
	if (resumed)
		r = watch_state_decode(&in, restore->state->version, config->scope == SCOPE_TID,
		                       &saved);
	r = r
	            ?: watch_new(monitor, context_of(feed->perf)->containers, config, mode, &ops,
	                         feed, resumed ? &saved : NULL, &feed->watch, error);
	feed->synced = r < 0;
	return r;
}

static int add_feeds(struct perf_backend *perf, struct task_monitor *monitor,
                     const struct backend_restore *restore, struct error *error)
{
	const struct set_config *config = context_of(perf)->plan->config;
	enum watch_mode mode = by_is_targets(config->by) ? WATCH_EACH : WATCH_OUTERMOST;
	bool processes = (config->scope == SCOPE_PID || config->scope == SCOPE_PROCESS) &&
	                 config->by != BY_THREAD;
	int r;

	perf->feeds[0] = (struct feed){ perf, NULL, processes ? ROLE_NO_UPROBES : ROLE_ALL, true };
	perf->feeds[1] = (struct feed){ perf, NULL, ROLE_UPROBES, true };
	if (config->scope == SCOPE_MACHINE)
		return 0;
	r = add_feed(&perf->feeds[0], monitor, config->by == BY_THREAD ? WATCH_THREADS : mode,
	             restore, error);
	if (r < 0 || !processes || !perf->targets.counters.uprobes)
		return r;
	r = add_feed(&perf->feeds[1], monitor, WATCH_THREADS, restore, error);
	perf->uprobes_came_late = restore && restore->state->watches[1].size == 0;
	return r == -ESRCH && restore ? 0 : r;
}

static int restore_targets(struct perf_backend *perf, const struct backend_restore *restore)
{
	for (const struct target_state *saved = restore->state->counters.targets; saved;
	     saved = saved->next) {
		struct perf_target *target;
		int r = perf_targets_restore(&perf->targets, restore, saved, &target);

		if (r < 0)
			return r;
		if (saved->kind == TARGET_MACHINE)
			continue;
		HASH_ADD(hh, perf->unclaimed, counters.key, sizeof(target->counters.key), target);
		if (!HASH_ADDED(target))
			return -ENOMEM;
	}
	return 0;
}

static void perf_free(struct backend *backend)
{
	struct perf_backend *perf = (struct perf_backend *)backend;

	HASH_CLEAR(hh, perf->unclaimed);
	for (size_t i = 0; i < ARRAY_SIZE(perf->feeds); i++)
		watch_free(perf->feeds[i].watch);
	perf_targets_clear(&perf->targets);
	free(perf);
}

static void perf_start(struct backend *backend)
{
	struct perf_backend *perf = (struct perf_backend *)backend;

	perf->start_usec = clock_usec(CLOCK_MONOTONIC);
	perf->targets.started = true;
	counter_set_start(&perf->targets.counters);
}

static bool perf_is_ready(const struct backend *backend)
{
	const struct perf_backend *perf = (const struct perf_backend *)backend;

	if (!perf->feeds[0].synced || !perf->feeds[1].synced || perf->targets.counters.trial)
		return false;
	return counter_set_is_settled(&perf->targets.counters) ||
	       clock_usec(CLOCK_MONOTONIC) - perf->start_usec > STARTING_LIMIT_USEC;
}

static void perf_begin(struct backend *backend)
{
	struct perf_backend *perf = (struct perf_backend *)backend;

	counter_set_end_trial(&perf->targets.counters,
	                      context_of(perf)->plan->config->n_patterns > 0);
}

static int perf_apply(struct backend *backend, bool enabled_changed)
{
	struct perf_targets *targets = &((struct perf_backend *)backend)->targets;

	targets->has_run |= enabled_changed;
	return counter_set_apply(&targets->counters, enabled_changed);
}

static HOT void perf_sync(struct backend *backend)
{
	struct perf_backend *perf = (struct perf_backend *)backend;

	for (struct feed *feed = perf->feeds; feed < perf->feeds + ARRAY_SIZE(perf->feeds); feed++)
		feed->in_doubt = feed->watch && !watch_sync(feed->watch);
}

static HOT void perf_collect(struct backend *backend, bool commit)
{
	struct perf_backend *perf = (struct perf_backend *)backend;

	/* Only a reading tells whether a target has run. */
	rows_touch_all(perf->targets.context->rows);
	perf_targets_collect(&perf->targets, commit);
	if (perf->feeds[0].in_doubt || perf->n_lost > 0)
		mark_unreported(&perf->feeds[0]);
	if (perf->feeds[1].in_doubt || perf->uprobes_came_late)
		mark_unreported(&perf->feeds[1]);
}

/* With no target there is nothing to count. With one, an event that nothing served was missed. */
static enum reason perf_absence(const struct backend *backend, UNUSED size_t column)
{
	const struct perf_backend *perf = (const struct perf_backend *)backend;
	const struct target_counters *counters;

	if (!context_of(perf)->is_ready)
		return REASON_PENDING;
	if (perf->uprobes_came_late && !perf->feeds[1].watch)
		return REASON_FAILED;
	if (by_is_targets(context_of(perf)->plan->config->by))
		return REASON_NONE;
	DL_FOREACH (perf->targets.counters.targets.first, counters)
		if (!counters->retired && counters->error != -ESRCH)
			return target_counters_absence(counters) ?: REASON_UNSUPPORTED;
	return REASON_NONE;
}

static HOT void perf_for_each_cgroup(const struct backend *backend, backend_cgroup_fn visit,
                                     void *userdata)
{
	const struct perf_backend *perf = (const struct perf_backend *)backend;
	const struct backend_context *context = context_of(perf);
	struct row *total = context->plan->config->by == BY_TOTAL ? context->rows->list : NULL;
	const struct target_counters *counters;

	DL_FOREACH (perf->targets.counters.targets.first, counters)
		if (counters->target)
			visit(userdata,
			      &(struct backend_cgroup){
			              counters->target->id.number, counters->target->path,
			              total ?: ((const struct perf_target *)counters)->row });
}

static HOT void perf_ticked(struct backend *backend)
{
	struct perf_targets *targets = &((struct perf_backend *)backend)->targets;

	perf_targets_retry_soon(targets);
	counter_set_ticked(&targets->counters);
}

static const char *describe_unsure(struct perf_backend *perf)
{
	const struct target_counters *counters;

	DL_FOREACH (perf->targets.counters.targets.first, counters) {
		if (!counters->unsure)
			continue;
		snprintf(perf->note, sizeof(perf->note),
		         "process %d may have made a task while its counters were being opened, "
		         "which is then not counted",
		         counters->key.target.pid);
		return perf->note;
	}
	return NULL;
}

static const char *perf_note(struct backend *backend)
{
	struct perf_backend *perf = (struct perf_backend *)backend;
	enum scope scope = context_of(perf)->plan->config->scope;
	const char *note;

	if (perf->targets.counters.error < 0)
		return "cannot start the rotation";
	if (perf->targets.n_omitted > 0)
		return perf->targets.shortage.message;
	if (perf->n_lost > 0)
		return "out of memory";
	if (perf->uprobes_came_late)
		return perf->feeds[1].watch ? "uprobes added by a reload miss the children that "
		                              "were born before it"
		                            : "its uprobes cannot be opened, as a listed pid has "
		                              "exited; take it off the list";
	if (context_of(perf)->is_ready && perf->n_targets == 0 &&
	    (scope == SCOPE_PID || scope == SCOPE_TID))
		return "all that it counted has exited";
	note = describe_unsure(perf)
	               ?: (perf->feeds[0].watch ? watch_note(perf->feeds[0].watch) : NULL);
	if (!note && foreign_watch_lacks_bpf(&perf->targets.counters.foreign))
		return "without BPF, a tool that hides a tracepoint for under a second may go "
		       "unnoticed";
	return note;
}

static HOT struct backend_status perf_status(const struct backend *backend)
{
	const struct perf_backend *perf = (const struct perf_backend *)backend;
	const struct perf_targets *targets = &perf->targets;
	struct backend_status status = {
		.n_targets = perf->n_targets - watch_n_lingering(perf->feeds[0].watch),
		.has_matched = perf->has_matched,
		.seeks_targets = !context_of(perf)->is_ready,
		.n_omitted = targets->n_omitted + perf->n_lost,
	};

	/* Listed targets, unlike a glob's, are all that the set has: with none open it has failed.
	 */
	status.failed = targets->counters.error < 0 ||
	                (status.n_omitted > 0 && targets->counters.targets.n_fds == 0 &&
	                 context_of(perf)->plan->config->n_patterns == 0);
	return status;
}

static size_t perf_n_fds(const struct backend *backend)
{
	return counter_set_n_fds(&((const struct perf_backend *)backend)->targets.counters);
}

static HOT void perf_save(struct backend *backend, struct journal *journal)
{
	const struct perf_backend *perf = (const struct perf_backend *)backend;
	struct buffer *out = journal->out;

	for (size_t i = 0; i < ARRAY_SIZE(perf->feeds) && perf->feeds[i].watch; i++) {
		size_t section = state_begin_section(out, i ? SECTION_UPROBE_WATCH : SECTION_WATCH);

		watch_save(perf->feeds[i].watch, out);
		snapshot_end_section(out, section);
	}
	perf_targets_save(&perf->targets, out);
}

static void perf_lend_fds(const struct backend *backend, struct fdbag *fds)
{
	counter_set_lend_fds(&((const struct perf_backend *)backend)->targets.counters, fds);
}

static void perf_disown_fds(struct backend *backend, struct fdbag *fds)
{
	target_list_disown_fds(&((struct perf_backend *)backend)->targets.counters.targets, fds);
}

int perf_backend_new(const struct backend_context *context, struct task_monitor *monitor,
                     const struct backend_restore *restore, struct backend **ret,
                     struct error *error)
{
	static const struct backend_ops ops = {
		.kind = BACKEND_PERF,
		.free = perf_free,
		.start = perf_start,
		.is_ready = perf_is_ready,
		.begin = perf_begin,
		.apply = perf_apply,
		.sync = perf_sync,
		.collect = perf_collect,
		.absence = perf_absence,
		.for_each_cgroup = perf_for_each_cgroup,
		.ticked = perf_ticked,
		.status = perf_status,
		.n_fds = perf_n_fds,
		.note = perf_note,
		.save = perf_save,
		.lend_fds = perf_lend_fds,
		.disown_fds = perf_disown_fds,
	};
	struct perf_backend *perf = calloc(1, sizeof(*perf));
	enum scope scope = context->plan->config->scope;
	int r;

	if (!perf)
		return -ENOMEM;
	perf->base.ops = &ops;
	context->plan->on_tasks = scope_is_tasks(scope);
	r = perf_targets_init(&perf->targets, context, restore);
	r = r ?: add_feeds(perf, monitor, restore, error);
	if (r == 0 && restore)
		r = restore_targets(perf, restore);
	if (r == 0 && scope == SCOPE_MACHINE && !perf->targets.counters.targets.first &&
	    !perf_targets_add(&perf->targets, (struct target_key){ .target.kind = TARGET_MACHINE }))
		r = -ENOMEM;
	if (r < 0) {
		perf_free(&perf->base);
		return r;
	}
	*ret = &perf->base;
	return 0;
}
