#include "engine/bpf/view.h"

#include "base/loop.h"
#include "engine/bpf/listing.h"
#include "engine/bpf/measure/feeds.h"
#include "engine/bpf/view_flush.h"

/* So many ended accounts are worth saving the state for, without waiting for a tick. */
#define FINISHED_LIMIT 1024

struct view {
	struct backend base;
	struct core_client client;
	struct core *core;
	struct column_map columns;
	struct binding_table members;
	struct measure_feeds measures;
	struct view_flush flush;
	struct event *save;

	/* The core's, as of when they were last dealt with. */
	uint64_t seen_losses[TABLE_COUNT];
	uint64_t seen_moves;
	unsigned seen_blurred;

	/* The last sync may have left accounts unjudged. */
	bool behind;
	bool begun;
};

static struct view *view_of(const struct core_client *client)
{
	return CONTAINER_OF(client, struct view, client);
}

static const struct backend_context *set_of(const struct view *view)
{
	return view->members.context.set;
}

static const struct set_config *config_of(const struct view *view)
{
	return view->members.membership.config;
}

static const struct bpf_table *table_of(const struct view *view)
{
	return view->members.context.accounts->table;
}

/* Each time, since a reload may have replaced it. */
static HOT struct binding_table *with_base(struct view *view)
{
	const struct set_config *config = config_of(view);
	const struct core_client *base =
	        config->confinement ? core_find_client(view->core, config->base->name) : NULL;

	view->members.base = base ? &view_of(base)->members : NULL;
	return &view->members;
}

static int judge_again(struct view *view)
{
	int r = binding_table_judge_again(&view->members);

	if (r < 0)
		return r;
	measure_feeds_read(&view->measures);
	column_map_check(&view->columns, false);
	BINDING_TABLE_FOR_EACH (&view->members, binding) {
		if (binding->finished || binding->verdict.role & ROLE_WAITING)
			continue;
		if (binding->account->ended)
			measure_feeds_note_owner(&view->measures, binding);
		binding_table_settle(&view->members, binding);
	}
	return 0;
}

static HOT int catch_up(struct core_client *client)
{
	struct view *view = view_of(client);
	bool had_matched = view->members.has_matched;
	int r = binding_table_judge_new(with_base(view));
	bool has_ended;

	if (r == 0 && binding_table_is_stale(&view->members))
		r = judge_again(view);
	has_ended = r == 0 && binding_table_has_ended(&view->members);
	/* An account's cells are read before its rows go, or its name does. */
	if (r == 0 && (has_ended || measure_feeds_must_read(&view->measures) ||
	               (view->measures.has_causes && view->members.context.accounts->ended)))
		measure_feeds_read(&view->measures);
	if (has_ended) {
		measure_feeds_note_ended(&view->measures);
		binding_table_finish_ended(&view->members);
	}
	if (view->members.n_finished >= FINISHED_LIMIT || measure_feeds_must_save(&view->measures))
		event_active(view->save, 0, 0);
	if (view->members.has_matched != had_matched)
		set_of(view)->progress(set_of(view)->userdata);
	return r;
}

static enum detail detail_of(const struct core_client *client, const struct account *account)
{
	const struct view *view = view_of(client);
	const struct row_binding *binding = binding_table_find(&view->members, account->id);

	return membership_detail(&view->members.membership, account,
	                         accounts_header(view->members.context.accounts, account)->pid,
	                         binding ? binding->verdict.role : 0);
}

static void on_core_changed(struct core_client *client)
{
	struct view *view = view_of(client);

	column_map_describe(&view->columns);
	measure_feeds_describe(&view->measures);
	set_of(view)->progress(set_of(view)->userdata);
}

static void on_containers_changed(void *userdata)
{
	struct view *view = userdata;

	view->members.is_stale = true;
	core_sync(view->core);
	set_of(view)->progress(set_of(view)->userdata);
}

