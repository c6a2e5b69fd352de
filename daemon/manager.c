#include "manager.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/loop.h"
#include "checkpoint.h"
#include "engine/bpf_need.h"
#include "service/log.h"
#include "service/message_id.h"
#include "set_swap.h"

struct manager {
	struct set_table table;
	struct opened_sets *opened;
	/* NULL without a store. */
	struct checkpoint *checkpoint;
	struct recorder *recorder;
	struct reloader *reloader;
	struct manager_listener *listeners;

	unsigned n_pauses;
	/* The sets have been ready once. */
	bool started;
	/* New sets are running, and listeners have yet to hear that they are ready. */
	bool settling;
	struct event *settle_event;

	uint64_t start_usec;
	/* Of sets that have been removed. */
	uint64_t past_late_ticks;
};

/* Calls a member of every listener that has it. */
#define MANAGER_TELL(manager, member, ...)                                                         \
	do {                                                                                       \
		struct manager_listener *each_;                                                    \
		DL_FOREACH ((manager)->listeners, each_)                                           \
			if (each_->member)                                                         \
				each_->member(each_, ##__VA_ARGS__);                               \
	} while (0)

static HOT void on_tick(void *userdata, struct set *set, const struct sample *sample)
{
	struct manager *manager = userdata;

	MANAGER_TELL(manager, sample_unsaved, set, sample);
	checkpoint_save(manager->checkpoint, set);
	recorder_note_tick(manager->recorder, set);
	MANAGER_TELL(manager, sample, set, sample);
}

static void on_alert(void *userdata, const struct alert *alert)
{
	MANAGER_TELL((struct manager *)userdata, alert, alert);
}

/* Events that share a cause, as all hardware events do where there is no PMU, share a line. */
static void log_uncounted(const struct set *set)
{
	const struct event_list *events = &set_config(set)->events;
	bool told[events->count + 1];

	memset(told, 0, sizeof(told));
	for (size_t i = 0; i < events->count; i++) {
		struct event_status status = set_event_status(set, i);
		AUTO_CLEAR(buffer) names = { 0 };

		if (!status.reason || told[i])
			continue;
		for (size_t j = i; j < events->count; j++) {
			if (strcmp(set_event_status(set, j).reason ?: "", status.reason) != 0)
				continue;
			buffer_printf(&names, "%s%s", j > i ? ", " : "", events->events[j].name);
			told[j] = true;
		}
		log_fields(LOG_NOTICE, LOG_FIELDS("COUNTERD_SET", set_config(set)->name),
		           "%s: %.200s: %s%s", set_config(set)->name, buffer_string(&names) ?: "",
		           strcmp(status.state, "counting") == 0 ? "" : "not counted: ",
		           status.reason);
	}
}

static void on_set_ready(void *userdata, struct set *set)
{
	const struct manager *manager = userdata;
	struct set_status status = set_status(set);
	const char *name = set_config(set)->name;

	if (status.failed)
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_SET_FAILED, "COUNTERD_SET", name),
		           "%s:%u: set %s failed: %s", status.origin.file ?: "", status.origin.line,
		           name, status.reason);
	else if (status.reason)
		log_fields(LOG_NOTICE, LOG_FIELDS("COUNTERD_SET", name), "%s: %s", name,
		           status.reason);
	if (!status.failed)
		log_uncounted(set);
	event_active(manager->settle_event, 0, 0);
}

static void on_changed(void *userdata, UNUSED struct set *set, bool fds_too)
{
	checkpoint_store_soon(((struct manager *)userdata)->checkpoint, fds_too);
}

static void on_save(void *userdata, struct set *set)
{
	checkpoint_save(((struct manager *)userdata)->checkpoint, set);
}

static void on_pace_changed(UNUSED void *userdata, struct set *set)
{
	const struct set_config *config = set_config(set);
	struct error why;

	if (!set_is_slowed(set, &why))
		log_fields(LOG_INFO,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_SET_ON_TIME, "COUNTERD_SET",
		                      config->name),
		           "%s: ticks come every %s again", config->name,
		           duration_format(config->interval_usec).text);
	else
		log_fields(LOG_WARNING,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_SET_SLOWED, "COUNTERD_SET",
		                      config->name),
		           "%s: %s", config->name, why.message);
}

static void on_shared_fds_changed(void *userdata, bool now)
{
	const struct manager *manager = userdata;

	if (now)
		checkpoint_flush(manager->checkpoint);
	else
		checkpoint_store_soon(manager->checkpoint, true);
}

static const struct set_ops set_ops = {
	.tick = on_tick,
	.alert = on_alert,
	.ready = on_set_ready,
	.changed = on_changed,
	.save = on_save,
	.pace_changed = on_pace_changed,
};

