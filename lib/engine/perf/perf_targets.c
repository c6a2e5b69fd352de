#include "engine/perf/perf_targets.h"

#include "base/loop.h"

/* When the targets that were left out try again: always, and once one of the set's own has gone. */
#define RETRY_USEC USEC_PER_SEC
#define RETRY_SOON_USEC (50 * USEC_PER_MSEC)
#define RETRY_BATCH 256

static const struct set_config *config_of(const struct perf_targets *targets)
{
	return targets->context->plan->config;
}

/* Otherwise a target adds to `all`, or to the rows of CPUs. */
static bool have_own_rows(const struct perf_targets *targets)
{
	return by_is_targets(config_of(targets)->by);
}

static void set_omitted(struct perf_targets *targets, struct perf_target *target, bool omitted)
{
	targets->n_omitted += (size_t)omitted - TAKE(target->omitted, omitted);
}

static void release_row(struct perf_targets *targets, struct perf_target *target)
{
	if (target->row)
		rows_release(targets->context->rows, TAKE_PTR(target->row));
}

void perf_targets_describe(const struct perf_targets *targets, const struct perf_target *target)
{
	const struct target *task = target->counters.target;
	char pid[16];

	if (!task || !target->row || !have_own_rows(targets) || !targets->context->plan->on_tasks)
		return;
	/* A thread does not name its process. */
	if (target->row->name && task->id.kind == TARGET_THREAD &&
	    config_of(targets)->by == BY_PROCESS)
		return;
	snprintf(pid, sizeof(pid), "%d", task->id.pid);
	rows_set_name(targets->context->rows, target->row, task->name);
	rows_set_label(targets->context->rows, target->row, LABEL_PID, pid);
	rows_set_cgroup(targets->context->rows, target->row, task->cgroup);
	if (config_of(targets)->by == BY_THREAD && task->process_name[0])
		rows_set_label(targets->context->rows, target->row, LABEL_PROCESS,
		               task->process_name);
}

static int hold_row(struct perf_targets *targets, struct perf_target *target)
{
	const struct target *found = target->counters.target;
	struct rows *rows = targets->context->rows;
	enum by by = config_of(targets)->by;
	const char *key = found->path;
	uint64_t id = found->id.number;
	char number[16];

	if (target->row || (!targets->context->plan->on_tasks && by != BY_CGROUP))
		return 0;
	if (by == BY_TOTAL)
		return rows_hold(rows, "all", 0, &target->row);
	if (by != BY_CGROUP) {
		snprintf(number, sizeof(number), "%d",
		         by == BY_THREAD ? found->id.tid : found->id.pid);
		key = number;
		/* A thread does not know when its process started. */
		if (by == BY_PROCESS && found->id.kind == TARGET_THREAD)
			id = 0;
	}
	/* A row that no sample would show is not worth the fds. */
	if (rows->count - rows->n_with[ROW_REMAINDER] >= rows->max_shown &&
	    !rows_find(rows, key, id))
		return -ENOSPC;
	return rows_hold(rows, key, id, &target->row);
}

static void retry_after(struct perf_targets *targets, uint64_t usec)
{
	if (targets->waiting)
		loop_schedule(targets->retry, usec);
}

HOT void perf_targets_retry_soon(struct perf_targets *targets)
{
	if (!TAKE(targets->retry_is_near, targets->waiting != NULL))
		retry_after(targets, RETRY_SOON_USEC);
}

static void describe_shortage(struct perf_targets *targets, size_t n_wanted, int error)
{
	const struct counter_env *env = targets->context->env;

	if (error == -ENOSPC)
		error_format(&targets->shortage, "max-rows is %zu; raise it to count more targets",
		             config_of(targets)->max_rows);
	else if (error == -EMFILE)
		error_format(
		        &targets->shortage,
		        "too few fds: %zu more are needed, and counters have %zu of the %zu "
		        "that the limit of %zu leaves them; raise it (LimitNOFILE=, ulimit -n)",
		        n_wanted, (size_t)env->fds_used, env->fd_budget, env->fd_limit);
	else if (error == OPEN_NO_CONTROLLER)
		error_format(
		        &targets->shortage,
		        "the perf_event controller is not on cgroup2, so perf events cannot count "
		        "a cgroup; unmount its cgroup v1 hierarchy, or use the BPF engine");
	else
		error_format(&targets->shortage, "cannot open a target: %s", strerror(-error));
}

static void wait_for_room(struct perf_targets *targets, struct perf_target *target, int error)
{
	struct target_counters *counters = &target->counters;

	describe_shortage(targets, counters->n_wanted, error);
	if (target->row && target->row->visibility == ROW_PENDING)
		release_row(targets, target);
	if (counters->target)
		watch_attached(counters->watch, counters->target, NULL);
	counters->waiting = true;
	DL_APPEND2(targets->waiting, target, prev_waiting, next_waiting);
	set_omitted(targets, target, true);
	if (!evtimer_pending(targets->retry, NULL))
		retry_after(targets, RETRY_USEC);
}

