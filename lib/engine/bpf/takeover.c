#include "engine/bpf/takeover.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "engine/bpf/tracepoint_program.h"
#include "engine/bpf/v1_maps.h"
#include "engine/counters/foreign_watch.h"
#include "state/watch_state.h"
#include "target/task/proc.h"

/*
 * The old counter and the new one see an occurrence one after the other, and a task may be
 * interrupted or preempted in between. This is how long it has to get on.
 */
#define SEAM_MARGIN_USEC (25 * USEC_PER_MSEC)

/* The readings of the old counters. */
enum takeover_step {
	STEP_BEFORE,
	STEP_SEAM,
	STEP_AFTER,
};

struct old_target {
	struct target_counters counters;
	/* NULL for the rows of CPUs. */
	struct row *row;
};

struct takeover {
	const struct backend_context *context;
	struct target_list *targets;
	struct v1_maps *maps;
	struct backend *view;
	/* The old counters are known to have missed something, in any row. */
	bool missed;

	/* Held: the rows that the old counters add to. */
	struct row **rows;
	size_t n_rows, rows_capacity;
	/* The cgroups that they were on, and that the view has too. */
	size_t n_cgroups_kept;

	enum takeover_step step;
	uint64_t due_usec;
};

static const struct set_config *config_of(const struct takeover *takeover)
{
	return takeover->context->plan->config;
}

static struct row *hold(struct takeover *takeover, struct row *row)
{
	if (!row || takeover->step == STEP_AFTER)
		return row;
	if (ARRAY_RESERVE(takeover->rows, takeover->rows_capacity, takeover->n_rows + 1) < 0) {
		takeover->missed = true;
		return NULL;
	}
	row->holders++;
	return takeover->rows[takeover->n_rows++] = row;
}

static void ignore(UNUSED void *userdata)
{
}

static int adopt_targets(struct takeover *takeover, const struct backend_restore *restore)
{
	static const struct target_counters_ops ops = { .fds_changed = ignore };
	const struct backend_context *context = takeover->context;
	const struct evlist_restore evlists = { context->plan, context->env->poller,
		                                &restore->state->counters, restore->columns,
		                                restore->fds };

	*takeover->targets = (struct target_list){ context->env, context->plan, &ops };
	for (const struct target_state *saved = restore->state->counters.targets; saved;
	     saved = saved->next) {
		struct old_target *target = calloc(1, sizeof(*target));
		int r = target ? target_counters_restore(&target->counters, takeover->targets,
		                                         &evlists, saved)
		               : -ENOMEM;

		if (r < 0)
			return r;
		if (saved->row_key)
			target->row = hold(takeover,
			                   rows_find(context->rows, saved->row_key,
			                             target_row_id(saved, config_of(takeover))));
		if (saved->row_key && !target->row)
			return takeover->missed ? -ENOMEM : -EBADMSG;
	}
	return 0;
}

/* The start times are as /proc gave them, which in a time namespace is not as the kernel has them.
 */
static int add_seeds(const struct set_config *config, const struct engine_state *state,
                     struct seeds *seeds)
{
	AUTO_CLEAR(watch_state) watch = { 0 };
	struct snapshot in = state->watches[0];
	int r;

	if (!scope_is_tasks(config->scope))
		return 0;
	r = watch_state_decode(&in, state->version, config->scope == SCOPE_TID, &watch);
	seeds->since_nsec = (watch.synced_until_usec ?: clock_usec(CLOCK_BOOTTIME)) * NSEC_PER_USEC;
	for (size_t i = 0; r == 0 && i < watch.n_tasks; i++) {
		const struct watch_state_task *task = &watch.tasks[i];
		struct proc_stat stat;

		if (task->exited)
			continue;
		r = task->tid ? proc_find_thread(task->pid, task->tid, task->start, &stat)
		              : proc_find_process(task->pid, task->start, &stat);
		r = r == -ESRCH ? 0 : r ?: seeds_add(seeds, (struct seed){ task->pid, task->tid });
	}
	return r;
}

void takeover_free(struct takeover *takeover)
{
	if (!takeover)
		return;
	while (takeover->targets->first) {
		struct target_counters *counters = takeover->targets->first;

		target_counters_clear(counters);
		free(counters);
	}
	while (takeover->n_rows > 0)
		rows_release(takeover->context->rows, takeover->rows[--takeover->n_rows]);
	v1_maps_free(takeover->maps);
	free(takeover->rows);
	free(takeover);
}

DEFINE_AUTO(takeover, takeover_free)

static struct row *hold_task_row(struct takeover *takeover, const struct v1_account *account)
{
	uint64_t id = account->start_nsec / (USEC_PER_SEC * NSEC_PER_USEC / sysconf(_SC_CLK_TCK));
	struct rows *rows = takeover->context->rows;
	struct row *row, *held;
	char key[16];

