#include "engine/bpf/table_job.h"

#include <string.h>

#include "base/fd.h"
#include "engine/bpf/listing.h"

static void table_job_free(struct table_job *job)
{
	if (!job)
		return;
	growth_free(job->growth);
	auto_close(&job->fds[0]);
	auto_close(&job->fds[1]);
	auto_close(&job->link_fd);
	free(job->mount);
	free(job);
}

DEFINE_AUTO(table_job, table_job_free)

static void run(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	switch (job->kind) {
	case JOB_GROW:
		job->result = growth_run(job->growth);
		break;
	case JOB_REATTACH:
		job->link_fd = programs_attach_last(job->fds, &job->twin);
		job->result = job->link_fd < 0 ? job->link_fd : 0;
		break;
	case JOB_LIST_CGROUPS:
		job->result = job->mount ? listing_add_cgroups(job->fds[0], job->mount) : 0;
		break;
	case JOB_LIST_TASKS:
		job->result = listing_add_tasks(job->fds[0]);
		break;
	}
}

static void finish(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	if (job->done)
		job->done(job->userdata, job);
	table_job_free(job);
}

int table_job_start(const struct bpf_table *table, enum table_job_kind kind, struct growth *growth,
                    const char *mount, table_job_fn done, void *userdata, struct table_job **ret)
{
	static const int needs[][2] = {
		[JOB_GROW] = { -1, -1 },
		[JOB_REATTACH] = { PROGRAM_TWIN0, PROGRAM_TWIN1 },
		[JOB_LIST_CGROUPS] = { PROGRAM_EDIT, -1 },
		[JOB_LIST_TASKS] = { LINK_LIST, -1 },
	};
	AUTO(table_job) job = malloc(sizeof(*job));

	if (!job) {
		growth_free(growth);
		return -ENOMEM;
	}
	*job = (struct table_job){
		.job = { .run = run, .finish = finish },
		.kind = kind,
		.done = done,
		.userdata = userdata,
		.fds = { -1, -1 },
		.mount = mount ? strdup(mount) : NULL,
		.growth = growth,
		.link_fd = -1,
		.twin = !table->control->newest_twin,
	};
	if (mount && !job->mount)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(job->fds) && needs[kind][i] >= 0; i++) {
		int r = fd_copy(table->fds[needs[kind][i]], &job->fds[i]);

		if (r < 0)
			return r;
	}
	worker_submit(table->poller->opener, &job->job);
	*ret = TAKE_PTR(job);
	return 0;
}

void table_job_cancel(struct table_job *job)
{
	if (job)
		job->done = NULL;
}