/* Lets go of what only the state before the last save had a use for. */
static void free_finished(struct view *view)
{
	measure_feeds_saved(&view->measures);
	if (view->members.finished)
		core_free_slots_soon(view->core);
	binding_table_free_finished(&view->members);
}

static void on_save(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct view *view = userdata;

	set_of(view)->save_now(set_of(view)->userdata);
	free_finished(view);
}

static void view_free(struct backend *backend)
{
	struct view *view = (struct view *)backend;

	measure_feeds_clear(&view->measures);
	binding_table_clear(&view->members);
	column_map_clear(&view->columns);
	core_remove_client(view->core, &view->client);
	loop_event_free(view->save);
	free(view);
}

static void view_start(struct backend *backend)
{
	struct view *view = (struct view *)backend;

	column_map_start(&view->columns);
	column_map_describe(&view->columns);
	measure_feeds_start(&view->measures);
	measure_feeds_describe(&view->measures);
	if (view->members.membership.listing && membership_needs_tasks(&view->members.membership))
		core_list_tasks(view->core);
}

static bool view_is_ready(const struct backend *backend)
{
	const struct view *view = (const struct view *)backend;

	return core_is_settled(view->core) && column_map_is_settled(&view->columns) &&
	       measure_feeds_are_settled(&view->measures) &&
	       container_choices_are_settled(view->members.containers);
}

/* A column whose words the table could not be given never begins. */
static bool has_planes(const struct view *view)
{
	const struct column_map *map = &view->columns;

	for (const struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++)
		if (feed->counter->first_word + feed->counter->n_words >
		    table_of(view)->n_planes * CELL_WORDS)
			return false;
	return true;
}

static void view_begin(struct backend *backend)
{
	struct view *view = (struct view *)backend;
	struct column_map *map = &view->columns;
	struct rows *rows = set_of(view)->rows;

	if (core_trouble(view->core) && (view->members.membership.listing || !has_planes(view)))
		return;
	core_sync(view->core);
	view_flush_run(&view->flush, &view->members);
	binding_table_touch_all(&view->members);
	BINDING_TABLE_FOR_EACH (&view->members, binding)
		row_binding_baseline(&view->members.context, binding);
	for (struct feed *feed = map->feeds; feed < map->feeds + map->n_feeds; feed++) {
		if (!TAKE(feed->counting, true))
			column_map_catch_up(feed);
		if (TAKE(feed->replaced, false))
			rows_mark(rows, NULL, feed->column);
	}
	measure_feeds_read(&view->measures);
	measure_feeds_begin(&view->measures);
	if (TAKE(view->members.membership.listing, false))
		memcpy(view->seen_losses, table_of(view)->control->n_mended,
		       sizeof(view->seen_losses));
	view->begun = true;
}

static int view_apply(struct backend *backend, UNUSED bool enabled_changed)
{
	return column_map_apply(&((struct view *)backend)->columns);
}

static HOT void view_sync(struct backend *backend)
{
	struct view *view = (struct view *)backend;
	bool moved, blurred;

	/* First, since a flush gives a running task the account that it should have by now. */
	view_flush_run(&view->flush, &view->members);
	view->behind = core_sync(view->core) < 0;
	if (view->behind)
		binding_table_touch_all(&view->members);
	else
		measure_feeds_read(&view->measures);
	moved = TAKE(view->seen_moves, view->members.context.accounts->n_moves) != view->seen_moves;
	blurred =
	        TAKE(view->seen_blurred, table_of(view)->control->n_blurred) != view->seen_blurred;
	if (blurred)
		BINDING_TABLE_FOR_EACH (&view->members, binding)
			if (!binding->finished)
				row_binding_check_blur(&view->members.context, binding);
	if (by_is_tasks(config_of(view)->by))
		binding_table_refresh(&view->members, moved);
}

