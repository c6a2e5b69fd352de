/*
 * Runs reloads one at a time: reads the config off the loop, has its owner apply it, and answers
 * those who asked once the owner's sets are ready.
 */
#pragma once

#include "counter/worker.h"
#include "set_diff.h"

struct reloader;

/* Lent for the length of the callback. */
struct reload_result {
	/*
	 * 0, or a negative errno with at least one problem if memory allows; then nothing changed.
	 */
	int error;
	struct problem_list problems;
	struct set_diff diff;
};

/* Embed it in the requester's own data. */
struct reload_request {
	void (*done)(struct reload_request *request, const struct reload_result *result);
	struct reload_request *prev, *next;
};

/*
 * Takes the config, and fills in the result's diff and problems. After success the owner calls
 * reloader_settled() when the new sets are ready. Failure must have changed nothing.
 */
typedef int (*reload_apply_fn)(void *userdata, struct config *config, struct reload_result *result);

/* Before that. Jobs that it gives the worker are finished before the config is applied. */
typedef void (*reload_read_fn)(void *userdata, const struct config *config);

/* path and tracefs_fd are as in config_load(). No reload begins before the first
 * reloader_settled(). */
int reloader_new(struct worker *worker, const char *path, int tracefs_fd, reload_read_fn read,
                 reload_apply_fn apply, void *userdata, struct reloader **ret);

/* Drops the reload in progress, and answers nobody. */
void reloader_free(struct reloader *reloader);

/* Requests made during a reload share the next one. request may be NULL. */
void reloader_request(struct reloader *reloader, struct reload_request *request);

/* For a requester that goes away first. The reload itself goes on. */
void reloader_forget(struct reloader *reloader, struct reload_request *request);

/* The sets are ready: answers the reload in progress, if any, and begins the next. */
void reloader_settled(struct reloader *reloader);

uint64_t reloader_n_failed(const struct reloader *reloader);
