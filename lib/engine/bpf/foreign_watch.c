#include "engine/bpf/foreign_watch.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>

#include "engine/bpf/tracepoint_program.h"

DEFINE_AUTO(bpf_object, bpf_object__close)

static const unsigned char object_bytes[] __attribute__((aligned(8))) = {
#include "foreign.h"
};

/* The one key of the map. */
static const uint32_t only_key;

struct foreign_program {
	bool attached;
	int map_fd, link_fd;
};

struct foreign_job {
	struct job job;
	/* NULL once it has been cleared. */
	struct foreign_watch *watch;
	struct poller *poller;
	struct set_config *config;
	int error;
	size_t n_columns;
	struct {
		/* NULL where there is nothing to attach. */
		const struct event_spec *event;
		struct foreign_program program;
	} columns[];
};

static int program_fd(const struct bpf_object *object, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static int locate(const struct bpf_object *object, const struct event_spec *event)
{
	AUTO_CLOSE int fd = tracepoint_open_stopped(event);
	uint64_t argument = (uint64_t)fd;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
	int r = fd < 0 ? fd : bpf_prog_test_run_opts(program_fd(object, "counterd_locate"), &run);

	return r ?: run.retval ? 0 : -EFAULT;
}

static int attach(const struct event_spec *event, struct foreign_program *ret)
{
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd");
	AUTO(bpf_object) object = bpf_object__open_mem(object_bytes, sizeof(object_bytes), &named);
	AUTO_CLOSE int map_fd = -1;
	int r = object ? bpf_object__load(object) ?: locate(object, event) : -errno;

	if (r < 0)
		return r;
	map_fd = fcntl(bpf_object__find_map_fd_by_name(object, "seen"), F_DUPFD_CLOEXEC, 3);
	if (map_fd < 0)
		return -errno;
	r = bpf_raw_tracepoint_open(tracepoint_raw_name(event),
	                            program_fd(object, "counterd_watch"));
	if (r < 0)
		return r;
	*ret = (struct foreign_program){ true, TAKE_FD(map_fd), r };
	return 0;
}

static void close_program(struct poller *poller, struct foreign_program program)
{
	if (!program.attached)
		return;
	poller_close_later(poller, program.link_fd);
	poller_close_later(poller, program.map_fd);
}

static void adopt(struct foreign_watch *watch, size_t column, struct foreign_program program)
{
	watch->programs[column] = program;
	watch->env->fds_used += 2;
}

static void run(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	libbpf_set_print(NULL);
	for (size_t i = 0; i < job->n_columns; i++)
		if (job->columns[i].event)
			job->error = attach(job->columns[i].event, &job->columns[i].program)
			                     ?: job->error;
	/* As after programs_load(). */
	malloc_trim(0);
}

static void finish(struct job *base)
{
	struct foreign_job *job = (struct foreign_job *)base;

	for (size_t i = 0; i < job->n_columns; i++) {
		if (job->watch && job->columns[i].program.attached)
			adopt(job->watch, i, job->columns[i].program);
		else
			close_program(job->poller, job->columns[i].program);
	}
	if (job->watch) {
		job->watch->job = NULL;
		job->watch->error = job->error;
		job->watch->done(job->watch);
	}
	set_config_unref(job->config);
	free(job);
}

static bool is_attached(const struct foreign_watch *watch, size_t column)
{
	return watch->programs && watch->programs[column].attached;
}

static bool is_missing(const struct foreign_watch *watch, size_t column)
{
	return tracepoint_is_static(watch->plan->columns[column].event) &&
	       !is_attached(watch, column);
}

static bool allocate(struct foreign_watch *watch)
{
	watch->programs =
	        watch->programs ?: calloc(watch->plan->n_columns, sizeof(*watch->programs));
	return watch->programs;
}

void foreign_watch_start(struct foreign_watch *watch)
{
	const struct plan *plan = watch->plan;
	AUTO_FREE struct foreign_job *job =
	        calloc(1, sizeof(*job) + plan->n_columns * sizeof(*job->columns));
	size_t n_missing = 0;

	for (size_t i = 0; job && i < plan->n_columns; i++) {
		if (!is_missing(watch, i))
			continue;
		job->columns[i].event = plan->columns[i].event;
		n_missing++;
	}
	if (job && n_missing == 0)
		return;
	if (!job || !allocate(watch)) {
		watch->error = -ENOMEM;
		return;
	}
	if (!counter_env_has_room(watch->env, 2 * n_missing, false)) {
		watch->error = -EMFILE;
		return;
	}
	job->job = (struct job){ .run = run, .finish = finish };
	job->watch = watch;
	job->poller = watch->env->poller;
	job->config = set_config_ref(plan->config);
	job->n_columns = plan->n_columns;
	watch->job = TAKE_PTR(job);
	worker_submit(watch->env->poller->opener, &watch->job->job);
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
	for (size_t i = 0; watch->programs && i < watch->plan->n_columns; i++)
		close_program(watch->env->poller, watch->programs[i]);
	free(TAKE_PTR(watch->programs));
}

int foreign_watch_restore(struct foreign_watch *watch, uint64_t token, struct fdbag *fds)
{
	for (size_t i = 0; i < watch->plan->n_columns; i++, token += 2) {
		if (!fdbag_has(fds, token) || !fdbag_has(fds, token + 1))
			continue;
		if (!allocate(watch))
			return -ENOMEM;
		adopt(watch, i,
		      (struct foreign_program){ true, fdbag_move(fds, token),
		                                fdbag_move(fds, token + 1) });
	}
	return 0;
}

void foreign_watch_lend_fds(const struct foreign_watch *watch, uint64_t token, struct fdbag *fds)
{
	for (size_t i = 0; i < watch->plan->n_columns; i++, token += 2) {
		if (!is_attached(watch, i))
			continue;
		fdbag_add(fds, token, watch->programs[i].map_fd);
		fdbag_add(fds, token + 1, watch->programs[i].link_fd);
	}
}

HOT bool foreign_watch_may_hide(const struct foreign_watch *watch, size_t column)
{
	uint32_t seen = 0;

	if (!is_attached(watch, column))
		return watch->error && is_missing(watch, column);
	return bpf_map_lookup_elem(watch->programs[column].map_fd, &only_key, &seen) < 0 || seen;
}

void foreign_watch_reset(const struct foreign_watch *watch, size_t column)
{
	if (is_attached(watch, column))
		bpf_map_update_elem(watch->programs[column].map_fd, &only_key, &(uint32_t){ 0 },
		                    BPF_ANY);
}

HOT size_t foreign_watch_n_fds(const struct foreign_watch *watch)
{
	size_t count = 0;

	for (size_t i = 0; i < watch->plan->n_columns; i++)
		count += is_attached(watch, i) ? 2 : 0;
	return count;
}