static void stop_waiting(struct perf_targets *targets, struct perf_target *target)
{
	if (TAKE(target->counters.waiting, false))
		DL_DELETE2(targets->waiting, target, prev_waiting, next_waiting);
}

void perf_targets_admit(struct perf_targets *targets, struct perf_target *target)
{
	int r = target->counters.target ? hold_row(targets, target) : 0;

	if (r < 0) {
		wait_for_room(targets, target, r);
		return;
	}
	perf_targets_describe(targets, target);
	target_counters_open(&target->counters);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct perf_targets *targets = userdata;
	size_t n_fds = counter_env_reserve(targets->context->env, config_of(targets)->transient);

	targets->retry_is_near = false;
	retry_after(targets, RETRY_USEC);

	for (size_t i = 0; i < RETRY_BATCH && targets->waiting; i++) {
		struct perf_target *target = targets->waiting;

		n_fds += target->counters.n_wanted;
		if (!counter_env_has_room(targets->context->env, n_fds,
		                          config_of(targets)->n_patterns > 0)) {
			/* To the back, so that a large target does not keep small ones waiting. */
			DL_DELETE2(targets->waiting, target, prev_waiting, next_waiting);
			DL_APPEND2(targets->waiting, target, prev_waiting, next_waiting);
			return;
		}
		stop_waiting(targets, target);
		perf_targets_admit(targets, target);
		if (target->counters.waiting)
			return;
	}
}

/* A target that has none of the events, and adds to a row of others, counts as left out. */
static void review_shared(struct perf_targets *targets, struct perf_target *target)
{
	const struct plan *plan = targets->context->plan;

	for (size_t i = 0; target->counters.n_fds == 0 && i < plan->n_columns; i++) {
		const struct column *column = &plan->columns[i];
		enum reason refusal = target->counters.refusals[i];

		/* Where no target has the event, the event's own reason says it all. */
		if (!refusal || refusal == REASON_OFFLINE ||
		    (column->refusal && refusal != REASON_DENIED))
			continue;
		set_omitted(targets, target, true);
		error_format(&targets->shortage, "%s: %s", column->event->name,
		             column->note ?: "refused");
	}
}

static void review_own(struct perf_targets *targets, struct perf_target *target)
{
	target->row->absence = target_counters_absence(&target->counters);
	rows_touch(targets->context->rows, target->row);
	/* A target that was never opened has no row. */
	if (target->counters.error == 0 || target->counters.n_fds > 0)
		rows_activate(targets->context->rows, target->row);
}

static void on_changed(void *userdata, struct target_counters *counters)
{
	struct perf_targets *targets = userdata;
	struct perf_target *target = (struct perf_target *)counters;

	targets->context->progress(targets->context->userdata);
	if (!counters || counters->job || counters->waiting || counters->retired ||
	    !targets->counters.targets.may_open)
		return;
	set_omitted(targets, target, false);
	if (target->row && have_own_rows(targets))
		review_own(targets, target);
	else if (counters->target)
		review_shared(targets, target);
	if (counters->error < 0 && counters->error != -ESRCH)
		wait_for_room(targets, target, counters->error);
}

static void mark(const struct perf_targets *targets, const struct perf_target *target,
                 size_t column, int cpu)
{
	const struct backend_context *context = targets->context;
	struct row *row = target ? target->row : NULL;

	if (target && !row && have_own_rows(targets))
		return;
	rows_mark(context->rows, row ?: cpu_rows_find(context->cpu_rows, cpu), column);
}

static void on_gap(void *userdata, struct target_counters *counters, size_t column, int cpu)
{
	mark(userdata, (struct perf_target *)counters, column, cpu);
}

void perf_targets_mark(const struct perf_targets *targets, const struct perf_target *target)
{
	for (size_t i = 0; i < targets->context->plan->n_columns; i++)
		if (target_counters_want(&target->counters, i))
			mark(targets, target, i, CPU_ANY);
}

static void mark_lacking(const struct perf_targets *targets, const struct perf_target *target)
{
	const struct target_counters *counters = &target->counters;

	for (size_t i = 0; i < targets->context->plan->n_columns; i++)
		if (target_counters_want(counters, i) && !target_counters_have(counters, i) &&
		    counters->refusals[i] != REASON_OFFLINE &&
		    !targets->context->plan->columns[i].refusal)
			mark(targets, target, i, CPU_ANY);
}

static HOT void collect(const struct perf_targets *targets, struct perf_target *target, bool commit)
{
	const struct backend_context *context = targets->context;
	struct target_counters *counters = &target->counters;

	if (target->row || !have_own_rows(targets))
		target_counters_count(counters, target->row, context->cpu_rows, commit);
	if (counters->unsure)
		perf_targets_mark(targets, target);
	else if (!counters->whole && !counters->retired)
		mark_lacking(targets, target);
}

