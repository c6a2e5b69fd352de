#include "engine/counters/foreign_watch.h"

#include "event/spec.h"

#define TOKEN_MASK (~UINT64_C(3))

struct watched_column {
	/* Of the program's first fd; the others have the next. 0 while there is no program. */
	uint64_t token;
	uint32_t key;
	/* One of the columns that share a program answers for its fds. */
	bool is_owner;
	struct foreign_program program;
};

struct foreign_job {
	struct job job;
	/* NULL once it has been cleared. */
	struct foreign_watch *watch;
	struct poller *poller;
	foreign_attach_fn attach;
	struct set_config *config;
	int error;
	size_t n_columns;
	struct {
		/* NULL where there is nothing left to attach. */
		const struct event_spec *event;
		struct watched_column result;
	} columns[];
};

static HOT const struct watched_column *watched(const struct foreign_watch *watch, size_t column)
{
	static const struct watched_column none;

	return watch->columns ? &watch->columns[column] : &none;
}

static void close_program(struct poller *poller, const struct watched_column *column)
{
	for (size_t i = 0; column->is_owner && i < FOREIGN_FDS; i++)
		poller_close_later(poller, column->program.fds[i]);
}

static void adopt(struct foreign_watch *watch, size_t column, struct watched_column result)
{
	watch->columns[column] = result;
	watch->env->fds_used += result.is_owner ? FOREIGN_FDS : 0;
}

/* A program for each `syscalls:` event would run at every system call, so they share one. */
static void attach_from(struct foreign_job *job, size_t first)
{
	struct watched_column result = { fdbag_new_token() & TOKEN_MASK, .is_owner = true };
	enum syscall_edge edge = event_spec_syscall_edge(job->columns[first].event);
	const struct event_spec *events[job->n_columns];
	size_t columns[job->n_columns], count = 1;
	int keys[job->n_columns], r;

	columns[0] = first;
	events[0] = job->columns[first].event;
	for (size_t i = first + 1; edge != SYSCALL_NONE && i < job->n_columns; i++) {
		if (!job->columns[i].event ||
		    event_spec_syscall_edge(job->columns[i].event) != edge)
			continue;
		columns[count] = i;
		events[count++] = TAKE_PTR(job->columns[i].event);
	}
	r = job->attach(events, count, keys, &result.program);
	for (size_t i = 0; i < count; i++) {
		int key = r ?: keys[i];

		if (key >= 0) {
			result.key = (uint32_t)key;
			job->columns[columns[i]].result = result;
			result.is_owner = false;
		} else if (job->error != -EAGAIN) {
			job->error = key;
		}
	}
}

static void run(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns && job->error != -ENOSYS; i++)
		if (job->columns[i].event)
			attach_from(job, i);
}

static void finish(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns; i++) {
		if (!job->watch)
			close_program(job->poller, &job->columns[i].result);
		else if (job->columns[i].result.token)
			adopt(job->watch, i, job->columns[i].result);
	}
	if (job->watch) {
		job->watch->job = NULL;
		job->watch->error = job->error;
		job->watch->done(job->watch);
	}
	set_config_unref(job->config);
	free(job);
}

bool foreign_watch_suits(const struct set_config *config, const struct event_spec *event)
{
	return config->engine != ENGINE_PERF && event->kind == EVENT_TRACEPOINT && !event->measure;
}

static bool is_missing(const struct foreign_watch *watch, size_t column)
{
	const struct event_spec *event = watch->plan->columns[column].event;

	return foreign_watch_suits(watch->plan->config, event) && !event->unavailable &&
	       event->n_parts == 1 && !watched(watch, column)->token;
}

static size_t count_missing_programs(const struct foreign_watch *watch)
{
	size_t counts[SYSCALL_EXIT + 1] = { 0 };

	for (size_t i = 0; i < watch->plan->n_columns; i++)
		counts[event_spec_syscall_edge(watch->plan->columns[i].event)] +=
		        is_missing(watch, i);
	return counts[SYSCALL_NONE] + !!counts[SYSCALL_ENTER] + !!counts[SYSCALL_EXIT];
}

static bool allocate(struct foreign_watch *watch)
{
	watch->columns = watch->columns ?: calloc(watch->plan->n_columns, sizeof(*watch->columns));
	return watch->columns;
}

