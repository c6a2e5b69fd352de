#include "reloader.h"

#include "base/hash.h"
#include "problem_log.h"
#include "service/log.h"
#include "service/message_id.h"

struct reload {
	struct job job;
	/* NULL if it was freed while the config was being read. */
	struct reloader *reloader;
	const char *path;
	int tracefs_fd;
	bool reading;
	struct reload_request *requests;

	struct config *config;
	struct reload_result result;
};

struct reloader {
	struct worker *worker;
	const char *path;
	int tracefs_fd;
	reload_read_fn read;
	reload_apply_fn apply;
	void *userdata;

	/* The sets have been ready once. */
	bool started;
	/* The reload in progress, and whether and for whom another is to follow. */
	struct reload *current;
	bool wanted;
	struct reload_request *requests;
	uint64_t n_failed;
};

static void reload_free(struct reload *reload)
{
	config_free(reload->config);
	problem_list_clear(&reload->result.problems);
	set_diff_clear(&reload->result.diff);
	free(reload);
}

static void log_result(const struct reload_result *result)
{
	if (result->error == 0) {
		log_fields(LOG_INFO, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_RELOADED),
		           "reloaded: %zu added, %zu changed, %zu removed",
		           result->diff.added.count, result->diff.changed.count,
		           result->diff.removed.count);
		return;
	}
	problem_log(&result->problems);
	log_fields(LOG_ERR, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_RELOAD_FAILED),
	           "the reload failed, and nothing has changed");
}

static void answer(struct reload_request **requests, const struct reload_result *result)
{
	while (*requests) {
		struct reload_request *request = *requests;

		DL_DELETE(*requests, request);
		request->done(request, result);
	}
}

static void read_config(struct job *job)
{
	struct reload *reload = (struct reload *)job;

	reload->result.error = config_load(reload->path, reload->tracefs_fd, &reload->config,
	                                   &reload->result.problems);
}

static void apply_config(struct job *job)
{
	struct reload *reload = (struct reload *)job;
	struct reload_result *result = &reload->result;
	struct reloader *reloader = reload->reloader;

	reload->reading = false;
	if (!reloader) {
		reload_free(reload);
		return;
	}
	if (result->error == 0)
		result->error =
		        reloader->apply(reloader->userdata, TAKE_PTR(reload->config), result);
	if (result->error == 0)
		return;
	if (result->problems.count == 0)
		problem_list_add(&result->problems,
		                 (struct origin){ .file = reload->path ?: "counterd.conf" },
		                 "cannot reload: %s", strerror(-result->error));
	reloader->n_failed++;
	reloader_settled(reloader);
}

static void wait_for_worker(UNUSED struct job *job)
{
}

static void config_read(struct job *job)
{
	struct reload *reload = (struct reload *)job;
	struct reloader *reloader = reload->reloader;

	if (!reloader || reload->result.error < 0) {
		apply_config(job);
		return;
	}
	reloader->read(reloader->userdata, reload->config);
	*job = (struct job){ .run = wait_for_worker, .finish = apply_config };
	worker_submit(reloader->worker, job);
}

static void begin(struct reloader *reloader)
{
	struct reload *reload = calloc(1, sizeof(*reload));

	reloader->wanted = false;
	if (!reload) {
		struct reload_result result = { .error = -ENOMEM };

		reloader->n_failed++;
		log_result(&result);
		answer(&reloader->requests, &result);
		return;
	}
	reload->job = (struct job){ .run = read_config, .finish = config_read };
	reload->reloader = reloader;
	reload->path = reloader->path;
	reload->tracefs_fd = reloader->tracefs_fd;
	reload->reading = true;
	reload->requests = TAKE_PTR(reloader->requests);
	reloader->current = reload;
	worker_submit(reloader->worker, &reload->job);
}

void reloader_settled(struct reloader *reloader)
{
	reloader->started = true;
	if (reloader->current) {
		log_result(&reloader->current->result);
		answer(&reloader->current->requests, &reloader->current->result);
		reload_free(TAKE_PTR(reloader->current));
	}
	if (reloader->wanted)
		begin(reloader);
}

void reloader_request(struct reloader *reloader, struct reload_request *request)
{
	if (request)
		DL_APPEND(reloader->requests, request);
	reloader->wanted = true;
	if (reloader->started && !reloader->current)
		begin(reloader);
}

static void forget(struct reload_request **requests, struct reload_request *request)
{
	const struct reload_request *each = *requests;

	while (each && each != request)
		each = each->next;
	if (each)
		DL_DELETE(*requests, request);
}

void reloader_forget(struct reloader *reloader, struct reload_request *request)
{
	forget(&reloader->requests, request);
	if (reloader->current)
		forget(&reloader->current->requests, request);
}

uint64_t reloader_n_failed(const struct reloader *reloader)
{
	return reloader->n_failed;
}

int reloader_new(struct worker *worker, const char *path, int tracefs_fd, reload_read_fn read,
                 reload_apply_fn apply, void *userdata, struct reloader **ret)
{
	struct reloader *reloader = malloc(sizeof(*reloader));

	if (!reloader)
		return -ENOMEM;
	*reloader = (struct reloader){
		.worker = worker,
		.path = path,
		.tracefs_fd = tracefs_fd,
		.read = read,
		.apply = apply,
		.userdata = userdata,
	};
	*ret = reloader;
	return 0;
}

void reloader_free(struct reloader *reloader)
{
	if (!reloader)
		return;
	if (reloader->current && reloader->current->reading)
		reloader->current->reloader = NULL;
	else if (reloader->current)
		reload_free(reloader->current);
	free(reloader);
}
