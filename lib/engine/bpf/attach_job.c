#include "engine/bpf/attach_job.h"

#include <fcntl.h>

struct attach_job {
	struct job job;
	struct poller *poller;
	struct set_config *config;
	const struct event_spec *event;
	int map_fd;
	uint32_t offset;
	attach_job_fn done;
	void *userdata;

	int error;
	struct tracepoint_program program;
};

void tracepoint_program_close(struct poller *poller, struct tracepoint_program *program)
{
	if (program->link_fd >= 0)
		poller_close_later(poller, TAKE_FD(program->link_fd));
	if (program->program_fd >= 0)
		poller_close_later(poller, TAKE_FD(program->program_fd));
}

static void run(struct job *job)
{
	struct attach_job *attach = (struct attach_job *)job;

	attach->error = tracepoint_program_attach(attach->event, attach->map_fd, attach->offset,
	                                          &attach->program);
}

static void finish(struct job *job)
{
	struct attach_job *attach = (struct attach_job *)job;

	if (attach->done)
		attach->done(attach->userdata, attach->error == 0 ? &attach->program : NULL);
	else if (attach->error == 0)
		tracepoint_program_close(attach->poller, &attach->program);
	auto_close(&attach->map_fd);
	set_config_unref(attach->config);
	free(attach);
}

struct attach_job *attach_job_start(struct poller *poller, struct set_config *config,
                                    const struct event_spec *event, int map_fd, uint32_t offset,
                                    attach_job_fn done, void *userdata)
{
	struct attach_job *attach = malloc(sizeof(*attach));

	if (!attach)
		return NULL;
	*attach = (struct attach_job){
		.job = { .run = run, .finish = finish },
		.poller = poller,
		.config = set_config_ref(config),
		.event = event,
		.map_fd = fcntl(map_fd, F_DUPFD_CLOEXEC, 3),
		.offset = offset,
		.done = done,
		.userdata = userdata,
	};
	worker_submit(poller->opener, &attach->job);
	return attach;
}

void attach_job_cancel(struct attach_job *attach)
{
	if (attach)
		attach->done = NULL;
}