/* Whether some account that the set may have wanted could not be made. */
static bool check_losses(struct view *view, enum table table, bool commit)
{
	const volatile struct bpf_control *control = table_of(view)->control;
	bool matters = table == TABLE_TASKS ? membership_needs_tasks(&view->members.membership)
	                                    : !scope_is_tasks(config_of(view)->scope);
	bool lost = control->n_losses[table] != view->seen_losses[table];

	if (commit)
		view->seen_losses[table] = control->n_mended[table];
	return matters && lost;
}

static HOT void view_collect(struct backend *backend, bool commit)
{
	struct view *view = (struct view *)backend;
	bool lost = view->behind;

	column_map_check(&view->columns, true);
	binding_table_collect(&view->members, commit);
	column_map_finish(&view->columns, set_of(view), commit);
	if (view->members.membership.listing)
		return;
	for (enum table table = 0; table < TABLE_COUNT; table++)
		lost |= check_losses(view, table, commit);
	if (!lost || !view->columns.enabled)
		return;
	rows_mark(set_of(view)->rows, NULL, ALL_COLUMNS);
	set_of(view)->rows->incomplete |= by_is_targets(config_of(view)->by);
}

static HOT enum reason view_absence(const struct backend *backend, size_t column)
{
	const struct view *view = (const struct view *)backend;
	const struct feed *feed = column_map_find(&view->columns, column);
	const struct measure_feed *measure = measure_feeds_find(&view->measures, column);

	if (!feed && (!measure || measure->counting))
		return REASON_NONE;
	if (!feed || !feed->counting)
		return core_trouble(view->core) ? REASON_FAILED : REASON_PENDING;
	if (feed->counter->columns[feed->index].plugged)
		return REASON_NONE;
	if (!shared_counter_is_settled(feed->counter))
		return REASON_PENDING;
	if (feed->counter->trouble.message[0])
		return REASON_FAILED;
	return feed->counter->events.machine.list &&
	                       feed->counter->events.machine.refusals[feed->index]
	               ? feed->counter->events.machine.refusals[feed->index]
	               : REASON_OFFLINE;
}

static void view_for_each_cgroup(const struct backend *backend, backend_cgroup_fn visit,
                                 void *userdata)
{
	const struct view *view = (const struct view *)backend;

	BINDING_TABLE_FOR_EACH (&view->members, binding) {
		const struct account *account = binding->account;
		unsigned role = binding->verdict.role;

		if (role & ROLE_IN_CONTAINER && !(role & ROLE_TARGET))
			row_binding_add_role(&view->members.context, binding, ROLE_PASSED_OVER);
		if (binding->finished || !(role & ROLE_TARGET) || !account->path ||
		    binding->n_rows == 0)
			continue;
		if (config_of(view)->by == BY_CGROUP ||
		    binding_table_is_outermost(&view->members, account))
			visit(userdata,
			      &(struct backend_cgroup){ account->key, account->path,
			                                binding->rows[binding->n_rows - 1],
			                                role & ROLE_PASSED_OVER });
	}
}

static HOT void view_ticked(struct backend *backend)
{
	struct view *view = (struct view *)backend;

	free_finished(view);
	binding_table_ticked(&view->members);
	for (size_t i = 0; i < view->columns.n_feeds; i++)
		if (view->columns.feeds[i].index == 0)
			shared_counter_ticked(view->columns.feeds[i].counter);
	/* The core has got over the trouble that kept it from beginning. */
	if (!view->begun && set_of(view)->is_ready && view_is_ready(backend)) {
		for (size_t i = 0; i < view->columns.n_feeds; i++)
			view->columns.feeds[i].replaced = !view->columns.feeds[i].counting;
		for (size_t i = 0; i < view->measures.count; i++)
			view->measures.feeds[i].replaced = true;
		view_begin(backend);
	}
	if (view->begun)
		measure_feeds_retry(&view->measures);
	core_retry(view->core);
}

