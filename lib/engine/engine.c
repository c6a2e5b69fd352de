#include "engine/engine.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/loop.h"
#include "engine/backend_choice.h"
#include "engine/cgroup/cgroup_stats.h"
#include "engine/near_match.h"
#include "engine/plan/plan_init.h"
#include "engine/remainder.h"
#include "engine/row_target.h"
#include "engine/status.h"

struct engine {
	struct engine_listener listener;
	struct plan plan;
	struct rows rows;
	struct cpu_rows cpu_rows;
	struct cpu_listener cpu_listener;
	struct container_listener container_listener;
	struct backend_context context;
	struct backend_choice choice;
	/* NULL unless it counts cgroup-* events. */
	struct cgroup_stats *cgroup_stats;
	uint64_t target_digest;

	/* Whether anything, and whether hardware, was meant to count at some time since the last
	 * tick. */
	bool was_enabled;
	bool was_unpaused;
	/* Up to when duration_time has been added to the tallies. */
	uint64_t wall_mark_usec;

	bool started;
	struct event *review;

	/* Something had matched in this epoch before the back end was made; or nothing needs to. */
	bool had_matched;
	/* Until something matches: that, in words. */
	struct error unmatched;
	struct near_match *search;
};

static struct backend_status backend_status(const struct engine *engine)
{
	const struct backend *backend = engine->choice.backend;

	return backend ? backend->ops->status(backend) : (struct backend_status){ .failed = true };
}

static HOT bool has_matched(const struct engine *engine)
{
	return engine->had_matched || backend_status(engine).has_matched;
}

HOT size_t engine_sync(struct engine *engine)
{
	if (engine->choice.backend)
		engine->choice.backend->ops->sync(engine->choice.backend);
	rows_admit(&engine->rows);
	if (engine->rows.lacks_labels)
		rows_complete_labels(&engine->rows);
	return engine->rows.n_with[ROW_SHOWN];
}

HOT bool engine_awaits_names(const struct engine *engine)
{
	return backend_status(engine).awaits_names;
}

static bool counts_on(const struct column *column, int cpu)
{
	for (size_t i = 0; i < column->event->n_parts; i++)
		if (column_part_counts_on(column, i, cpu))
			return true;
	return false;
}

/* An event that is meant for all cores lacks counts in the rows that a core without it adds to. */
static void mark_lacking_cores(struct engine *engine, size_t column)
{
	const struct cpu_map *online = cpu_watch_online(engine->context.env->cpus);

	for (size_t i = 0; i < online->count; i++) {
		int cpu = online->cpus[i];
		struct row *row = cpu_rows_find(&engine->cpu_rows, cpu);

		if (!set_config_wants_cpu(engine->plan.config, cpu) ||
		    counts_on(&engine->plan.columns[column], cpu))
			continue;
		rows_mark(&engine->rows, row, column);
		if (!row)
			return;
	}
}

static HOT void add_wall_time(struct rows *rows, size_t column, uint64_t nsec)
{
	rows_touch_all(rows);
	for (struct row *row = rows->list; row; row = row->next)
		tally_add_exact(&row->tallies[column], row->tallies[column].withheld ? 0 : nsec);
}

static HOT void collect(struct engine *engine, uint64_t now_usec, bool commit)
{
	uint64_t wall_nsec = counts_gain(now_usec, engine->wall_mark_usec) * NSEC_PER_USEC;

	if (engine->choice.backend)
		engine->choice.backend->ops->collect(engine->choice.backend, commit);
	cgroup_stats_collect(engine->cgroup_stats, commit);
	for (size_t i = 0; engine->plan.enabled && i < engine->plan.n_columns; i++) {
		const struct column *column = &engine->plan.columns[i];

		if (column->event->kind == EVENT_WALL_TIME)
			add_wall_time(&engine->rows, i, wall_nsec);
		else if (column_is_hybrid(column) && !column->event->one_pmu)
			mark_lacking_cores(engine, i);
	}
	if (commit)
		engine->wall_mark_usec = now_usec;
}

void engine_collect(struct engine *engine, uint64_t now_usec)
{
	collect(engine, now_usec, true);
}

