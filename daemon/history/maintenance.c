#include "history/maintenance.h"

#include "service/log.h"
#include "set/wall_clock.h"

struct maintenance_job {
	struct disk_job job;
	struct maintenance *maintenance;
	uint64_t boot;
};

static int run(struct disk_job *job, struct history_store *store, struct error *error)
{
	struct instant now = instant_now(((struct maintenance_job *)job)->boot);

	return history_store_maintain(store, now.clock, now.realtime, error);
}

static void finish(struct disk_job *job, int r, const struct error *error)
{
	struct maintenance *maintenance = ((struct maintenance_job *)job)->maintenance;

	if (r > 0) {
		disk_submit(maintenance->disk, job);
		return;
	}
	/* A hang, a reload and a store that is full have messages of their own. */
	if (disk_status(maintenance->disk).state != DISK_FULL && TAKE(maintenance->error, r) != r &&
	    r < 0 && r != -ETIMEDOUT && r != -ESTALE)
		log_warning("cannot pack or expire history: %s", error->message);
	maintenance_stop(maintenance);
}

static void free_job(struct disk_job *job)
{
	free(job);
}

void maintenance_start(struct maintenance *maintenance)
{
	if (maintenance->job || !(maintenance->job = malloc(sizeof(*maintenance->job))))
		return;
	*maintenance->job = (struct maintenance_job){ { run, finish, free_job, .writes = true },
		                                      maintenance,
		                                      maintenance->boot };
	disk_submit(maintenance->disk, &maintenance->job->job);
}

void maintenance_stop(struct maintenance *maintenance)
{
	if (maintenance->job)
		disk_drop(maintenance->disk, &TAKE_PTR(maintenance->job)->job);
}