	snprintf(key, sizeof(key), "%d", account->tid ?: account->pid);
	if (takeover->step == STEP_AFTER)
		return rows_find(rows, key, id);
	if (rows_hold(rows, key, id, &row) < 0) {
		takeover->missed = true;
		return NULL;
	}
	if (!row->name)
		rows_set_name(takeover->context->rows, row, account->name);
	rows_activate(rows, row);
	held = hold(takeover, row);
	rows_release(rows, row);
	return held;
}

static struct row *hold_cgroup_row(struct takeover *takeover, const struct v1_account *account,
                                   bool has_counts)
{
	struct rows *rows = takeover->context->rows;
	struct row *row;
	enum cgroup_standing standing = view_find_cgroup(takeover->view, account->key, &row);

	takeover->n_cgroups_kept += account->saved && standing >= CGROUP_INNER_MATCH;
	if (config_of(takeover)->by == BY_CPU)
		return NULL;
	if (account->row_key)
		return hold(takeover, rows_find(rows, account->row_key, account->key));
	/* It came and went while no daemon ran, and its path was not kept. */
	if (!account->saved && standing == CGROUP_UNKNOWN && has_counts) {
		rows->n_omitted_gone +=
		        config_of(takeover)->by == BY_CGROUP && takeover->step != STEP_AFTER;
		takeover->missed |= config_of(takeover)->by == BY_TOTAL;
	}
	if (config_of(takeover)->by == BY_CGROUP)
		return account->from_birth ? hold(takeover, row) : NULL;
	if (!account->saved && standing != CGROUP_OUTERMOST_MATCH)
		return NULL;
	takeover->missed |= !account->saved && !account->from_birth;
	return rows_find(rows, "all", 0);
}

static struct row *find_v1_row(void *userdata, const struct v1_account *account, bool has_counts)
{
	struct takeover *takeover = userdata;

	if (by_is_tasks(config_of(takeover)->by))
		return hold_task_row(takeover, account);
	if (account->cpu != CPU_ANY)
		return cpu_rows_find(takeover->context->cpu_rows, account->cpu);
	return hold_cgroup_row(takeover, account, has_counts);
}

static void read_old_counters(struct takeover *takeover)
{
	struct target_counters *counters;
	struct row *row;

	takeover->n_cgroups_kept = 0;
	rows_touch_all(takeover->context->rows);
	if (takeover->maps && v1_maps_collect(takeover->maps, find_v1_row, takeover) < 0)
		takeover->missed = true;
	DL_FOREACH (takeover->targets->first, counters) {
		target_counters_count(counters, ((struct old_target *)counters)->row,
		                      takeover->context->cpu_rows, true);
		takeover->n_cgroups_kept +=
		        counters->key.target.kind == TARGET_CGROUP &&
		        view_find_cgroup(takeover->view, counters->key.target.number, &row) >=
		                CGROUP_INNER_MATCH;
	}
}

/* Reads the old counters and marks what they add to. With `undo`, the rows do not keep it. */
static void mark_gains(struct takeover *takeover, bool undo)
{
	struct rows *rows = takeover->context->rows;
	size_t n_columns = rows->n_columns, n_rows = rows->count, index = 0;
	AUTO_CLEAR(buffer) copy = { 0 };
	const struct tally *before;
	struct row *row;

	if (rows_copy_tallies(rows, &copy) < 0) {
		if (!undo)
			read_old_counters(takeover);
		takeover->missed = true;
		return;
	}
	before = (const struct tally *)copy.data;
	read_old_counters(takeover);

	/* A reading removes no row, and new ones come last. */
	DL_FOREACH (rows->list, row) {
		const struct tally *was = index < n_rows ? &before[index++ * n_columns] : NULL;

		for (size_t i = 0; i < n_columns; i++) {
			bool gained = row->tallies[i].raw != (was ? was[i].raw : 0);

			if (undo && was)
				row->tallies[i] = was[i];
			if (gained)
				rows_mark(rows, row, i);
		}
	}
}

static bool has_globs(const struct set_config *config)
{
	for (size_t i = 0; i < config->n_patterns; i++)
		if (text_has_wildcard(config->patterns[i]))
			return true;
	return false;
}

/* For rows that many targets add to: whether the old counters were on every one of them. */
static bool saw_every_target(const struct takeover *takeover)
{
	const struct set_config *config = config_of(takeover);

	if (takeover->maps && v1_maps_mode(takeover->maps) == V1_CGROUPS)
		return !v1_maps_overflowed(takeover->maps);
	if (scope_is_cgroups(config->scope))
		return !has_globs(config) && takeover->n_cgroups_kept == config->n_patterns;
	return config->scope != SCOPE_PROCESS && takeover->targets->first;
}