static HOT struct backend_status view_status(const struct backend *backend)
{
	const struct view *view = (const struct view *)backend;
	bool awaits_names = !container_choices_are_settled(view->members.containers);

	return (struct backend_status){
		.n_targets = view->members.n_targets,
		.has_matched = view->members.has_matched,
		.seeks_targets = !set_of(view)->is_ready &&
		                 (view->members.membership.listing || awaits_names),
		.failed = view->members.membership.listing && core_trouble(view->core),
		.awaits_names = awaits_names,
	};
}

static size_t view_n_fds(const struct backend *backend)
{
	const struct view *view = (const struct view *)backend;

	return core_n_fds(view->core, false) + column_map_n_fds(&view->columns) +
	       measure_feeds_n_fds(&view->measures);
}

static const char *view_note(struct backend *backend)
{
	const struct view *view = (const struct view *)backend;
	const char *trouble = core_trouble(view->core) ?: column_map_trouble(&view->columns);
	enum scope scope = config_of(view)->scope;

	if (trouble)
		return trouble;
	if (view->begun && view->members.n_targets == 0 &&
	    (scope == SCOPE_PID || scope == SCOPE_TID) && !view->members.membership.from_exec)
		return "all that it counted has exited";
	for (size_t i = 0; !table_of(view)->control->options.has_times && i < view->columns.n_feeds;
	     i++)
		if (view->columns.feeds[i].timed)
			return "this kernel hides an event's running time from BPF, so estimates "
			       "rest on the whole machine's coverage";
	return NULL;
}

static HOT void view_save(struct backend *backend, struct journal *journal)
{
	struct view *view = (struct view *)backend;
	struct buffer *out = journal->out;
	bool of_tasks = membership_needs_tasks(&view->members.membership);
	size_t section = state_begin_section(out, SECTION_VIEW);

	SNAPSHOT_PUT(out, table_of(view)->control->instance, view->members.seen_serial,
	             view->seen_losses[TABLE_CGROUPS], view->seen_losses[TABLE_TASKS],
	             !view->members.membership.listing, of_tasks);
	column_map_save(&view->columns, out);
	binding_table_save(&view->members, journal);
	snapshot_end_section(out, section);
	measure_feeds_save(&view->measures, journal);
}

/* A set's targets are its seeds: for `tid`, and for when it must begin again on another core. */
static int add_saved_seeds(const struct engine_state *state, struct seeds *seeds)
{
	uint64_t suspended_usec =
	        counts_gain(clock_usec(CLOCK_BOOTTIME), clock_usec(CLOCK_MONOTONIC));
	int r = 0;

	seeds->since_nsec = (state->wall_mark_usec + suspended_usec) * NSEC_PER_USEC;
	for (size_t i = 0; r == 0 && i < state->view.n_bindings; i++) {
		const struct binding_state *saved = &state->view.bindings[i];

		if (saved->role & ROLE_TARGET && saved->pid)
			r = seeds_add(seeds,
			              (struct seed){ saved->pid, saved->tid, saved->start_nsec });
	}
	return r;
}

static int view_init(struct view *view, const struct backend_restore *restore, struct seeds *seeds,
                     struct error *error)
{
	const struct backend_context *set = set_of(view);
	const struct set_config *config = set->plan->config;
	const struct view_state *saved = restore ? &restore->state->view : NULL;
	AUTO_FREE int *sources = NULL;
	int r = scope_is_cgroups(config->scope) ? core_find_cgroups(view->core, error) : 0;

	if (r == 0 && saved && saved->has_members)
		r = add_saved_seeds(restore->state, seeds);
	else if (r == 0 && !seeds->since_nsec)
		r = seeds_add_listed(seeds, config, error);
	membership_init(&view->members.membership, config, seeds, set->env->enable_on_exec);
	r = r
	            ?: container_choices_new(set->containers, set->env->poller, config,
	                                     on_containers_changed, view,
	                                     &view->members.containers);
	r = r ?: column_map_init(&view->columns, set->plan, core_counters(view->core));
	if (r == -ENOSPC)
		return error_set(
		        error, -EOPNOTSUPP,
		        "the events of all sets together take more than the %d sums that BPF "
		        "keeps (one each, or three if they can be multiplexed)",
		        ACCOUNT_WORDS);
	r = r ?: measure_feeds_init(&view->measures, &view->members, core_measurements(view->core));
	if (r == 0 && restore)
		r = measure_feeds_restore(&view->measures, restore);
	if (r < 0)
		return r;

