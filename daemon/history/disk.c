/*
 * The queue is on the loop, and the thread gets one job at a time. So a commit can go first, and
 * when the thread hangs, the jobs that wait for it can be told.
 */
#include "history/disk.h"

#include "base/hash.h"
#include "base/loop.h"
#include "counter/timer.h"
#include "history/disk_thread.h"

#define CHECK_USEC USEC_PER_SEC
#define CLOSE_USEC (2 * USEC_PER_SEC)

/* A thread and its running job. One that a reload has replaced lives until that job ends. */
struct runner {
	struct disk *disk;
	struct disk_thread *thread;
	struct disk_job *job;
	/* The checks in a row at which it had not moved. */
	unsigned n_still;
};

struct disk {
	struct poller *poller;
	disk_available_fn available;
	void *userdata;

	/* NULL when there is no store. */
	struct runner *runner;
	uint64_t max_bytes;
	struct disk_health health;

	struct disk_job *queue;
	/* The last job that ran was a commit. */
	bool committed;
	struct event *dispatch_event;
	/* NULL until there has been a store. */
	struct timer *watchdog;
	bool watching;
	uint64_t checked_usec;
};

static bool hangs(const struct runner *runner)
{
	return runner->n_still >= DISK_HANG_SECONDS;
}

static void finish(struct disk_job *job, int r, const struct error *error)
{
	if (TAKE(job->awaited, false))
		job->finish(job, r, error);
}

/*
 * Commits can follow each other without a pause, so each lets one other job go before the next. In
 * the list, a job that is alone is its own `prev`.
 */
static struct disk_job *pop(struct disk *disk)
{
	struct disk_job *job = disk->queue;

	if (disk->committed && job->commits && job->prev != job)
		job = job->next;
	DL_DELETE(disk->queue, job);
	job->queued = false;
	return job;
}

static int run_job(void *userdata, struct history_store *store, struct error *error)
{
	struct disk_job *job = ((struct runner *)userdata)->job;

	return job->run(job, store, error);
}

static void dispatch(struct disk *disk);

static void on_job_done(void *userdata, int r, const struct error *error)
{
	struct runner *runner = userdata;
	struct disk_job *job = TAKE_PTR(runner->job);
	struct disk *disk = runner->disk;
	bool current = disk && disk->runner == runner, hung = hangs(runner);

	runner->n_still = 0;
	job->running = false;
	if (!current) {
		disk_thread_close(runner->thread);
		free(runner);
	} else if (job->commits) {
		disk_health_note_commit(&disk->health, disk_thread_folder(runner->thread), r,
		                        error);
	}
	if (job->dropped)
		job->free(job);
	else
		finish(job, r, error);
	if (current && hung)
		disk->available(disk->userdata);
	if (current)
		dispatch(disk);
}

static void watch(struct disk *disk, bool on)
{
	if (!disk->watchdog || TAKE(disk->watching, on) == on)
		return;
	disk->checked_usec = clock_usec(CLOCK_MONOTONIC);
	timer_set(disk->watchdog, on ? disk->checked_usec + CHECK_USEC : 0, CHECK_USEC);
}

static void dispatch(struct disk *disk)
{
	struct runner *runner;

	while (disk->queue && (!disk->runner || hangs(disk->runner)))
		finish(pop(disk), disk->runner ? -ETIMEDOUT : -ENODEV, &disk->health.reason);
	runner = disk->runner;
	if (disk->queue && !runner->job) {
		runner->job = pop(disk);
		runner->job->running = true;
		disk->committed = runner->job->commits;
		disk_thread_run(runner->thread,
		                (struct disk_task){ run_job, on_job_done, runner, disk->max_bytes,
		                                    runner->job->writes });
	}
	watch(disk, runner && runner->job && !hangs(runner));
}

static void on_dispatch(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	dispatch(userdata);
}

/* It counts checks and not time, so a process that was stopped does not blame the disk. */
static void on_check(void *userdata, UNUSED uint64_t expiries)
{
	struct disk *disk = userdata;
	struct runner *runner = disk->runner;

	disk->checked_usec = clock_usec(CLOCK_MONOTONIC);
	if (!runner || !runner->job || hangs(runner))
		return;
	runner->n_still = disk_thread_has_moved(runner->thread) ? 0 : runner->n_still + 1;
	if (!hangs(runner))
		return;
	disk_health_note_hang(&disk->health, disk_thread_folder(runner->thread));
	finish(runner->job, -ETIMEDOUT, &disk->health.reason);
	dispatch(disk);
}

static void enqueue(struct disk *disk, struct disk_job *job, bool commits)
{
	job->commits = commits;
	job->writes |= commits;
	job->queued = job->awaited = true;
	if (commits)
		DL_PREPEND(disk->queue, job);
	else
		DL_APPEND(disk->queue, job);
	event_active(disk->dispatch_event, 0, 0);
}

void disk_submit(struct disk *disk, struct disk_job *job)
{
	enqueue(disk, job, false);
}

