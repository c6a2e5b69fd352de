#include "engine/bpf/measure/job.h"

#include <bpf/bpf.h>

#include "base/fd.h"
#include "engine/bpf/measure/cell_table.h"

static void close_later(const struct measure_job *job, const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fds[i] >= 0)
			poller_close_later(job->poller, fds[i]);
}

static void measure_job_free(struct measure_job *job)
{
	if (!job)
		return;
	close_later(job, job->fds, MEASURE_FDS);
	close_later(job, &job->table_fd, 1);
	for (size_t i = 0; i < ARRAY_SIZE(job->context.maps); i++)
		auto_close(&job->context.maps[i]);
	recipe_clear(&job->recipe);
	free(job);
}

DEFINE_AUTO(measure_job, measure_job_free)

static void run(struct job *base)
{
	struct measure_job *job = (struct measure_job *)base;
	const struct measure_request *request = &job->request;
	int r;

	if (request->kind == MEASURE_SWITCH_TABLE) {
		/* The kernel waits for the programs that are running. */
		job->result = bpf_map_update_elem(job->fds[MEASURE_TABLES], &(__u32){ 0 },
		                                  &job->table_fd, BPF_ANY);
		return;
	}
	r = cell_table_create(request->cell_size, request->capacity, request->number);
	if (r < 0) {
		job->result =
		        error_set(&job->error, r, "cannot make its BPF map: %s", strerror(-r));
		return;
	}
	job->table_fd = r;
	if (request->kind == MEASURE_ATTACH)
		job->result = hooks_attach(&job->recipe, &job->context, job->table_fd, job->fds,
		                           &job->error);
}

static void finish(struct job *base)
{
	struct measure_job *job = (struct measure_job *)base;

	if (job->request.done)
		job->request.done(job->request.userdata, job);
	measure_job_free(job);
}

int measure_job_start(const struct bpf_table *core, struct measure_request request,
                      struct measure_job **ret)
{
	AUTO(measure_job) job = malloc(sizeof(*job));
	int r = 0;

	if (!job)
		return -ENOMEM;
	*job = (struct measure_job){
		.job = { .run = run, .finish = finish },
		.request = request,
		.poller = core->poller,
		.context = { .n_cpus = core->n_cpus,
		             .has_resume = core->fds[LINK_RESUME] >= 0,
		             .own = request.own },
		.table_fd = -1,
	};
	memset(job->fds, -1, sizeof(job->fds));
	memset(job->context.maps, -1, sizeof(job->context.maps));
	if (request.kind == MEASURE_ATTACH) {
		r = recipe_init(&job->recipe, request.recipe->config, request.recipe->event, NULL);
		for (size_t i = 0; r == 0 && i < ARRAY_SIZE(job->context.maps); i++)
			r = fd_copy(core->fds[i], &job->context.maps[i]);
	} else if (request.kind == MEASURE_SWITCH_TABLE) {
		r = fd_copy(request.tables_fd, &job->fds[MEASURE_TABLES])
		            ?: fd_copy(request.table_fd, &job->table_fd);
	}
	if (r < 0)
		return r;
	worker_submit(core->poller->opener, &job->job);
	*ret = TAKE_PTR(job);
	return 0;
}

void measure_job_cancel(struct measure_job *job)
{
	if (job)
		job->request.done = NULL;
}