	view->save = event_new(set->env->poller->base, -1, 0, on_save, view);
	sources = calloc(view->columns.n_values + 1, sizeof(*sources));
	if (!view->save || !sources)
		return -ENOMEM;
	if (restore)
		column_map_restore(&view->columns, restore, sources);
	if (saved && saved->has_members &&
	    saved->core_instance == table_of(view)->control->instance) {
		memcpy(view->seen_losses, saved->seen_losses, sizeof(view->seen_losses));
		return binding_table_restore(&view->members, saved, sources);
	}
	r = config->confinement ? core_sync(view->core)
	                        : accounts_update(view->members.context.accounts);
	return r ?: binding_table_judge_existing(with_base(view));
}

int view_new(const struct backend_context *context, struct core *core,
             const struct backend_restore *restore, struct seeds *seeds, struct backend **ret,
             struct error *error)
{
	static const struct backend_ops ops = {
		.kind = BACKEND_BPF,
		.free = view_free,
		.start = view_start,
		.is_ready = view_is_ready,
		.begin = view_begin,
		.apply = view_apply,
		.sync = view_sync,
		.collect = view_collect,
		.absence = view_absence,
		.for_each_cgroup = view_for_each_cgroup,
		.ticked = view_ticked,
		.status = view_status,
		.n_fds = view_n_fds,
		.note = view_note,
		.save = view_save,
	};
	struct view *view = calloc(1, sizeof(*view));
	const struct set_config *config = context->plan->config;
	int r;

	if (!view)
		return -ENOMEM;
	view->base.ops = &ops;
	view->core = core;
	view->members.context = (struct binding_context){ context, core_accounts(core),
		                                          &view->columns, &view->members.unsaved };
	r = view_init(view, restore, seeds, error);
	if (r < 0) {
		view_free(&view->base);
		return r;
	}
	view->client = (struct core_client){
		.catch_up = catch_up,
		.detail_of = detail_of,
		.changed = on_core_changed,
		.detail = { membership_default_detail(&view->members.membership, TABLE_CGROUPS),
		            membership_default_detail(&view->members.membership, TABLE_TASKS) },
		.config = config,
		.needs_cpus = config->scope == SCOPE_MACHINE && !by_is_tasks(config->by),
	};
	view->flush = view_flush_choose(&view->members, &view->client);
	core_add_client(core, &view->client);
	*ret = &view->base;
	return 0;
}

bool view_suits(const struct set_config *config, struct error *why)
{
	if ((!scope_is_tasks(config->scope) && !by_is_tasks(config->by)) ||
	    listing_sees_all_tasks())
		return true;
	error_format(why, "BPF sees the host's process ids, and the daemon is in a PID namespace; "
	                  "run it in the host's");
	return false;
}

enum cgroup_standing view_find_cgroup(const struct backend *backend, uint64_t cgroup_id,
                                      struct row **row)
{
	const struct view *view = (const struct view *)backend;
	const struct account *account =
	        accounts_find_cgroup(view->members.context.accounts, cgroup_id);
	const struct row_binding *binding =
	        account ? binding_table_find(&view->members, account->id) : NULL;

	*row = NULL;
	if (!binding || !(binding->verdict.role & ROLE_TARGET))
		return account ? CGROUP_NO_MATCH : CGROUP_UNKNOWN;
	if (config_of(view)->by == BY_CGROUP)
		*row = binding->rows[binding->n_rows - 1];
	return binding_table_is_outermost(&view->members, account) ? CGROUP_OUTERMOST_MATCH
	                                                           : CGROUP_INNER_MATCH;
}