static void mark_lacking_columns(struct takeover *takeover)
{
	const struct plan *plan = takeover->context->plan;
	struct rows *rows = takeover->context->rows;
	const struct target_counters *counters;

	for (size_t i = 0; i < plan->n_columns; i++) {
		/* A process's uprobes were on each of the threads that had been noticed. */
		bool by_thread = plan->columns[i].event->kind == EVENT_UPROBE &&
		                 config_of(takeover)->scope == SCOPE_PID &&
		                 config_of(takeover)->by != BY_THREAD;

		if (by_thread || (takeover->maps && !v1_maps_cover(takeover->maps, i)))
			rows_mark(rows, NULL, i);
		DL_FOREACH (takeover->targets->first, counters)
			if (target_counters_want(counters, i) &&
			    (counters->unsure || !target_counters_have(counters, i)))
				rows_mark(rows, ((const struct old_target *)counters)->row, i);
	}
}

static int compare_pointers(const void *left, const void *right)
{
	uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

	return (a > b) - (a < b);
}

static void mark_uncovered_rows(struct takeover *takeover)
{
	struct rows *rows = takeover->context->rows;
	/* Version 1 gave every task an account when it first ran, so any other had been asleep. */
	bool covered = takeover->maps && by_is_tasks(config_of(takeover)->by) &&
	               !v1_maps_overflowed(takeover->maps);
	struct row *row;

	if (!by_is_targets(config_of(takeover)->by) && !saw_every_target(takeover))
		rows_mark(rows, NULL, ALL_COLUMNS);
	if (!by_is_targets(config_of(takeover)->by) || covered)
		return;
	if (takeover->n_rows > 0)
		qsort(takeover->rows, takeover->n_rows, sizeof(row), compare_pointers);
	DL_FOREACH (rows->list, row)
		if (takeover->n_rows == 0 ||
		    !bsearch(&row, takeover->rows, takeover->n_rows, sizeof(row), compare_pointers))
			rows_mark(rows, row, ALL_COLUMNS);
}

uint64_t takeover_advance(struct takeover *takeover, struct backend *view)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);

	if (now < takeover->due_usec)
		return takeover->due_usec - now;
	takeover->view = view;
	view->ops->sync(view);
	switch (takeover->step) {
	case STEP_BEFORE:
		read_old_counters(takeover);
		break;
	case STEP_SEAM:
		mark_gains(takeover, false);
		view->ops->begin(view);
		mark_lacking_columns(takeover);
		mark_uncovered_rows(takeover);
		break;
	case STEP_AFTER:
		mark_gains(takeover, true);
		if (takeover->missed)
			rows_mark(takeover->context->rows, NULL, ALL_COLUMNS);
		return 0;
	}
	takeover->step++;
	takeover->due_usec = clock_usec(CLOCK_MONOTONIC) + SEAM_MARGIN_USEC;
	return SEAM_MARGIN_USEC;
}

/* The fd is the takeover's own, since version 1 kept its perf events in maps alone. */
static bool is_hidden_now(const struct counter_env *env, const struct event_spec *event)
{
	int fd = event->unavailable ? -ENOENT : tracepoint_open_stopped(event, 0);
	bool hidden = fd >= 0 && foreign_bpf_may_hide(fd, &env->own_programs);

	if (fd >= 0)
		poller_close_later(env->poller, fd);
	return hidden;
}

static void mark_hidden_tracepoints(const struct backend_context *context,
                                    const struct backend_restore *restore)
{
	const struct counters_state *saved = &restore->state->counters;

	for (size_t i = 0; context->plan->enabled && i < saved->n_columns; i++) {
		int column = restore->columns[i];
		const struct event_spec *event =
		        column < 0 ? NULL : context->plan->columns[column].event;

		if (event && event->kind == EVENT_TRACEPOINT &&
		    (foreign_watch_saved_may_hide(&saved->columns[i], restore->fds) ||
		     is_hidden_now(context->env, event)))
			rows_mark(context->rows, NULL, (size_t)column);
	}
}

int takeover_new(const struct backend_context *context, const struct backend_restore *restore,
                 struct target_list *targets, struct seeds *seeds, struct takeover **ret)
{
	AUTO(takeover) takeover = calloc(1, sizeof(*takeover));
	int r;

	if (!takeover)
		return -ENOMEM;
	takeover->context = context;
	takeover->targets = targets;
	if (restore->state->backend == BACKEND_V1_BPF)
		r = v1_maps_new(restore, context->plan, context->env->poller, &takeover->maps);
	else
		r = adopt_targets(takeover, restore)
		            ?: add_seeds(context->plan->config, restore->state, seeds);
	takeover->missed = r == -ENOENT;
	if (r < 0 && !takeover->missed)
		return r;
	mark_hidden_tracepoints(context, restore);
	*ret = TAKE_PTR(takeover);
	return 0;
}
