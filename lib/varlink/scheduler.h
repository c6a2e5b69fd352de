/*
 * Shares a short slice of each turn of the loop among all clients, so that no number of them can
 * keep a timer waiting. Work comes in small steps. Users take turns, as do the tasks of one user.
 */
#pragma once

#include <event2/event.h>

#include "varlink/user.h"

struct varlink_task {
	/* Does one step, and returns whether that was a request. It may free the task. */
	bool (*run)(void *userdata);
	void *userdata;
	/* Who pays for it and may be made to wait. NULL for upkeep, which never waits. */
	struct varlink_user *user;
	/* It sends what is queued for the user. That is paid for already, and only takes turns. */
	bool is_output;

	struct varlink_task *prev, *next;
};

struct varlink_scheduler;

int varlink_scheduler_new(struct event_base *base, struct varlink_scheduler **ret);
void varlink_scheduler_free(struct varlink_scheduler *scheduler);

/* Has the task run once, from the loop. Both do nothing if there is nothing to change. */
void varlink_scheduler_add(struct varlink_scheduler *scheduler, struct varlink_task *task);
void varlink_scheduler_remove(struct varlink_scheduler *scheduler, struct varlink_task *task);