static void on_settle(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct manager *manager = userdata;
	size_t count = manager_n_sets(manager), n_fds = host_n_shared_fds(manager->table.host);

	for (size_t i = 0; i < count; i++)
		if (!set_is_ready(manager->table.sets[i]))
			return;
	for (size_t i = 0; i < count; i++) {
		struct set_status status = set_status(manager->table.sets[i]);

		n_fds += status.on_bpf ? 0 : status.fds;
	}
	if (!TAKE(manager->settling, false))
		return;
	checkpoint_flush(manager->checkpoint);
	if (!TAKE(manager->started, true))
		log_fields(LOG_INFO, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STARTED),
		           "ready, with %zu set%s on %zu fds", count, count == 1 ? "" : "s", n_fds);
	MANAGER_TELL(manager, ready);
	reloader_settled(manager->reloader);
}

/* Waits for the sets to be ready, then stores their state and tells listeners and requesters. */
static void settle(struct manager *manager)
{
	manager->settling = true;
	event_active(manager->settle_event, 0, 0);
}

static void on_set_removed(void *userdata, struct set *set)
{
	struct manager *manager = userdata;
	const char *name = set_config(set)->name;

	manager->past_late_ticks += set_status(set).late_ticks;
	alerts_resolve_all(set_alerts(set), on_alert, manager);
	recorder_retire_alerts(manager->recorder, set);
	MANAGER_TELL(manager, set_removed, name);
	checkpoint_forget(manager->checkpoint, name);
}

/* Loading BPF programs would hold up the loop. */
static void on_config_read(void *userdata, const struct config *config)
{
	const struct manager *manager = userdata;

	for (size_t i = 0; i < config->n_sets; i++) {
		if (bpf_need_of(config->sets[i]) != BPF_UNNEEDED) {
			host_preload(manager->table.host);
			return;
		}
	}
}

static void end_removed_sets(struct manager *manager, const struct set_names *removed)
{
	for (size_t i = 0; i < removed->count; i++)
		recorder_end_interval(manager->recorder,
		                      manager_find_set(manager, removed->names[i]));
}

static void rescue_ticks(struct manager *manager, const struct set_swap *swap,
                         const struct set_names *removed)
{
	for (size_t i = 0; i < removed->count; i++)
		recorder_retire_set(manager->recorder, manager_find_set(manager, removed->names[i]),
		                    NULL);
	for (size_t i = 0; i < swap->config->n_sets; i++) {
		const struct set *old = manager_find_set(manager, swap->config->sets[i]->name);

		if (old && swap->successors[i])
			recorder_retire_set(manager->recorder, old, swap->successors[i]);
	}
	recorder_save(manager->recorder);
}

static int on_reload(void *userdata, struct config *config, struct reload_result *result)
{
	AUTO_CLEAR(set_swap) swap = { .config = config };
	struct manager *manager = userdata;
	struct manager_listener *listener;
	int r = 0;

	DL_FOREACH (manager->listeners, listener)
		if (r == 0 && listener->prepare)
			r = listener->prepare(listener, config, &result->problems);
	if (r == 0)
		r = set_diff_compute(&result->diff, manager->table.config, config);
	if (r == 0) {
		end_removed_sets(manager, &result->diff.removed);
		r = set_swap_prepare(&swap, &manager->table, &result->diff, &result->problems);
	}
	if (r == 0)
		r = recorder_configure(manager->recorder, config);
	if (r == 0) {
		rescue_ticks(manager, &swap, &result->diff.removed);
		checkpoint_keep_new_rings(manager->checkpoint, swap.successors, config->n_sets);
		set_swap_commit(&swap, &manager->table, manager->n_pauses > 0, on_set_removed);
		recorder_start(manager->recorder);
		opened_sets_review(manager->opened);
		checkpoint_store_soon(manager->checkpoint, true);
		settle(manager);
	}
	host_forget_preload(manager->table.host);
	MANAGER_TELL(manager, decided, r == 0);
	return r;
}

void manager_reload(struct manager *manager, struct reload_request *request)
{
	reloader_request(manager->reloader, request);
}

void manager_reload_forget(struct manager *manager, struct reload_request *request)
{
	reloader_forget(manager->reloader, request);
}

static int manager_init(struct manager *manager, struct poller *poller, const char *config_path,
                        struct store *store)
{
	struct set_table *table = &manager->table;
	const struct config *config = table->config;
	int r;

	table->sets = calloc(config->n_sets + 1, sizeof(*table->sets));
	manager->settle_event = event_new(poller->base, -1, 0, on_settle, manager);
	if (!table->sets || !manager->settle_event)
		return -ENOMEM;
	r = host_new(poller, &table->host) ?: opened_sets_new(table, &manager->opened);
	if (r < 0)
		return r;
	table->host->fds_changed = on_shared_fds_changed;
	table->host->userdata = manager;
	r = reloader_new(poller->opener, config_path, config->tracefs_fd, on_config_read, on_reload,
	                 manager, &manager->reloader);
	if (r == 0)
		r = recorder_new(poller, table, store, &manager->recorder);
	if (r == 0 && store)
		r = checkpoint_new(poller->base, store, table, &manager->checkpoint)
		            ?: checkpoint_restore_host(manager->checkpoint);
	for (size_t i = 0; r == 0 && i < config->n_sets; i++) {
		r = checkpoint_restore(manager->checkpoint, config->sets[i], &table->sets[i]);
		if (r == -ENOENT)
			r = set_table_make_set(table, config->sets[i], NULL, &table->sets[i]);
	}
	if (r < 0)
		return r;
	checkpoint_keep_new_rings(manager->checkpoint, table->sets, config->n_sets);
	recorder_start(manager->recorder);
	for (size_t i = 0; i < config->n_sets; i++)
		set_start(manager->table.sets[i], false);
	settle(manager);
	return 0;
}