HOT void perf_targets_collect(struct perf_targets *targets, bool commit)
{
	struct target_counters *counters;

	if (!targets->context->plan->enabled && !targets->has_run)
		return;
	DL_FOREACH (targets->counters.targets.first, counters)
		collect(targets, (struct perf_target *)counters, commit);
	counter_set_check_tracepoints(&targets->counters, commit);
	targets->has_run &= !commit;
}

static void on_closing(void *userdata, struct target_counters *counters)
{
	const struct perf_targets *targets = userdata;
	const struct perf_target *target = (struct perf_target *)counters;

	rows_touch_all(targets->context->rows);
	if (target->row || !have_own_rows(targets))
		target_counters_count(counters, target->row, targets->context->cpu_rows, true);
	if (counters->unsure)
		perf_targets_mark(targets, target);
}

static void on_fds_changed(void *userdata)
{
	const struct perf_targets *targets = userdata;

	if (targets->started)
		targets->context->changed(targets->context->userdata, true);
}

static void target_free(struct perf_target *target)
{
	target_counters_clear(&target->counters);
	free(target);
}

void perf_targets_drop(struct perf_targets *targets, struct perf_target *target)
{
	target_counters_finish(&target->counters);
	on_closing(targets, &target->counters);
	stop_waiting(targets, target);
	set_omitted(targets, target, false);
	if (have_own_rows(targets) && target->counters.key.role != ROLE_UPROBES &&
	    (!target->row || target->row->visibility == ROW_PENDING))
		targets->context->rows->n_omitted_gone++;
	release_row(targets, target);
	target_free(target);
	targets->context->progress(targets->context->userdata);
}

void perf_targets_enforce_max_rows(struct perf_targets *targets)
{
	struct target_counters *counters;

	rows_admit(targets->context->rows);
	DL_FOREACH (targets->counters.targets.first, counters) {
		struct perf_target *target = (struct perf_target *)counters;

		if (!target->row || target->row->visibility != ROW_OMITTED)
			continue;
		stop_waiting(targets, target);
		wait_for_room(targets, target, -ENOSPC);
		target_counters_close(counters, -1, -1);
		/* Its target has not ended, and is counted among those that wait. */
		targets->context->rows->n_omitted_gone -= target->row->holders == 1;
		release_row(targets, target);
	}
}

struct perf_target *perf_targets_add(struct perf_targets *targets, struct target_key key)
{
	struct perf_target *target = calloc(1, sizeof(*target));

	if (target && target_counters_init(&target->counters, &targets->counters.targets, key) < 0)
		target_free(TAKE_PTR(target));
	return target;
}

int perf_targets_restore(struct perf_targets *targets, const struct backend_restore *restore,
                         const struct target_state *saved, struct perf_target **ret)
{
	const struct backend_context *context = targets->context;
	const struct evlist_restore evlists = { context->plan, context->env->poller,
		                                &restore->state->counters, restore->columns,
		                                restore->fds };
	struct row *row = NULL;
	struct perf_target *target;

	if (saved->row_key)
		row = rows_find(context->rows, saved->row_key,
		                target_row_id(saved, config_of(targets)));
	if (saved->row_key && !row)
		return -EBADMSG;
	target = calloc(1, sizeof(*target));
	if (!target)
		return -ENOMEM;
	target->row = row;
	if (row)
		row->holders++;
	*ret = target;
	return target_counters_restore(&target->counters, &targets->counters.targets, &evlists,
	                               saved);
}

HOT void perf_targets_save(const struct perf_targets *targets, struct buffer *out)
{
	bool in_rotation = counter_set_is_rotating(&targets->counters);
	size_t section = state_begin_section(out, SECTION_TARGETS);
	const struct target_counters *counters;

	DL_FOREACH (targets->counters.targets.first, counters) {
		const struct row *row = ((const struct perf_target *)counters)->row;

		if (counters->evlists)
			target_counters_save(counters, row ? row->key : NULL, in_rotation, out);
	}
	snapshot_end_section(out, section);
	counter_set_save(&targets->counters, out);
}

int perf_targets_init(struct perf_targets *targets, const struct backend_context *context,
                      const struct backend_restore *restore)
{
	static const struct target_counters_ops ops = {
		.closing = on_closing,
		.changed = on_changed,
		.gap = on_gap,
		.fds_changed = on_fds_changed,
	};

	targets->context = context;
	targets->retry = evtimer_new(context->env->poller->base, on_retry, targets);
	if (!targets->retry)
		return -ENOMEM;
	return counter_set_init(&targets->counters, context->env, context->plan, &ops, targets,
	                        restore ? &restore->state->counters : NULL,
	                        restore ? restore->fds : NULL);
}

void perf_targets_clear(struct perf_targets *targets)
{
	while (targets->counters.targets.first)
		target_free((struct perf_target *)targets->counters.targets.first);
	counter_set_clear(&targets->counters);
	loop_event_free(targets->retry);
}
