#include "varlink/scheduler.h"

#include <errno.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/loop.h"

#define SLICE_USEC 250

struct varlink_scheduler {
	/* A timeout, even when it is 0: an event made active would run before the loop polls. */
	struct event *wake;
	bool due;
	struct varlink_task *upkeep;
	/* Those with tasks, in the order of their turns. */
	struct varlink_user *users;
};

static void wake_after(struct varlink_scheduler *scheduler, uint64_t usec)
{
	loop_schedule(scheduler->wake, usec);
	scheduler->due = usec == 0;
}

void varlink_scheduler_add(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	struct varlink_user *user = task->user;

	if (task->prev)
		return;
	if (!user) {
		DL_APPEND(scheduler->upkeep, task);
	} else {
		if (!user->tasks)
			DL_APPEND(scheduler->users, user);
		DL_APPEND(user->tasks, task);
	}
	if (!scheduler->due)
		wake_after(scheduler, 0);
}

void varlink_scheduler_remove(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	struct varlink_user *user = task->user;

	if (!task->prev)
		return;
	if (!user) {
		DL_DELETE(scheduler->upkeep, task);
	} else {
		DL_DELETE(user->tasks, task);
		if (!user->tasks)
			DL_DELETE(scheduler->users, user);
	}
	task->prev = NULL;
}

/* The first user who need not wait. If there is none, *delay is the shortest wait. */
static struct varlink_user *next_user(const struct varlink_scheduler *scheduler, uint64_t now,
                                      uint64_t *delay)
{
	struct varlink_user *user;

	*delay = UINT64_MAX;
	DL_FOREACH (scheduler->users, user) {
		*delay = MIN(*delay, varlink_user_delay(user, now));
		if (*delay == 0)
			break;
	}
	return user;
}

static bool run_task(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	varlink_scheduler_remove(scheduler, task);
	return task->run(task->userdata);
}

static void run_user(struct varlink_scheduler *scheduler, struct varlink_user *user)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	bool request;

	DL_DELETE(scheduler->users, user);
	DL_APPEND(scheduler->users, user);
	request = run_task(scheduler, user->tasks);
	varlink_user_charge(user, start, clock_usec(CLOCK_MONOTONIC) - start, request);
}

static void on_wake(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct varlink_scheduler *scheduler = userdata;
	uint64_t now = clock_usec(CLOCK_MONOTONIC), end = now + SLICE_USEC, delay = 0;

	scheduler->due = true;
	for (; delay == 0 && now < end; now = clock_usec(CLOCK_MONOTONIC)) {
		struct varlink_user *user;

		if (scheduler->upkeep)
			run_task(scheduler, scheduler->upkeep);
		user = next_user(scheduler, now, &delay);
		if (user)
			run_user(scheduler, user);
		if (scheduler->upkeep)
			delay = 0;
	}
	if (delay == UINT64_MAX)
		scheduler->due = false;
	else
		wake_after(scheduler, delay);
}

int varlink_scheduler_new(struct event_base *base, struct varlink_scheduler **ret)
{
	AUTO_FREE struct varlink_scheduler *scheduler = calloc(1, sizeof(*scheduler));

	if (!scheduler)
		return -ENOMEM;
	scheduler->wake = evtimer_new(base, on_wake, scheduler);
	if (!scheduler->wake)
		return -ENOMEM;
	*ret = TAKE_PTR(scheduler);
	return 0;
}

void varlink_scheduler_free(struct varlink_scheduler *scheduler)
{
	if (scheduler)
		event_free(scheduler->wake);
	free(scheduler);
}