int manager_new(struct poller *poller, const char *config_path, struct config *config,
                struct store *store, struct manager **ret)
{
	AUTO(manager) manager = calloc(1, sizeof(*manager));
	int r;

	if (!manager) {
		config_free(config);
		return -ENOMEM;
	}
	manager->table =
	        (struct set_table){ .ops = &set_ops, .userdata = manager, .config = config };
	manager->start_usec = clock_usec(CLOCK_MONOTONIC);
	r = manager_init(manager, poller, config_path, store);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(manager);
	return 0;
}

void manager_stop(struct manager *manager)
{
	recorder_end_intervals(manager->recorder);
}

void manager_free(struct manager *manager)
{
	if (!manager)
		return;
	reloader_free(manager->reloader);
	opened_sets_free(manager->opened);
	if (manager->started || manager->settling)
		recorder_flush(manager->recorder);
	recorder_free(manager->recorder);
	checkpoint_free(TAKE_PTR(manager->checkpoint), manager->started || manager->settling);
	set_table_clear(&manager->table);
	host_free(manager->table.host);
	loop_event_free(manager->settle_event);
	free(manager);
}

void manager_listen(struct manager *manager, struct manager_listener *listener)
{
	DL_APPEND(manager->listeners, listener);
}

void manager_unlisten(struct manager *manager, struct manager_listener *listener)
{
	DL_DELETE(manager->listeners, listener);
}

const struct host *manager_host(const struct manager *manager)
{
	return manager->table.host;
}

const struct config *manager_config(const struct manager *manager)
{
	return manager->table.config;
}

size_t manager_n_sets(const struct manager *manager)
{
	return set_table_count(&manager->table);
}

struct set *manager_set_at(const struct manager *manager, size_t index)
{
	return manager->table.sets[index];
}

struct set *manager_find_set(const struct manager *manager, const char *name)
{
	return set_table_find(&manager->table, name);
}

const struct batch *manager_waiting_batches(const struct manager *manager)
{
	return recorder_waiting_batches(manager->recorder);
}

struct disk *manager_disk(const struct manager *manager)
{
	return recorder_disk(manager->recorder);
}

struct opened_sets *manager_opened_sets(const struct manager *manager)
{
	return manager->opened;
}

int manager_enable(struct manager *manager, struct set *set, bool enabled)
{
	int r = set_enable(set, enabled);

	checkpoint_save(manager->checkpoint, set);
	opened_sets_review(manager->opened);
	return r;
}

static int pause_all(struct manager *manager, bool paused)
{
	int result = opened_sets_pause(manager->opened, paused);

	for (size_t i = 0; i < manager_n_sets(manager); i++) {
		int r = set_pause(manager->table.sets[i], paused);

		checkpoint_save(manager->checkpoint, manager->table.sets[i]);
		result = r < 0 ? r : result;
	}
	return result;
}

int manager_pause(struct manager *manager)
{
	int r = manager->n_pauses++ == 0 ? pause_all(manager, true) : 0;

	if (r < 0)
		manager_resume(manager);
	return r;
}

void manager_resume(struct manager *manager)
{
	int r = --manager->n_pauses == 0 ? pause_all(manager, false) : 0;

	if (r < 0)
		log_error("cannot resume hardware counters: %s", strerror(-r));
}

static size_t count_fds(void)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	size_t count = 0;
	struct stat status;

	/* From Linux 6.2, which spares listing thousands. */
	if (stat("/proc/self/fd", &status) == 0 && status.st_size > 0)
		return (size_t)status.st_size;
	dir = opendir("/proc/self/fd");
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		count += entry->d_name[0] != '.';
	return count > 0 ? count - 1 : 0;
}

static uint64_t resident_bytes(void)
{
	AUTO_FREE char *statm = NULL;
	const char *second;

	if (file_read_string(&statm, "/proc/self/statm") < 0 || !(second = strchr(statm, ' ')))
		return 0;
	return strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

struct manager_status manager_status(const struct manager *manager)
{
	struct manager_status status = {
		.uptime_usec = clock_usec(CLOCK_MONOTONIC) - manager->start_usec,
		.cpu_usec = clock_usec(CLOCK_PROCESS_CPUTIME_ID),
		.memory_bytes = resident_bytes(),
		.fds = count_fds(),
		.fd_limit = manager->table.host->env.fd_limit,
		.late_ticks = manager->past_late_ticks,
		.failed_reloads = reloader_n_failed(manager->reloader),
		.store = recorder_status(manager->recorder),
	};

	for (size_t i = 0; i < manager_n_sets(manager); i++)
		status.late_ticks += set_status(manager->table.sets[i]).late_ticks;
	return status;
}
