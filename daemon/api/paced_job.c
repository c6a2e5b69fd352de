#include "api/paced_job.h"

#include "base/hash.h"

/* A run ends at either. Commits and other clients wait for no longer. */
#define RUN_USEC (10 * USEC_PER_MSEC)
#define BATCH_BYTES (256 << 10)

/* Each holds a few unpacked blocks and a batch. The last quarter is for the privileged. */
#define MAX_JOBS_OF_UID 16
#define MAX_JOBS 64

struct paced_job {
	/* First, so that it is its paced_job. */
	struct disk_job job;
	struct paced_jobs *jobs;
	struct disk *disk;
	/* Runs are numbered anew in another folder. */
	char *folder;
	uid_t uid;
	paced_job_fn done;
	void *userdata;
	enum {
		IDLE,
		WAITING,
		SUBMITTED
	} state;
	struct paced_job *prev, *next;

	/* The thread's, while the job is submitted. Each reply in the batch ends with a NUL. */
	struct paced_query query;
	struct buffer batch;
	size_t n_taken;
};

const char *paced_jobs_limit(const struct paced_jobs *jobs, const struct open_client *client,
                             uint64_t *ret_value)
{
	const struct paced_job *job;
	size_t all = 0, own = 0;

	DL_FOREACH (jobs->list, job) {
		all += job->query.state != NULL;
		own += job->query.state && job->uid == client->uid;
	}
	*ret_value = MAX_JOBS_OF_UID;
	if (own >= *ret_value)
		return "diskQueries";
	*ret_value = client->privileged ? MAX_JOBS : MAX_JOBS * 3 / 4;
	return all >= *ret_value ? "diskQueriesInAll" : NULL;
}

static int run(struct disk_job *disk_job, struct history_store *store, struct error *error)
{
	struct paced_job *job = (struct paced_job *)disk_job;
	uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + RUN_USEC;
	struct buffer *batch = &job->batch;
	int r = job->query.state ? 1 : 0;

	while (r > 0 && batch->size < BATCH_BYTES) {
		size_t size = batch->size;

		r = job->query.step(job->query.state, store, batch, error);
		if (batch->size > size)
			buffer_add_char(batch, '\0');
		if (clock_usec(CLOCK_MONOTONIC) >= deadline)
			break;
	}
	return batch->failed ? error_no_memory(error) : r;
}

static void submit(struct paced_job *job)
{
	job->state = SUBMITTED;
	disk_submit(job->disk, &job->job);
}

/* The list is in the order in which the jobs began to wait. */
static void submit_next(struct paced_jobs *jobs, uid_t uid)
{
	struct paced_job *job, *first = NULL;

	DL_FOREACH (jobs->list, job) {
		if (job->uid == uid && job->state == SUBMITTED)
			return;
		if (job->uid == uid && job->state == WAITING && !first)
			first = job;
	}
	if (first)
		submit(first);
}

static void finish(struct disk_job *disk_job, int r, const struct error *error)
{
	static const struct error changed = { "a reload has changed the store; ask again" };
	struct paced_job *job = (struct paced_job *)disk_job;

	job->state = IDLE;
	submit_next(job->jobs, job->uid);
	if (r >= 0 && strcmp(disk_status(job->disk).folder ?: "", job->folder) != 0)
		job->done(job->userdata, -ESTALE, &changed);
	else
		job->done(job->userdata, r, error);
}

static void destroy(struct disk_job *disk_job)
{
	struct paced_job *job = (struct paced_job *)disk_job;

	if (job->query.state)
		job->query.free(job->query.state);
	buffer_clear(&job->batch);
	free(job->folder);
	free(job);
}

int paced_job_new(struct paced_jobs *jobs, struct disk *disk, uid_t uid, struct paced_query query,
                  paced_job_fn done, void *userdata, struct paced_job **ret)
{
	AUTO_FREE char *folder = strdup(disk_status(disk).folder ?: "");
	struct paced_job *job = folder ? malloc(sizeof(*job)) : NULL;

	if (!job)
		return -ENOMEM;
	*job = (struct paced_job){
		.job = { .run = run, .finish = finish, .free = destroy },
		.jobs = jobs,
		.disk = disk,
		.folder = TAKE_PTR(folder),
		.uid = uid,
		.done = done,
		.userdata = userdata,
		.query = query,
	};
	DL_APPEND(jobs->list, job);
	*ret = job;
	return 0;
}

void paced_job_free(struct paced_job *job)
{
	if (!job)
		return;
	DL_DELETE(job->jobs->list, job);
	submit_next(job->jobs, job->uid);
	disk_drop(job->disk, &job->job);
}

void paced_job_run(struct paced_job *job)
{
	buffer_reset(&job->batch);
	job->n_taken = 0;
	job->state = WAITING;
	DL_DELETE(job->jobs->list, job);
	DL_APPEND(job->jobs->list, job);
	submit_next(job->jobs, job->uid);
}

bool paced_job_has_reply(const struct paced_job *job)
{
	return job->n_taken < job->batch.size;
}

const char *paced_job_next_reply(struct paced_job *job)
{
	const char *reply;

	if (!paced_job_has_reply(job))
		return NULL;
	reply = job->batch.data + job->n_taken;
	job->n_taken += strlen(reply) + 1;
	return reply;
}

const void *paced_job_state(const struct paced_job *job)
{
	return job->query.state;
}

void *paced_job_end(struct paced_job *job)
{
	void *state = TAKE_PTR(job->query.state);

	paced_job_free(job);
	return state;
}
