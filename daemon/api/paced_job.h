/*
 * The part of a call that reads the store: short runs on the disk thread, each of which makes a
 * batch of replies. The next run is asked for once the client has taken the last batch. The jobs of
 * one uid take turns, so it has one place in the disk's queue.
 */
#pragma once

#include "api/reply.h"
#include "history/disk.h"

struct paced_job;

/* All that exist. Start from { 0 }. */
struct paced_jobs {
	struct paced_job *list;
};

/* What a job runs. */
struct paced_query {
	/*
	 * On the disk thread. Does one short piece of work, and may append the parameters of one
	 * reply. Returns 1 if the store has more, and 0 if not.
	 */
	int (*step)(void *state, struct history_store *store, struct buffer *out,
	            struct error *error);
	/* On the loop, once the thread cannot be using the state. */
	void (*free)(void *state);
	void *state;
};

/* On the loop, after a run. r is what the last step returned. After a failure, free the job. */
typedef void (*paced_job_fn)(void *userdata, int r, const struct error *error);

/* The name of the limit that one more job of that client would pass, with its size; or NULL. */
const char *paced_jobs_limit(const struct paced_jobs *jobs, const struct open_client *client,
                             uint64_t *ret_value);

/*
 * It takes the query's state on success. Without a state, a run only waits for the store to be
 * opened, and the job counts against no limit.
 */
int paced_job_new(struct paced_jobs *jobs, struct disk *disk, uid_t uid, struct paced_query query,
                  paced_job_fn done, void *userdata, struct paced_job **ret);

/* At any time. `done` is not called afterwards. */
void paced_job_free(struct paced_job *job);

/* Makes the next batch. */
void paced_job_run(struct paced_job *job);

/* The rest are for after a run that succeeded. */

/* The parameters of the batch's next reply, or NULL. */
const char *paced_job_next_reply(struct paced_job *job);
bool paced_job_has_reply(const struct paced_job *job);
const void *paced_job_state(const struct paced_job *job);
/* Frees the job, and gives the state back. */
void *paced_job_end(struct paced_job *job);
