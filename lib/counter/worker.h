/*
 * A thread for calls that block. Jobs run one at a time in the order given, and each then finishes
 * on the loop. While a job runs it may touch only what it owns and what never changes.
 */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct worker;

/* Embed it in the job's own data. */
struct job {
	/* On the worker's thread. */
	void (*run)(struct job *job);
	/* On the loop, afterwards; it may free the job. */
	void (*finish)(struct job *job);
	struct job *prev, *next;
};

int worker_new(struct event_base *base, const char *name, struct worker **ret);

/* Runs and finishes whatever is queued first. */
void worker_free(struct worker *worker);

/* Waits until every job has run and finished. For shutting down: it blocks the loop. */
void worker_drain(struct worker *worker);

/* Likewise, but only until one has, or for this long. */
void worker_wait(struct worker *worker, uint64_t timeout_usec);

/* The CPU time of its thread, which stands still while a job is blocked. */
uint64_t worker_cpu_usec(const struct worker *worker);

/* Call it on the loop. */
void worker_submit(struct worker *worker, struct job *job);