static HOT int read_out(struct engine *engine, struct readout *readout, bool commit)
{
	struct backend_status status = backend_status(engine);
	const struct interval interval = {
		.failed = status.failed || engine->choice.failure.message[0],
		.was_enabled = engine->was_enabled,
		.was_unpaused = engine->was_unpaused,
		.unmatched = !has_matched(engine),
	};

	readout->n_targets = status.n_targets;
	readout->seeks_targets = status.seeks_targets;
	readout->n_omitted =
	        status.n_omitted + engine->rows.n_with[ROW_OMITTED] + engine->rows.n_omitted_gone;
	readout->incomplete = engine->rows.incomplete;
	return readout_fill(readout, &interval, &engine->plan, &engine->rows,
	                    engine->choice.backend, commit);
}

int engine_peek(struct engine *engine, uint64_t now_usec, struct readout *readout)
{
	bool incomplete = engine->rows.incomplete;
	int r;

	if (readout_reserve(readout, &engine->rows) < 0 ||
	    rows_copy_tallies(&engine->rows, &readout->scratch) < 0)
		return -ENOMEM;
	collect(engine, now_usec, false);
	r = read_out(engine, readout, false);
	rows_restore_tallies(&engine->rows, &readout->scratch);
	/* As with a value's mark: what is in doubt now may be proved by the tick. */
	engine->rows.incomplete = incomplete;
	return r;
}

static void reset_interval(struct engine *engine)
{
	engine->was_enabled = engine->plan.enabled;
	engine->was_unpaused = engine->plan.enabled && !engine->plan.paused;
	engine->rows.n_omitted_gone = 0;
	engine->rows.incomplete = false;
}

HOT int engine_tick(struct engine *engine, uint64_t now_usec, struct readout *readout)
{
	if (readout_reserve(readout, &engine->rows) < 0)
		return -ENOMEM;
	collect(engine, now_usec, true);
	read_out(engine, readout, true);
	if (engine->context.is_ready)
		remainder_begin(&engine->rows, &engine->plan, engine->choice.backend);
	reset_interval(engine);
	return 0;
}

HOT void engine_ticked(struct engine *engine)
{
	rows_begin_interval(&engine->rows);
	rows_sweep(&engine->rows);
	/* Between intervals, so that all of a row's counts are either shown or in the remainder. */
	if (engine->rows.remainder)
		rows_admit(&engine->rows);
	if (engine->choice.backend)
		engine->choice.backend->ops->ticked(engine->choice.backend);
}

bool engine_has_fresh_columns(const struct engine *engine)
{
	for (size_t i = 0; i < engine->plan.n_columns; i++)
		if (engine->plan.columns[i].fresh && !engine->plan.columns[i].refusal)
			return engine->choice.backend;
	return false;
}

void engine_begin_interval(struct engine *engine, bool first)
{
	struct row *row;

	rows_touch_all(&engine->rows);
	for (size_t i = 0; i < engine->plan.n_columns; i++)
		if (TAKE(engine->plan.columns[i].fresh, false) || first)
			DL_FOREACH (engine->rows.list, row)
				tally_restart(&row->tallies[i]);
	if (!first)
		return;
	remainder_begin(&engine->rows, &engine->plan, engine->choice.backend);
	rows_begin_interval(&engine->rows);
	reset_interval(engine);
}

static bool takes_counters(const struct plan *plan)
{
	for (size_t i = 0; i < plan->n_columns; i++)
		if (plan_takes_counter(plan, &plan->columns[i]))
			return true;
	return false;
}

static int apply(struct engine *engine, bool enabled, bool paused)
{
	struct backend *backend = engine->choice.backend;
	bool enabled_changed = TAKE(engine->plan.enabled, enabled) != enabled;

	engine->plan.paused = paused;
	return backend ? backend->ops->apply(backend, enabled_changed) : 0;
}

/* Collecting on both sides of the change keeps stopped time out of every estimate. */
int engine_set_state(struct engine *engine, bool enabled, bool paused)
{
	bool was_enabled = engine->plan.enabled, was_paused = engine->plan.paused;
	uint64_t now = clock_usec(CLOCK_MONOTONIC);
	struct row *row;
	int r;

	if (enabled == was_enabled && paused == was_paused)
		return 0;
	engine_sync(engine);
	collect(engine, now, true);
	r = apply(engine, enabled, paused);
	if (r < 0) {
		apply(engine, was_enabled, was_paused);
		return r;
	}
	cgroup_stats_apply(engine->cgroup_stats);
	if (was_enabled) {
		engine_sync(engine);
		collect(engine, now, true);
	}
	rows_touch_all(&engine->rows);
	DL_FOREACH (engine->rows.list, row)
		row->cut_short |= enabled != was_enabled || takes_counters(&engine->plan);
	engine->was_enabled |= enabled;
	engine->was_unpaused |= enabled && !paused;
	return 0;
}

