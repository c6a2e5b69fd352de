#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/loop.h"
#include "keeper.h"
#include "manager_private.h"
#include "service/log.h"
#include "service/message_id.h"

static HOT void on_tick(void *userdata, struct set *set, const struct sample *sample)
{
	struct manager *manager = userdata;

	keeper_save(manager->keeper, set);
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
	keeper_store_soon(((struct manager *)userdata)->keeper, fds_too);
}

const struct set_ops manager_set_ops = {
	.tick = on_tick,
	.alert = on_alert,
	.ready = on_set_ready,
	.changed = on_changed,
};

static void on_settle(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct manager *manager = userdata;
	size_t count = manager_n_sets(manager), n_fds = 0;

	for (size_t i = 0; i < count; i++) {
		if (!set_is_ready(manager->sets[i]))
			return;
		n_fds += set_status(manager->sets[i]).fds;
	}
	if (!TAKE(manager->settling, false))
		return;
	keeper_flush(manager->keeper);
	if (!TAKE(manager->started, true))
		log_fields(LOG_INFO, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STARTED),
		           "ready, with %zu set%s on %zu fds", count, count == 1 ? "" : "s", n_fds);
	MANAGER_TELL(manager, ready);
	reload_settled(manager);
}

void manager_settle(struct manager *manager)
{
	manager->settling = true;
	event_active(manager->settle_event, 0, 0);
}

static int manager_init(struct manager *manager, struct store *store)
{
	const struct config *config = manager->config;
	int r;

	manager->sets = calloc(config->n_sets + 1, sizeof(*manager->sets));
	manager->settle_event = event_new(manager->poller->base, -1, 0, on_settle, manager);
	if (!manager->sets || !manager->settle_event)
		return -ENOMEM;
	r = host_new(manager->poller, &manager->host);
	if (r == 0 && store)
		r = keeper_new(manager, store, &manager->keeper);
	for (size_t i = 0; r == 0 && i < config->n_sets; i++) {
		r = keeper_restore(manager->keeper, config->sets[i], &manager->sets[i]);
		if (r == -ENOENT)
			r = set_new(manager->host, config->sets[i], &manager_set_ops, manager, NULL,
			            NULL, &manager->sets[i]);
	}
	if (r < 0)
		return r;
	for (size_t i = 0; i < config->n_sets; i++)
		set_start(manager->sets[i], false);
	manager_settle(manager);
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
	manager->poller = poller;
	manager->config_path = config_path;
	manager->config = config;
	manager->start_usec = clock_usec(CLOCK_MONOTONIC);
	r = manager_init(manager, store);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(manager);
	return 0;
}

void manager_free(struct manager *manager)
{
	if (!manager)
		return;
	reload_abandon(manager);
	keeper_free(TAKE_PTR(manager->keeper), manager->started || manager->settling);
	for (size_t i = 0; manager->sets && i < manager_n_sets(manager); i++)
		set_free(manager->sets[i]);
	free(manager->sets);
	host_free(manager->host);
	config_free(manager->config);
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
	return manager->host;
}

const struct config *manager_config(const struct manager *manager)
{
	return manager->config;
}

size_t manager_n_sets(const struct manager *manager)
{
	return manager->config->n_sets;
}

struct set *manager_set_at(const struct manager *manager, size_t index)
{
	return manager->sets[index];
}

struct set *manager_find_set(const struct manager *manager, const char *name)
{
	for (size_t i = 0; i < manager_n_sets(manager); i++)
		if (strcmp(manager->config->sets[i]->name, name) == 0)
			return manager->sets[i];
	return NULL;
}

int manager_enable(struct manager *manager, struct set *set, bool enabled)
{
	int r = set_enable(set, enabled);

	keeper_save(manager->keeper, set);
	return r;
}

static int pause_all(struct manager *manager, bool paused)
{
	int result = 0;

	for (size_t i = 0; i < manager_n_sets(manager); i++) {
		int r = set_pause(manager->sets[i], paused);

		keeper_save(manager->keeper, manager->sets[i]);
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
		.fd_limit = manager->host->fd_limit,
		.late_ticks = manager->past_late_ticks,
		.failed_reloads = manager->failed_reloads,
	};

	for (size_t i = 0; i < manager_n_sets(manager); i++)
		status.late_ticks += set_status(manager->sets[i]).late_ticks;
	return status;
}

void manager_log_problems(const struct problem_list *problems)
{
	for (size_t i = 0; i < problems->count; i++) {
		const struct problem *problem = &problems->problems[i];
		AUTO_CLEAR(buffer) text = { 0 };
		char line[16];

		snprintf(line, sizeof(line), "%u", problem->line);
		problem_format(problem, &text);
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_CONFIG_PROBLEM, "COUNTERD_FILE",
		                      problem->file, "COUNTERD_LINE", line),
		           "%s", buffer_string(&text) ?: problem->message);
	}
}
