#include "engine/counters/foreign_watch.h"

#define TOKEN_MASK (~UINT64_C(3))

struct watched_column {
	/* Of the first fd; the others have the next. 0 while there is no program. */
	uint64_t token;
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
		/* NULL where there is nothing to attach. */
		const struct event_spec *event;
		bool attached;
		struct foreign_program program;
	} columns[];
};

HOT uint64_t foreign_watch_token(const struct foreign_watch *watch, size_t column)
{
	return watch->columns ? watch->columns[column].token : 0;
}

static void close_program(struct poller *poller, struct foreign_program program)
{
	for (size_t i = 0; i < FOREIGN_FDS; i++)
		poller_close_later(poller, program.fds[i]);
}

static void adopt(struct foreign_watch *watch, size_t column, uint64_t token,
                  struct foreign_program program)
{
	watch->columns[column] = (struct watched_column){ token, program };
	watch->env->fds_used += FOREIGN_FDS;
}

static void run(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns && job->error != -ENOSYS; i++) {
		int r;

		if (!job->columns[i].event)
			continue;
		r = job->attach(job->columns[i].event, &job->columns[i].program);
		job->columns[i].attached = r == 0;
		if (r < 0 && job->error != -EAGAIN)
			job->error = r;
	}
}

static void finish(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns; i++) {
		if (job->columns[i].attached && job->watch)
			adopt(job->watch, i, fdbag_new_token() & TOKEN_MASK,
			      job->columns[i].program);
		else if (job->columns[i].attached)
			close_program(job->poller, job->columns[i].program);
	}
	if (job->watch) {
		job->watch->job = NULL;
		job->watch->error = job->error == -ENOSYS && !job->watch->has_bpf ? 0 : job->error;
		job->watch->done(job->watch);
	}
	set_config_unref(job->config);
	free(job);
}

bool foreign_watch_suits(const struct set_config *config, const struct event_spec *event)
{
	return config->engine != ENGINE_PERF && event->kind == EVENT_TRACEPOINT;
}

static bool is_missing(const struct foreign_watch *watch, size_t column)
{
	const struct event_spec *event = watch->plan->columns[column].event;

	return foreign_watch_suits(watch->plan->config, event) && !event->unavailable &&
	       event->n_parts == 1 && watch->env->attach_foreign &&
	       !foreign_watch_token(watch, column);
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
	size_t n_missing = 0;

	for (size_t i = 0; i < plan->n_columns; i++)
		n_missing += is_missing(watch, i);
	if (n_missing == 0)
		return;
	if (counter_env_has_room(watch->env, FOREIGN_FDS * n_missing, false) && allocate(watch))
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
		if (foreign_watch_token(watch, i))
			close_program(watch->env->poller, watch->columns[i].program);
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
	       foreign_program_has_seen(fdbag_peek(fds, saved->foreign_token + FOREIGN_FD_MAP));
}

int foreign_watch_restore(struct foreign_watch *watch, size_t column, uint64_t token,
                          struct fdbag *fds)
{
	struct foreign_program program;

	if (!token || !is_missing(watch, column) || !has_all_fds(fds, token))
		return 0;
	if (!allocate(watch))
		return -ENOMEM;
	for (size_t i = 0; i < FOREIGN_FDS; i++) {
		int fd = program.fds[i] = fdbag_take(fds, token + i);

		if (fd >= 0)
			continue;
		while (i > 0)
			close(program.fds[--i]);
		return fd;
	}
	adopt(watch, column, token, program);
	return 0;
}

void foreign_watch_lend_fds(const struct foreign_watch *watch, struct fdbag *fds)
{
	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++) {
		const struct watched_column *column = &watch->columns[i];

		for (size_t fd = 0; column->token && fd < FOREIGN_FDS; fd++)
			fdbag_add(fds, column->token + fd, column->program.fds[fd]);
	}
}

HOT bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t column)
{
	if (!foreign_watch_token(watch, column))
		return watch->error && is_missing(watch, column);
	return foreign_program_has_seen(watch->columns[column].program.fds[FOREIGN_FD_MAP]);
}

void foreign_watch_reset(const struct foreign_watch *watch, size_t column)
{
	if (foreign_watch_token(watch, column))
		foreign_program_reset(watch->columns[column].program.fds[FOREIGN_FD_MAP]);
}

HOT size_t foreign_watch_n_fds(const struct foreign_watch *watch)
{
	size_t count = 0;

	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++)
		count += watch->columns[i].token ? FOREIGN_FDS : 0;
	return count;
}