static void on_progress(void *userdata)
{
	struct engine *engine = userdata;

	if (engine->started && !engine->context.is_ready)
		event_active(engine->review, 0, 0);
}

static void on_changed(void *userdata, bool fds_too)
{
	const struct engine *engine = userdata;

	if (engine->started)
		engine->listener.changed(engine->listener.userdata, fds_too);
}

static void on_save_now(void *userdata)
{
	const struct engine *engine = userdata;

	engine->listener.save_now(engine->listener.userdata);
}

static void on_searched(void *userdata, const char *message)
{
	struct engine *engine = userdata;

	engine->search = NULL;
	error_format(&engine->unmatched, "%s", message);
	on_progress(engine);
}

/* Returns whether it has begun a search, whose end brings another review. */
static bool explain_unmatched(struct engine *engine)
{
	struct set_config *config = engine->plan.config;

	/* The nearest name may be one that the client of a restricted set is not to know. */
	if (config->restricted) {
		near_match_describe(config, &engine->unmatched);
	} else if (scope_is_containers(config->scope)) {
		near_match_describe_container(config, engine->context.containers,
		                              &engine->unmatched);
	} else if (!engine->unmatched.message[0]) {
		near_match_describe(config, &engine->unmatched);
		engine->search = near_match_start(engine->context.env->poller->opener, config,
		                                  on_searched, engine);
	}
	return engine->search;
}

static void on_review(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct engine *engine = userdata;
	const struct backend *backend = engine->choice.backend;
	bool took_over = engine->choice.takeover;
	uint64_t wait_usec;

	if (engine->context.is_ready || engine->search ||
	    (backend && !backend->ops->is_ready(backend)))
		return;
	engine_sync(engine);
	if (backend && !has_matched(engine) && explain_unmatched(engine))
		return;
	/* The sync may have found new targets. */
	if (backend && !backend->ops->is_ready(backend))
		return;
	wait_usec = backend_choice_begin(&engine->choice);
	if (wait_usec > 0) {
		loop_schedule(engine->review, wait_usec);
		return;
	}
	engine->context.is_ready = true;
	rows_release_unheld(&engine->rows);
	cgroup_stats_apply(engine->cgroup_stats);
	if (took_over)
		on_changed(engine, true);
	engine->listener.ready(engine->listener.userdata);
}

static int update_cpu_rows(struct engine *engine)
{
	const struct counter_env *env = engine->context.env;

	return cpu_rows_update(&engine->cpu_rows, &engine->rows, engine->plan.config, env->sysfs,
	                       cpu_watch_online(env->cpus));
}

static void on_cpu(struct cpu_listener *listener, int cpu, UNUSED bool online)
{
	struct engine *engine = CONTAINER_OF(listener, struct engine, cpu_listener);

	if (update_cpu_rows(engine) != -ENOMEM)
		return;
	error_format(&engine->choice.failure, "out of memory for the row of CPU %d", cpu);
	engine->choice.failure_origin = engine->plan.config->origin;
}

static void on_container(struct container_listener *listener, UNUSED struct container *container)
{
	struct engine *engine = CONTAINER_OF(listener, struct engine, container_listener);

	/* By the next tick the container may have gone, and its files with it. */
	if (rows_update_labels(&engine->rows))
		on_changed(engine, false);
}

static int check_cpus(struct engine *engine)
{
	const struct set_config *config = engine->plan.config;
	AUTO(cpu_map) present = NULL;
	AUTO_CLEAR(buffer) text = { 0 };
	int r = config->cpus ? cpu_map_read(engine->context.env->sysfs, "present", &present) : 0;

	for (size_t i = 0; r == 0 && config->cpus && i < config->cpus->count; i++) {
		if (cpu_map_has(present, config->cpus->cpus[i]))
			continue;
		cpu_map_format(present, &text);
		error_format(&engine->choice.failure, "CPU %d does not exist (this machine has %s)",
		             config->cpus->cpus[i], buffer_string(&text) ?: "fewer");
		engine->choice.failure_origin =
		        config->cpus_origin.file ? config->cpus_origin : config->origin;
		break;
	}
	return r;
}

