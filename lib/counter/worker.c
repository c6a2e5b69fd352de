#include "counter/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/loop.h"

/* How long finishing jobs may hold the loop before ticks get their turn. */
#define FINISH_SLICE_USEC (2 * USEC_PER_MSEC)

struct worker {
	pthread_t thread;
	bool started;
	int done_fd;
	struct event *done_event;
	/* Submitted and not finished. */
	size_t n_jobs;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct job *queued, *done;
	bool stopping;
};

static struct job *pop(struct job **list)
{
	struct job *job = *list;

	if (job)
		DL_DELETE(*list, job);
	return job;
}

static void *worker_main(void *userdata)
{
	struct worker *worker = userdata;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		struct job *job = pop(&worker->queued);

		if (!job) {
			pthread_cond_wait(&worker->wake, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		DL_APPEND(worker->done, job);
		eventfd_write(worker->done_fd, 1);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

static void on_done(evutil_socket_t fd, UNUSED short what, void *userdata)
{
	uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + FINISH_SLICE_USEC;
	struct worker *worker = userdata;
	eventfd_t count;

	eventfd_read(fd, &count);
	do {
		struct job *job;

		pthread_mutex_lock(&worker->lock);
		job = pop(&worker->done);
		pthread_mutex_unlock(&worker->lock);
		if (!job)
			return;
		worker->n_jobs--;
		job->finish(job);
	} while (clock_usec(CLOCK_MONOTONIC) < deadline);
	eventfd_write(fd, 1);
}

static int worker_start(struct worker *worker, struct event_base *base, const char *name)
{
	sigset_t all, before;
	int r;

	worker->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (worker->done_fd < 0)
		return -errno;
	worker->done_event =
	        event_new(base, worker->done_fd, EV_READ | EV_PERSIST, on_done, worker);
	if (!worker->done_event || event_add(worker->done_event, NULL) < 0)
		return -ENOMEM;

	/* Signals are for the loop. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(&worker->thread, NULL, worker_main, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r != 0)
		return -r;
	worker->started = true;
	pthread_setname_np(worker->thread, name);
	return 0;
}

int worker_new(struct event_base *base, const char *name, struct worker **ret)
{
	struct worker *worker = malloc(sizeof(*worker));
	int r;

	if (!worker)
		return -ENOMEM;
	*worker = (struct worker){ .done_fd = -1,
		                   .lock = PTHREAD_MUTEX_INITIALIZER,
		                   .wake = PTHREAD_COND_INITIALIZER };
	r = worker_start(worker, base, name);
	if (r < 0) {
		worker_free(worker);
		return r;
	}
	*ret = worker;
	return 0;
}

void worker_drain(struct worker *worker)
{
	while (worker->n_jobs > 0) {
		poll(&(struct pollfd){ .fd = worker->done_fd, .events = POLLIN }, 1, -1);
		on_done(worker->done_fd, EV_READ, worker);
	}
}

void worker_wait(struct worker *worker, uint64_t timeout_usec)
{
	struct timespec timeout = timespec_from_usec(timeout_usec);

	ppoll(&(struct pollfd){ .fd = worker->done_fd, .events = POLLIN }, 1, &timeout, NULL);
	on_done(worker->done_fd, EV_READ, worker);
}

uint64_t worker_cpu_usec(const struct worker *worker)
{
	clockid_t clock;

	return pthread_getcpuclockid(worker->thread, &clock) == 0 ? clock_usec(clock) : 0;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	if (worker->started) {
		worker_drain(worker);
		pthread_mutex_lock(&worker->lock);
		worker->stopping = true;
		pthread_cond_signal(&worker->wake);
		pthread_mutex_unlock(&worker->lock);
		pthread_join(worker->thread, NULL);
	}
	loop_event_free(worker->done_event);
	auto_close(&worker->done_fd);
	free(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
	worker->n_jobs++;
	pthread_mutex_lock(&worker->lock);
	DL_APPEND(worker->queued, job);
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
}