void foreign_watch_start(struct foreign_watch *watch)
{
	const struct plan *plan = watch->plan;
	struct foreign_job *job = NULL;
	size_t n_programs = count_missing_programs(watch);

	if (n_programs == 0)
		return;
	if (!watch->env->attach_foreign) {
		watch->error = -ENOSYS;
		return;
	}
	if (counter_env_has_room(watch->env, FOREIGN_FDS * n_programs, false) && allocate(watch))
		job = calloc(1, sizeof(*job) + plan->n_columns * sizeof(*job->columns));
	if (!job) {
		watch->error = -EAGAIN;
		return;
	}
	job->job = (struct job){ .run = run, .finish = finish };
	job->watch = watch;
	job->poller = watch->env->poller;
	job->attach = watch->env->attach_foreign;
	job->config = set_config_ref(plan->config);
	job->n_columns = plan->n_columns;
	for (size_t i = 0; i < plan->n_columns; i++)
		job->columns[i].event = is_missing(watch, i) ? plan->columns[i].event : NULL;
	watch->job = job;
	worker_submit(watch->env->poller->opener, &job->job);
}

HOT void foreign_watch_retry(struct foreign_watch *watch)
{
	if (!watch->job && watch->error == -EAGAIN)
		foreign_watch_start(watch);
}

void foreign_watch_clear(struct foreign_watch *watch)
{
	if (watch->job)
		TAKE_PTR(watch->job)->watch = NULL;
	watch->env->fds_used -= foreign_watch_n_fds(watch);
	for (size_t i = 0; i < watch->plan->n_columns; i++)
		close_program(watch->env->poller, watched(watch, i));
	free(TAKE_PTR(watch->columns));
}

static bool has_all_fds(struct fdbag *fds, uint64_t token)
{
	for (size_t i = 0; i < FOREIGN_FDS; i++)
		if (!fds || !fdbag_has(fds, token + i))
			return false;
	return true;
}

bool foreign_watch_saved_may_hide(const struct column_state *saved, struct fdbag *fds)
{
	if (saved->hidden || !saved->foreign_token)
		return saved->hidden;
	return !has_all_fds(fds, saved->foreign_token) ||
	       foreign_program_has_seen(fdbag_peek(fds, saved->foreign_token + FOREIGN_FD_MAP),
	                                saved->foreign_key);
}

static int take_program(struct fdbag *fds, uint64_t token, struct foreign_program *ret)
{
	for (size_t i = 0; i < FOREIGN_FDS; i++) {
		int fd = ret->fds[i] = fdbag_take(fds, token + i);

		if (fd >= 0)
			continue;
		while (i > 0)
			close(ret->fds[--i]);
		return fd;
	}
	return 0;
}

static const struct watched_column *find_sharer(const struct foreign_watch *watch, uint64_t token)
{
	for (size_t i = 0; i < watch->plan->n_columns; i++)
		if (watched(watch, i)->token == token)
			return watched(watch, i);
	return NULL;
}

int foreign_watch_restore(struct foreign_watch *watch, size_t column,
                          const struct column_state *saved, struct fdbag *fds)
{
	struct watched_column result = { saved->foreign_token, saved->foreign_key };
	const struct watched_column *sharer;
	int r = 0;

	if (!result.token || !is_missing(watch, column))
		return 0;
	sharer = find_sharer(watch, result.token);
	if (!sharer && !has_all_fds(fds, result.token))
		return 0;
	if (!allocate(watch))
		return -ENOMEM;
	result.is_owner = !sharer;
	if (sharer)
		result.program = sharer->program;
	else
		r = take_program(fds, result.token, &result.program);
	if (r < 0)
		return r;
	adopt(watch, column, result);
	return 1;
}

HOT void foreign_watch_save(const struct foreign_watch *watch, struct buffer *out)
{
	size_t section = state_begin_section(out, SECTION_TRACEPOINTS);

	for (size_t i = 0; i < watch->plan->n_columns; i++)
		SNAPSHOT_PUT(out, watch->plan->columns[i].hidden, watched(watch, i)->token,
		             watched(watch, i)->key);
	snapshot_end_section(out, section);
}

void foreign_watch_lend_fds(const struct foreign_watch *watch, struct fdbag *fds)
{
	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++) {
		const struct watched_column *column = &watch->columns[i];

		for (size_t fd = 0; column->is_owner && fd < FOREIGN_FDS; fd++)
			fdbag_add(fds, column->token + fd, column->program.fds[fd]);
	}
}

bool foreign_watch_lacks_bpf(const struct foreign_watch *watch)
{
	return watch->error == -ENOSYS && !watch->has_bpf;
}

HOT bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t index)
{
	const struct watched_column *column = watched(watch, index);

	if (!column->token)
		return watch->error && !foreign_watch_lacks_bpf(watch) && is_missing(watch, index);
	return foreign_program_has_seen(column->program.fds[FOREIGN_FD_MAP], column->key);
}

void foreign_watch_reset(const struct foreign_watch *watch, size_t index)
{
	const struct watched_column *column = watched(watch, index);

	if (column->token)
		foreign_program_reset(column->program.fds[FOREIGN_FD_MAP], column->key);
}

HOT size_t foreign_watch_n_fds(const struct foreign_watch *watch)
{
	size_t count = 0;

	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++)
		count += watch->columns[i].is_owner ? FOREIGN_FDS : 0;
	return count;
}
