#include "engine/counters/foreign_watch.h"

struct watched_column {
	/* Of the map; the link has the next. 0 while there is no program. */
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
	poller_close_later(poller, program.link_fd);
	poller_close_later(poller, program.map_fd);
}

static void adopt(struct foreign_watch *watch, size_t column, uint64_t token,
                  struct foreign_program program)
{
	watch->columns[column] = (struct watched_column){ token, program };
	watch->env->fds_used += 2;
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
		job->error = r ?: job->error;
	}
}

static void finish(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns; i++) {
		if (job->columns[i].attached && job->watch)
			adopt(job->watch, i, fdbag_new_token() & ~UINT64_C(1),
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
	struct foreign_job *job;
	size_t n_missing = 0;

	for (size_t i = 0; i < plan->n_columns; i++)
		n_missing += is_missing(watch, i);
	if (n_missing == 0)
		return;
	if (!counter_env_has_room(watch->env, 2 * n_missing, false)) {
		watch->error = -EMFILE;
		return;
	}
	job = allocate(watch) ? calloc(1, sizeof(*job) + plan->n_columns * sizeof(*job->columns))
	                      : NULL;
	if (!job) {
		watch->error = -ENOMEM;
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
	if (!watch->job && (watch->error == -EMFILE || watch->error == -ENOMEM))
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

int foreign_watch_restore(struct foreign_watch *watch, size_t column, uint64_t token,
                          struct fdbag *fds)
{
	AUTO_CLOSE int map_fd = -1;
	int link_fd;

	if (!token || !fds || !is_missing(watch, column) || !fdbag_has(fds, token) ||
	    !fdbag_has(fds, token + 1))
		return 0;
	if (!allocate(watch))
		return -ENOMEM;
	map_fd = fdbag_take(fds, token);
	link_fd = map_fd < 0 ? map_fd : fdbag_take(fds, token + 1);
	if (link_fd < 0)
		return link_fd;
	adopt(watch, column, token, (struct foreign_program){ TAKE_FD(map_fd), link_fd });
	return 0;
}

void foreign_watch_lend_fds(const struct foreign_watch *watch, struct fdbag *fds)
{
	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++) {
		const struct watched_column *column = &watch->columns[i];

		if (!column->token)
			continue;
		fdbag_add(fds, column->token, column->program.map_fd);
		fdbag_add(fds, column->token + 1, column->program.link_fd);
	}
}

HOT bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t column)
{
	if (!foreign_watch_token(watch, column))
		return watch->error && is_missing(watch, column);
	return foreign_program_has_seen(watch->columns[column].program);
}

void foreign_watch_reset(const struct foreign_watch *watch, size_t column)
{
	if (foreign_watch_token(watch, column))
		foreign_program_reset(watch->columns[column].program);
}

HOT size_t foreign_watch_n_fds(const struct foreign_watch *watch)
{
	size_t count = 0;

	for (size_t i = 0; watch->columns && i < watch->plan->n_columns; i++)
		count += watch->columns[i].token ? 2 : 0;
	return count;
}