void disk_submit_commit(struct disk *disk, struct disk_job *job)
{
	enqueue(disk, job, true);
}

void disk_drop(struct disk *disk, struct disk_job *job)
{
	if (TAKE(job->queued, false))
		DL_DELETE(disk->queue, job);
	job->awaited = false;
	job->dropped = true;
	if (!job->running)
		job->free(job);
}

void disk_wait(struct disk *disk)
{
	dispatch(disk);
	if (!disk->watching)
		return;
	disk_thread_wait(disk->runner->thread, CHECK_USEC);
	if (clock_usec(CLOCK_MONOTONIC) - disk->checked_usec >= CHECK_USEC)
		on_check(disk, 1);
}

int disk_folder_of(const struct config *config, char **ret)
{
	const char *folder = config->store_origin.file ? config->store : getenv("STATE_DIRECTORY");

	*ret = NULL;
	if (!folder || !*folder)
		return 0;
	/* systemd joins several with colons. */
	*ret = config->store ? strdup(folder) : strndup(folder, strcspn(folder, ":"));
	return *ret ? 0 : -ENOMEM;
}

static int runner_new(struct disk *disk, const char *folder, struct runner **ret)
{
	AUTO_FREE struct runner *runner = calloc(1, sizeof(*runner));
	int r = runner ? 0 : -ENOMEM;

	if (r == 0 && !disk->watchdog)
		r = timer_new(disk->poller, on_check, disk, &disk->watchdog);
	if (r == 0)
		r = disk_thread_new(disk->poller->base, folder, &runner->thread);
	if (r < 0)
		return r;
	runner->disk = disk;
	*ret = TAKE_PTR(runner);
	return 0;
}

/* A query must not go on in another store from where it was in this one. */
static void retire(struct disk *disk, struct runner *runner)
{
	static const struct error error = { "a reload has changed the store; ask again" };
	struct disk_job *running = runner->job;
	size_t count;
	struct disk_job *job;

	DL_COUNT(disk->queue, job, count);
	while (count-- > 0 && disk->queue)
		finish(pop(disk), -ESTALE, &error);
	if (running) {
		runner->disk = NULL;
		finish(running, -ESTALE, &error);
	} else {
		disk_thread_close(runner->thread);
		free(runner);
	}
}

int disk_configure(struct disk *disk, const char *folder, uint64_t max_bytes)
{
	struct runner *runner = NULL;
	int r;

	if (strcmp(folder ?: "", disk_status(disk).folder ?: "") != 0) {
		r = folder ? runner_new(disk, folder, &runner) : 0;
		if (r < 0)
			return r;
		runner = TAKE(disk->runner, runner);
		disk_health_reset(&disk->health, folder);
		watch(disk, false);
		if (runner)
			retire(disk, runner);
	}
	disk->max_bytes = max_bytes;
	return 0;
}

int disk_new(struct poller *poller, disk_available_fn available, void *userdata, struct disk **ret)
{
	AUTO_FREE struct disk *disk = malloc(sizeof(*disk));

	if (!disk)
		return -ENOMEM;
	*disk = (struct disk){ .poller = poller, .available = available, .userdata = userdata };
	disk_health_reset(&disk->health, NULL);
	disk->dispatch_event = event_new(poller->base, -1, 0, on_dispatch, disk);
	if (!disk->dispatch_event)
		return -ENOMEM;
	*ret = TAKE_PTR(disk);
	return 0;
}

void disk_free(struct disk *disk)
{
	if (!disk)
		return;
	for (unsigned i = 0; disk->watching && i < CLOSE_USEC / CHECK_USEC; i++)
		disk_wait(disk);
	if (disk->runner && !disk->runner->job) {
		disk_thread_close_now(disk->runner->thread, CLOSE_USEC);
		free(disk->runner);
	}
	timer_free(disk->watchdog);
	event_free(disk->dispatch_event);
	free(disk);
}

static const struct inventory *inventory_of(const struct disk *disk)
{
	static const struct inventory none;

	return (disk->runner ? disk_thread_inventory(disk->runner->thread) : NULL) ?: &none;
}

struct disk_status disk_status(const struct disk *disk)
{
	return (struct disk_status){
		.state = disk->health.state,
		.folder = disk->runner ? disk_thread_folder(disk->runner->thread) : NULL,
		.opened = disk->runner && disk_thread_inventory(disk->runner->thread),
		.reason = disk->health.reason.message[0] ? disk->health.reason.message : NULL,
		.bytes = inventory_of(disk)->bytes,
		.max_bytes = disk->max_bytes,
	};
}

const struct stored_set *disk_set_at(const struct disk *disk, size_t index)
{
	const struct inventory *inventory = inventory_of(disk);

	return index < inventory->n_sets ? &inventory->sets[index] : NULL;
}

const struct stored_set *disk_find_set(const struct disk *disk, const char *name)
{
	const struct stored_set *set;

	for (size_t i = 0; (set = disk_set_at(disk, i)); i++)
		if (strcmp(set->name, name) == 0)
			break;
	return set;
}
