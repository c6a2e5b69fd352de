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
	struct varlink_task_list *work, *output;
};

static void wake_after(struct varlink_scheduler *scheduler, uint64_t usec)
{
	loop_schedule(scheduler->wake, usec);
	scheduler->due = usec == 0;
}

static struct varlink_task_list *list_of(const struct varlink_task *task)
{
	return task->is_output ? &task->user->output : &task->user->work;
}

static struct varlink_task_list **turns_of(struct varlink_scheduler *scheduler,
                                           const struct varlink_task *task)
{
	return task->is_output ? &scheduler->output : &scheduler->work;
}

void varlink_scheduler_add(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	if (task->prev)
		return;
	if (!task->user) {
		DL_APPEND(scheduler->upkeep, task);
	} else {
		struct varlink_task_list *list = list_of(task), **turns = turns_of(scheduler, task);

		if (!list->tasks)
			DL_APPEND(*turns, list);
		DL_APPEND(list->tasks, task);
	}
	if (!scheduler->due)
		wake_after(scheduler, 0);
}

void varlink_scheduler_remove(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	if (!task->prev)
		return;
	if (!task->user) {
		DL_DELETE(scheduler->upkeep, task);
	} else {
		struct varlink_task_list *list = list_of(task), **turns = turns_of(scheduler, task);

		DL_DELETE(list->tasks, task);
		if (!list->tasks)
			DL_DELETE(*turns, list);
	}
	task->prev = NULL;
}

/* The work of the first user who need not wait. If there is none, *delay is the shortest wait. */
static struct varlink_task_list *next_work(const struct varlink_scheduler *scheduler, uint64_t now,
                                           uint64_t *delay)
{
	struct varlink_task_list *list;

	*delay = UINT64_MAX;
	DL_FOREACH (scheduler->work, list) {
		*delay = MIN(*delay, varlink_user_delay(list->tasks->user, now));
		if (*delay == 0)
			break;
	}
	return list;
}

static bool run_task(struct varlink_scheduler *scheduler, struct varlink_task *task)
{
	varlink_scheduler_remove(scheduler, task);
	return task->run(task->userdata);
}

/* Runs the list's first task, and puts its user last. */
static bool take_turn(struct varlink_scheduler *scheduler, struct varlink_task_list *list)
{
	struct varlink_task_list **turns = turns_of(scheduler, list->tasks);

	DL_DELETE(*turns, list);
	DL_APPEND(*turns, list);
	return run_task(scheduler, list->tasks);
}

static void run_work(struct varlink_scheduler *scheduler, struct varlink_task_list *list)
{
	struct varlink_user *user = list->tasks->user;
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	bool request = take_turn(scheduler, list);

	varlink_user_charge(user, start, clock_usec(CLOCK_MONOTONIC) - start, request);
}

static void on_wake(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct varlink_scheduler *scheduler = userdata;
	uint64_t now = clock_usec(CLOCK_MONOTONIC), end = now + SLICE_USEC, delay = 0;

	scheduler->due = true;
	for (; delay == 0 && now < end; now = clock_usec(CLOCK_MONOTONIC)) {
		struct varlink_task_list *work;

		if (scheduler->upkeep)
			run_task(scheduler, scheduler->upkeep);
		if (scheduler->output)
			take_turn(scheduler, scheduler->output);
		work = next_work(scheduler, now, &delay);
		if (work)
			run_work(scheduler, work);
		if (scheduler->upkeep || scheduler->output)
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