HOT void engine_save(struct engine *engine, struct journal *journal)
{
	struct backend *backend = engine->choice.backend;
	struct buffer *out = journal->out;
	size_t section = state_begin_section(out, SECTION_ENGINE);

	SNAPSHOT_PUT(out,
	             (engine->plan.enabled ? ENGINE_ENABLED : 0) |
	                     (engine->plan.paused ? ENGINE_PAUSED : 0) |
	                     (engine->was_enabled ? ENGINE_WAS_ENABLED : 0) |
	                     (engine->was_unpaused ? ENGINE_WAS_UNPAUSED : 0) |
	                     (has_matched(engine) ? ENGINE_MATCHED : 0) |
	                     (engine->rows.incomplete ? ENGINE_ROWS_INCOMPLETE : 0),
	             engine->rows.last_serial, engine->wall_mark_usec, engine->target_digest,
	             engine->rows.n_omitted_gone, backend ? backend->ops->kind : BACKEND_NONE);
	snapshot_end_section(out, section);
	plan_save_columns(&engine->plan, out);
	rows_save(&engine->rows, engine->plan.has_measures, journal);
	cpu_rows_save(&engine->cpu_rows, out);
	cgroup_stats_save(engine->cgroup_stats, out);
	if (backend)
		backend->ops->save(backend, journal);
}

/* What carries over whatever the target is. */
static void restore_switches(struct engine *engine, const struct engine_state *saved)
{
	engine->rows.last_serial = saved->last_serial;
	engine->plan.enabled = saved->flags & ENGINE_ENABLED;
	engine->plan.paused = saved->flags & ENGINE_PAUSED;
	engine->was_enabled = saved->flags & ENGINE_WAS_ENABLED;
	engine->was_unpaused = saved->flags & ENGINE_WAS_UNPAUSED;
	engine->wall_mark_usec = saved->wall_mark_usec;
}

/* Older versions kept energy in the kernel's own unit. */
static void convert_totals(struct engine *engine, size_t column, const struct column_state *saved)
{
	unsigned shift = engine->plan.columns[column].event->shift;
	struct row *row;

	if (shift > saved->shift)
		DL_FOREACH (engine->rows.list, row)
			tally_shift(&row->tallies[column], shift - saved->shift);
}

static int restore_rows(struct engine *engine, const struct engine_state *saved, int *columns)
{
	int r;

	engine->had_matched |= !!(saved->flags & ENGINE_MATCHED);
	for (size_t i = 0; i < saved->counters.n_columns; i++) {
		columns[i] = plan_find_column(&engine->plan, &saved->counters.columns[i]);
		if (columns[i] >= 0 && saved->backend != BACKEND_NONE)
			engine->plan.columns[columns[i]].fresh = false;
	}
	r = rows_restore(&engine->rows, saved, columns);
	for (size_t i = 0; r == 0 && i < saved->counters.n_columns; i++)
		if (columns[i] >= 0)
			convert_totals(engine, (size_t)columns[i], &saved->counters.columns[i]);
	return r ?: cpu_rows_restore(&engine->cpu_rows, &engine->rows, saved->cpu_rows);
}

static int engine_init(struct engine *engine, struct host *host, struct set_config *config,
                       const struct engine_state *saved, struct fdbag *fds)
{
	int columns[saved ? saved->counters.n_columns + 1 : 1];
	const struct backend_restore restore = { saved, columns, fds };
	AUTO_CLEAR(buffer) target = { 0 };
	bool same_target;
	int r;

	set_config_target_identity(config, &target);
	engine->target_digest = digest_add(DIGEST_INITIAL, target.data, target.size);
	engine->review = event_new(host->env.poller->base, -1, 0, on_review, engine);
	if (target.failed || !engine->review || plan_init(&engine->plan, config) < 0)
		return -ENOMEM;
	engine->rows.n_columns = engine->plan.n_columns;
	engine->rows.max_shown = by_is_targets(config->by) ? config->max_rows : SIZE_MAX;
	engine->rows.max_keys = config->max_keys;
	engine->rows.of_cgroups = config->by == BY_CGROUP;
	engine->rows.containers = host->containers;
	container_names_listen(host->containers, &engine->container_listener);
	engine->had_matched = config->n_patterns == 0;
	if (config->remainder_events && rows_add_remainder(&engine->rows) < 0)
		return -ENOMEM;

	/* Another target has other rows: nothing of them carries over. */
	same_target = saved && saved->target_digest == engine->target_digest;
	if (saved)
		restore_switches(engine, saved);
	r = same_target ? restore_rows(engine, saved, columns) : 0;
	r = r ?: update_cpu_rows(engine) ?: check_cpus(engine);
	if (r < 0 || engine->choice.failure.message[0])
		return r;
	r = backend_choice_init(&engine->choice, host, &engine->context,
	                        same_target ? &restore : NULL);
	remainder_review(&engine->rows, &engine->plan, engine->choice.backend);
	if (r < 0 || !engine->choice.backend)
		return r;
	return cgroup_stats_new(&engine->context, engine->choice.backend,
	                        same_target ? &saved->cgroup_stats : NULL, &engine->cgroup_stats);
}

