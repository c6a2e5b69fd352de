/* Opens an evlist on a target and starts it, off the loop. */
#pragma once

#include "engine/counters/env.h"
#include "engine/plan/plan.h"
#include "target/open_request.h"

struct open_job;

struct open_result {
	/* 0 or a negative errno: -ESRCH if the target has gone, -EMFILE if it does not fit. */
	int error;
	/*
	 * The callback may take it. Its open fds are in env->fds_used, and stay there: the opener
	 * is by now judging the room for the next target.
	 */
	struct evlist *evlist;
	size_t n_wanted;
	/* The child processes that were there first, and so inherited nothing. */
	struct thread_map children;
	/* A task born during the open may have been left without the counters. */
	bool unsure;
	/* Nothing had ever run in the cgroup, so the counters have missed nothing. */
	bool unused;
};

typedef void (*open_job_fn)(void *userdata, struct open_result *result);

/* Takes the evlist and the request, even on failure. request is NULL for the machine. */
int open_job_start(struct counter_env *env, const struct plan *plan, enum target_kind kind,
                   struct open_request *request, struct evlist *evlist, open_job_fn done,
                   void *userdata, struct open_job **ret);

/* There will be no callback. job may be NULL. */
void open_job_cancel(struct open_job *job);

/* Cancels, and returns the evlist if it is counting already and only checks are under way. */
struct evlist *open_job_cut_short(struct open_job *job);
