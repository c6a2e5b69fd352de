#include "history/recorder.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/duration.h"
#include "counter/timer.h"
#include "history/backlog.h"
#include "history/inherited.h"
#include "history/maintenance.h"
#include "service/log.h"

/* From a tick to its commit. With a second's interval and the write, a power cut costs 10 s. */
#define COMMIT_DELAY_USEC (8 * USEC_PER_SEC)
/* With no ticks, there is still history to expire. */
#define IDLE_DELAY_USEC (10 * USEC_PER_MINUTE)
/* For a disk that is slow, at a stop. One that hangs is given up sooner. */
#define STOP_USEC (15 * USEC_PER_SEC)
/* A last interval is made this long, or a tenth of the set's: a tiny one could pass for a peak. */
#define LAST_INTERVAL_USEC (100 * USEC_PER_MSEC)

struct recorder {
	struct poller *poller;
	const struct set_table *table;
	struct disk *disk;
	struct backlog *backlog;
	struct maintenance maintenance;
	/* Until the start. */
	struct inherited_history *inherited;

	/* The config has a store. After a reload to none, the disk keeps it for what waits. */
	bool storing;
	uint64_t delay_usec;
	/* NULL until there has been a store. */
	struct timer *timer;
	/* The timer runs for a tick, or for another try. */
	bool due;
	struct commit *commit;
	/* Another is to follow at once. */
	bool more;
	/* The last one failed. Until one succeeds, ticks stay in their rings. */
	bool failing;
	/* Memory ran out at the start or at a reload. */
	bool must_follow;
	bool stopping;
};

static void schedule(struct recorder *recorder, uint64_t delay_usec)
{
	recorder->due = delay_usec < IDLE_DELAY_USEC;
	timer_set_after(recorder->timer, delay_usec, 0);
}

static void commit(struct recorder *recorder);

static void turn_off(struct recorder *recorder)
{
	maintenance_stop(&recorder->maintenance);
	backlog_discard(recorder->backlog);
	disk_configure(recorder->disk, NULL, 0);
}

static void on_committed(struct disk_job *job, int r, UNUSED const struct error *error)
{
	struct recorder *recorder = ((struct commit *)job)->userdata;

	if (r >= 0)
		recorder->more |= backlog_release(recorder->backlog, recorder->commit);
	recorder->commit = NULL;
	disk_drop(recorder->disk, job);
	recorder->failing = r < 0;

	if (r >= 0 && recorder->more)
		commit(recorder);
	else if (!recorder->storing)
		turn_off(recorder);
	else if (r < 0)
		schedule(recorder, recorder->delay_usec);
	/* What expires may make the room that is missing. */
	if ((r >= 0 || disk_error_is_full(r)) && recorder->storing && !recorder->stopping)
		maintenance_start(&recorder->maintenance);
}

static void commit(struct recorder *recorder)
{
	if (disk_status(recorder->disk).state == DISK_OFF)
		return;
	recorder->more = true;
	if (recorder->commit)
		return;
	if (recorder->must_follow)
		recorder->must_follow =
		        backlog_follow_sets(recorder->backlog, recorder->storing) < 0;
	recorder->more = recorder->failing || backlog_collect(recorder->backlog);
	recorder->commit = backlog_make_commit(recorder->backlog);
	schedule(recorder, recorder->commit && !recorder->must_follow ? IDLE_DELAY_USEC
	                                                              : recorder->delay_usec);
	if (!recorder->commit)
		return;
	recorder->commit->userdata = recorder;
	recorder->commit->job.finish = on_committed;
	disk_submit_commit(recorder->disk, &recorder->commit->job);
}

static void on_timer(void *userdata, UNUSED uint64_t expiries)
{
	commit(userdata);
}

static void on_disk_available(void *userdata)
{
	commit(userdata);
}

HOT void recorder_note_tick(struct recorder *recorder, struct set *set)
{
	enum commit_urgency urgency = backlog_note_tick(recorder->backlog, set);

	if (urgency == CANNOT_WAIT && !recorder->failing)
		schedule(recorder, 1);
	else if (urgency != NOTHING_WAITS && !recorder->due)
		schedule(recorder, recorder->delay_usec);
}

static bool is_stored(const struct recorder *recorder, const struct set *set)
{
	return recorder->storing && set_config(set)->keep_usec > 0;
}

void recorder_end_interval(struct recorder *recorder, struct set *set)
{
	if (is_stored(recorder, set) && set_is_ready(set) && set_interval_start(set) != 0)
		set_tick(set);
}

void recorder_end_intervals(struct recorder *recorder)
{
	const struct set_table *table = recorder->table;
	struct timespec until;
	uint64_t until_usec = 0;

	for (size_t i = 0; i < set_table_count(table); i++) {
		const struct set *set = table->sets[i];
		uint64_t least_usec = MIN(LAST_INTERVAL_USEC, set_config(set)->interval_usec / 10);

		if (is_stored(recorder, set))
			until_usec = MAX(until_usec, set_interval_start(set) + least_usec);
	}
	until = timespec_from_usec(until_usec);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	for (size_t i = 0; i < set_table_count(table); i++)
		recorder_end_interval(recorder, table->sets[i]);
}

