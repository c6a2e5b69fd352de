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

static bool locate(const struct bpf_object *object, const struct event_spec *event)
{
	AUTO_CLOSE int fd = tracepoint_open_stopped(event);
	uint64_t argument = (uint64_t)fd;
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	return fd >= 0 &&
	       bpf_prog_test_run_opts(program_fd(object, "counterd_locate"), &run) == 0 &&
	       run.retval;
}

static struct foreign_program attach(const struct event_spec *event)
{
	LIBBPF_OPTS(bpf_object_open_opts, named, .object_name = "counterd");
	AUTO(bpf_object) object = bpf_object__open_mem(object_bytes, sizeof(object_bytes), &named);
	AUTO_CLOSE int map_fd = -1;
	int link_fd;

	if (!object || bpf_object__load(object) < 0 || !locate(object, event))
		return (struct foreign_program){ 0 };
	map_fd = fcntl(bpf_object__find_map_fd_by_name(object, "seen"), F_DUPFD_CLOEXEC, 3);
	link_fd = map_fd < 0 ? -1
	                     : bpf_raw_tracepoint_open(tracepoint_raw_name(event),
	                                               program_fd(object, "counterd_watch"));
	if (link_fd < 0)
		return (struct foreign_program){ 0 };
	return (struct foreign_program){ true, TAKE_FD(map_fd), link_fd };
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
			job->columns[i].program = attach(job->columns[i].event);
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
		job->watch->done(job->watch);
	}
	set_config_unref(job->config);
	free(job);
}

static bool is_attached(const struct foreign_watch *watch, size_t column)
{
	return watch->programs && watch->programs[column].attached;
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
		if (!tracepoint_is_static(plan->columns[i].event) || is_attached(watch, i))
			continue;
		job->columns[i].event = plan->columns[i].event;
		n_missing++;
	}
	if (n_missing == 0 || !counter_env_has_room(watch->env, 2 * n_missing, false) ||
	    !allocate(watch))
		return;
	job->job = (struct job){ .run = run, .finish = finish };
	job->watch = watch;
	job->poller = watch->env->poller;
	job->config = set_config_ref(plan->config);
	job->n_columns = plan->n_columns;
	watch->job = TAKE_PTR(job);
	worker_submit(watch->env->poller->opener, &watch->job->job);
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

HOT bool foreign_watch_has_seen(const struct foreign_watch *watch, size_t column)
{
	uint32_t seen = 0;

	return is_attached(watch, column) &&
	       (bpf_map_lookup_elem(watch->programs[column].map_fd, &only_key, &seen) < 0 || seen);
}

void foreign_watch_reset(const struct foreign_watch *watch, size_t column)
{
	bpf_map_update_elem(watch->programs[column].map_fd, &only_key, &(uint32_t){ 0 }, BPF_ANY);
}

HOT size_t foreign_watch_n_fds(const struct foreign_watch *watch)
{
	size_t count = 0;

	for (size_t i = 0; i < watch->plan->n_columns; i++)
		count += is_attached(watch, i) ? 2 : 0;
	return count;
}
