#include "history/disk_thread.h"

#include "base/loop.h"
#include "base/snapshot.h"
#include "counter/worker.h"
#include "service/log.h"

struct disk_thread {
	struct job job;
	struct worker *worker;
	char *folder;
	struct event *free_event;
	bool closed;
	uint64_t cpu_usec;
	struct inventory *inventory;

	/* While a task runs, these are the thread's. */
	struct disk_task task;
	struct history_store *store;
	int result;
	struct error error;
	struct inventory *new_inventory;
	/* Each a priority and a string. Only the loop may log. */
	struct buffer notices;
};

static void on_notice(void *userdata, int priority, const char *message)
{
	struct disk_thread *thread = userdata;

	snapshot_put(&thread->notices, (uint64_t)priority);
	snapshot_put_string(&thread->notices, message);
}

static void log_notices(struct disk_thread *thread)
{
	struct snapshot in = { thread->notices.data, thread->notices.size };

	while (in.size > 0) {
		int priority = (int)snapshot_get(&in);
		const char *message = snapshot_get_string(&in);

		if (!message)
			break;
		log_fields(priority,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_NOTICE, "COUNTERD_STORE",
		                      thread->folder),
		           "%s", message);
	}
	buffer_clear(&thread->notices);
}

static void run_task(struct job *job)
{
	struct disk_thread *thread = (struct disk_thread *)job;
	const struct disk_task *task = &thread->task;
	bool opens = !thread->store;
	int r = 0;

	thread->error.message[0] = '\0';
	if (opens)
		r = history_store_open(thread->folder, task->max_bytes, on_notice, thread,
		                       &thread->store, &thread->error);
	if (r >= 0) {
		history_store_set_max(thread->store, task->max_bytes);
		r = history_store_update_lists(thread->store, &thread->error)
		            ?: task->run(task->userdata, thread->store, &thread->error);
	}
	if (thread->store && (opens || task->writes)) {
		if (history_store_update_lists(thread->store, NULL) == 0)
			thread->new_inventory = inventory_take(thread->store);
		/* Or ticks would leave their ring before queries know that the store has them. */
		if (!thread->new_inventory && r >= 0)
			r = error_no_memory(&thread->error);
	}
	if (r < 0 && !thread->error.message[0])
		error_format(&thread->error, "%s: %s", thread->folder, strerror(-r));
	thread->result = r;
}

static void finish_task(struct job *job)
{
	struct disk_thread *thread = (struct disk_thread *)job;
	struct error error = thread->error;

	if (thread->new_inventory) {
		inventory_free(thread->inventory);
		thread->inventory = TAKE_PTR(thread->new_inventory);
	}
	log_notices(thread);
	thread->task.done(thread->task.userdata, thread->result, &error);
}

void disk_thread_run(struct disk_thread *thread, struct disk_task task)
{
	thread->task = task;
	thread->job = (struct job){ .run = run_task, .finish = finish_task };
	worker_submit(thread->worker, &thread->job);
}

void disk_thread_wait(struct disk_thread *thread, uint64_t timeout_usec)
{
	worker_wait(thread->worker, timeout_usec);
}

bool disk_thread_has_moved(struct disk_thread *thread)
{
	uint64_t cpu_usec = worker_cpu_usec(thread->worker);

	return TAKE(thread->cpu_usec, cpu_usec) != cpu_usec;
}

const char *disk_thread_folder(const struct disk_thread *thread)
{
	return thread->folder;
}

const struct inventory *disk_thread_inventory(const struct disk_thread *thread)
{
	return thread->inventory;
}

static void disk_thread_free(struct disk_thread *thread)
{
	if (!thread)
		return;
	worker_free(thread->worker);
	loop_event_free(thread->free_event);
	inventory_free(thread->inventory);
	buffer_clear(&thread->notices);
	free(thread->folder);
	free(thread);
}
DEFINE_AUTO(disk_thread, disk_thread_free)

static void on_free(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	disk_thread_free(userdata);
}

int disk_thread_new(struct event_base *base, const char *folder, struct disk_thread **ret)
{
	AUTO(disk_thread) thread = calloc(1, sizeof(*thread));
	int r;

	if (!thread)
		return -ENOMEM;
	thread->folder = strdup(folder);
	thread->free_event = event_new(base, -1, 0, on_free, thread);
	if (!thread->folder || !thread->free_event)
		return -ENOMEM;
	r = worker_new(base, "counterd-disk", &thread->worker);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(thread);
	return 0;
}

static void run_close(struct job *job)
{
	history_store_close(TAKE_PTR(((struct disk_thread *)job)->store));
}

static void finish_close(struct job *job)
{
	struct disk_thread *thread = (struct disk_thread *)job;

	log_notices(thread);
	thread->closed = true;
	/* A worker cannot be freed from one of its jobs. */
	event_active(thread->free_event, 0, 0);
}

void disk_thread_close(struct disk_thread *thread)
{
	thread->job = (struct job){ .run = run_close, .finish = finish_close };
	worker_submit(thread->worker, &thread->job);
}

void disk_thread_close_now(struct disk_thread *thread, uint64_t timeout_usec)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC), deadline = now + timeout_usec;

	disk_thread_close(thread);
	for (; !thread->closed && now < deadline; now = clock_usec(CLOCK_MONOTONIC))
		worker_wait(thread->worker, deadline - now);
	if (thread->closed)
		disk_thread_free(thread);
}