int recorder_configure(struct recorder *recorder, const struct config *config)
{
	AUTO_FREE char *folder = NULL;
	int r = disk_folder_of(config, &folder);

	if (r == 0 && folder && !recorder->timer)
		r = timer_new(recorder->poller, on_timer, recorder, &recorder->timer);
	if (r < 0)
		return r;
	if (folder) {
		bool was_storing = TAKE(recorder->storing, true);

		r = disk_configure(recorder->disk, folder, config->store_max_bytes);
		if (r < 0)
			recorder->storing = was_storing;
		return r;
	}
	if (!TAKE(recorder->storing, false))
		return 0;
	for (size_t i = 0; i < set_table_count(recorder->table); i++)
		recorder_retire_set(recorder, recorder->table->sets[i], NULL);
	return 0;
}

void recorder_retire_alerts(struct recorder *recorder, const struct set *set)
{
	backlog_copy_alerts(recorder->backlog, set_config(set)->name, set_layout(set)->epoch,
	                    alerts_ring(set_alerts(set)));
}

void recorder_retire_set(struct recorder *recorder, const struct set *set, const struct set *heir)
{
	recorder_retire_alerts(recorder, set);
	if (set_queue(set))
		backlog_rescue(recorder->backlog, set_config(set)->name, set_queue(set), heir);
}

void recorder_save(struct recorder *recorder)
{
	if (disk_status(recorder->disk).state != DISK_OFF)
		backlog_save(recorder->backlog);
}

static void log_unstored_sets(const struct recorder *recorder)
{
	const struct config *config = recorder->table->config;

	for (size_t i = 0; i < config->n_sets; i++) {
		const struct set_config *set = config->sets[i];

		if (set->keep_usec == 0)
			continue;
		log_fields(LOG_NOTICE, NULL, "%s:%u: keep has no effect: %s", set->origin.file,
		           set->origin.line, DISK_OFF_REASON);
		return;
	}
}

void recorder_start(struct recorder *recorder)
{
	for (const struct inherited_history *each = recorder->inherited; each; each = each->next) {
		if (each->alerts)
			backlog_copy_alerts(recorder->backlog, each->set,
			                    history_epoch(each->history), each->alerts);
		backlog_rescue(recorder->backlog, each->set, each->history,
		               set_table_find(recorder->table, each->set));
	}
	/* At a start, for the inherited rings; after a reload, for the alerts that it resolved. */
	recorder_save(recorder);
	inherited_history_free(TAKE_PTR(recorder->inherited));
	recorder->must_follow = backlog_follow_sets(recorder->backlog, recorder->storing) < 0;
	if (!recorder->storing)
		log_unstored_sets(recorder);
	commit(recorder);
}

int recorder_new(struct poller *poller, const struct set_table *table, struct store *saved,
                 struct recorder **ret)
{
	const char *delay = secure_getenv("COUNTERD_COMMIT_DELAY");
	struct recorder *recorder = malloc(sizeof(*recorder));
	int r;

	if (!recorder)
		return -ENOMEM;
	*recorder = (struct recorder){ poller, table, .delay_usec = COMMIT_DELAY_USEC };
	r = (delay ? duration_parse(delay, &recorder->delay_usec, NULL) : 0)
	            ?: backlog_new(table, saved, &recorder->backlog)
	            ?: disk_new(poller, on_disk_available, recorder, &recorder->disk)
	            ?: recorder_configure(recorder, table->config);
	recorder->maintenance = (struct maintenance){ recorder->disk, table->host->boot };
	if (r == 0 && saved && recorder->storing)
		r = backlog_restore(recorder->backlog)
		            ?: inherited_history_find(saved, &recorder->inherited);
	if (r < 0) {
		recorder_free(recorder);
		return r;
	}
	*ret = recorder;
	return 0;
}

void recorder_flush(struct recorder *recorder)
{
	uint64_t deadline_usec = clock_usec(CLOCK_MONOTONIC) + STOP_USEC, count;

	recorder->stopping = true;
	maintenance_stop(&recorder->maintenance);
	commit(recorder);
	while (recorder->commit && clock_usec(CLOCK_MONOTONIC) < deadline_usec)
		disk_wait(recorder->disk);
	count = backlog_n_waiting(recorder->backlog);
	if (count > 0)
		log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_HISTORY_LOST),
		           "stopping with %" PRIu64
		           " tick%s not stored, which only a restart under "
		           "systemd keeps: %s",
		           count, count == 1 ? "" : "s",
		           disk_status(recorder->disk).reason ?: "the disk is too slow");
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	maintenance_stop(&recorder->maintenance);
	if (recorder->commit)
		disk_drop(recorder->disk, &recorder->commit->job);
	disk_free(recorder->disk);
	inherited_history_free(recorder->inherited);
	backlog_free(recorder->backlog);
	timer_free(recorder->timer);
	free(recorder);
}

const struct batch *recorder_waiting_batches(const struct recorder *recorder)
{
	return backlog_batches(recorder->backlog);
}

struct disk *recorder_disk(const struct recorder *recorder)
{
	return recorder->disk;
}

struct recorder_status recorder_status(const struct recorder *recorder)
{
	return (struct recorder_status){ disk_status(recorder->disk),
		                         backlog_n_waiting(recorder->backlog),
		                         backlog_n_lost(recorder->backlog) };
}