int engine_new(struct host *host, struct set_config *config, struct engine_listener listener,
               const struct engine_state *saved, struct fdbag *fds, struct engine **ret)
{
	AUTO(engine) engine = calloc(1, sizeof(*engine));
	int r;

	if (!engine)
		return -ENOMEM;
	engine->listener = listener;
	engine->cpu_listener.changed = on_cpu;
	engine->container_listener.changed = on_container;
	engine->context = (struct backend_context){
		.env = &host->env,
		.containers = host->containers,
		.plan = &engine->plan,
		.rows = &engine->rows,
		.cpu_rows = &engine->cpu_rows,
		.progress = on_progress,
		.changed = on_changed,
		.save_now = on_save_now,
		.userdata = engine,
	};
	r = engine_init(engine, host, config, saved, fds);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(engine);
	return 0;
}

void engine_start(struct engine *engine, bool enabled, bool paused)
{
	engine->started = true;
	counter_env_listen(engine->context.env, &engine->cpu_listener);
	backend_choice_start(&engine->choice);
	engine_set_state(engine, enabled, paused);
	on_progress(engine);
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	engine->started = false;
	counter_env_unlisten(engine->context.env, &engine->cpu_listener);
	container_names_unlisten(engine->rows.containers, &engine->container_listener);
	near_match_cancel(engine->search);
	cgroup_stats_free(engine->cgroup_stats);
	backend_choice_clear(&engine->choice);
	loop_event_free(engine->review);
	cpu_rows_clear(&engine->cpu_rows);
	rows_clear(&engine->rows);
	plan_clear(&engine->plan);
	free(engine);
}

bool engine_is_ready(const struct engine *engine)
{
	return engine->context.is_ready;
}

bool engine_is_enabled(const struct engine *engine)
{
	return engine->plan.enabled;
}

bool engine_is_paused(const struct engine *engine)
{
	return engine->plan.paused;
}

HOT bool engine_is_taking_over(const struct engine *engine)
{
	return engine->choice.takeover;
}

int engine_find_row(struct engine *engine, const char *key, struct row_target *ret)
{
	engine_sync(engine);
	return row_target_find(&engine->context, engine->choice.backend, key, ret);
}

size_t engine_memory(const struct engine *engine)
{
	return rows_memory(&engine->rows);
}

void engine_lend_fds(const struct engine *engine, struct fdbag *fds)
{
	backend_choice_lend_fds(&engine->choice, fds);
}

void engine_disown_fds(struct engine *engine, struct fdbag *fds)
{
	backend_choice_disown_fds(&engine->choice, fds);
}

static struct status_input status_input(const struct engine *engine)
{
	return (struct status_input){
		.plan = &engine->plan,
		.rows = &engine->rows,
		.backend = engine->choice.backend,
		.failure = &engine->choice.failure,
		.failure_origin = engine->choice.failure_origin,
		.fallback = engine->choice.fallback.message,
		.unmatched = has_matched(engine) ? "" : engine->unmatched.message,
	};
}

void engine_status(struct engine *engine, struct engine_status *ret)
{
	const struct backend *backend = engine->choice.backend;
	struct status_input input;

	/* BPF tells of a first match only when it is asked. */
	if (engine->context.is_ready && !has_matched(engine))
		engine_sync(engine);
	input = status_input(engine);
	ret->state = status_of_set(&input, &ret->reason, &ret->origin);
	ret->unmatched = input.unmatched[0];
	ret->on_bpf = backend && backend->ops->kind == BACKEND_BPF;
	ret->fell_back = engine->choice.fallback.message[0];
	ret->n_fds = backend ? backend->ops->n_fds(backend) : 0;
	ret->n_rows = engine->rows.n_with[ROW_SHOWN];
	ret->n_omitted = backend_status(engine).n_omitted + engine->rows.n_with[ROW_OMITTED];
}

enum reason engine_column_status(const struct engine *engine, size_t index, const char **ret_note)
{
	const struct status_input input = status_input(engine);

	return status_of_column(&input, index, ret_note);
}
