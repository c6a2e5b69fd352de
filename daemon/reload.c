/*
 * A reload, in three steps: read the config off the loop; build, beside the running sets, a
 * successor for each that changes; and swap. Only the first two can fail, and neither changes
 * anything.
 */
#include "base/hash.h"
#include "keeper.h"
#include "manager_private.h"
#include "service/log.h"
#include "service/message_id.h"

struct reload {
	struct job job;
	/* NULL once abandoned. */
	struct manager *manager;
	const char *path;
	bool reading;
	struct reload_request *requests;

	struct config *config;
	/* For each set of the new config: its new set, or NULL if the running one stays. */
	struct set **successors;
	/* The counters that those have taken over. */
	struct fdbag taken;
	struct reload_result result;
};

static void free_names(char **names)
{
	for (char **name = names; name && *name; name++)
		free(*name);
	free(names);
}

static int add_name(char **names, const char *name)
{
	while (*names)
		names++;
	*names = strdup(name);
	return *names ? 0 : -ENOMEM;
}

static size_t count_names(char *const *names)
{
	size_t count = 0;

	while (names[count])
		count++;
	return count;
}

static void reload_free(struct reload *reload)
{
	for (size_t i = 0; reload->successors && i < reload->config->n_sets; i++)
		set_free(reload->successors[i]);
	free(reload->successors);
	config_free(reload->config);
	fdbag_clear(&reload->taken);
	problem_list_clear(&reload->result.problems);
	free_names(reload->result.added);
	free_names(reload->result.changed);
	free_names(reload->result.removed);
	free(reload);
}

static bool config_has(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->n_sets; i++)
		if (strcmp(config->sets[i]->name, name) == 0)
			return true;
	return false;
}

static int differs(const struct set_config *a, const struct set_config *b)
{
	AUTO_CLEAR(buffer) left = { 0 };
	AUTO_CLEAR(buffer) right = { 0 };

	set_config_identity(a, &left);
	set_config_identity(b, &right);
	if (left.failed || right.failed)
		return -ENOMEM;
	return left.size != right.size || memcmp(left.data, right.data, left.size) != 0;
}

static int build_successor(struct manager *manager, struct set *old, struct set_config *config,
                           struct set **ret)
{
	AUTO_CLEAR(buffer) state = { 0 };
	AUTO_CLEAR(fdbag) fds = { 0 };
	struct snapshot saved;

	set_collect(old);
	set_save(old, &state);
	set_lend_fds(old, &fds);
	if (state.failed || fds.failed)
		return -ENOMEM;
	saved = (struct snapshot){ .data = state.data, .size = state.size };
	return set_new(manager->host, config, &manager_set_ops, manager, &saved, &fds, ret);
}

static int build_set(struct reload *reload, struct set_config *config, struct set **ret)
{
	struct manager *manager = reload->manager;
	struct set *old = manager_find_set(manager, config->name);
	int r;

	if (!old) {
		r = add_name(reload->result.added, config->name);
		return r
		               ?: set_new(manager->host, config, &manager_set_ops, manager, NULL,
		                          NULL, ret);
	}
	r = differs(set_config(old), config);
	/* A failed set gets another try, even if it is unchanged. */
	if (r < 0 || (r == 0 && !set_status(old).failed))
		return r;
	if (r > 0 && add_name(reload->result.changed, config->name) < 0)
		return -ENOMEM;
	r = build_successor(manager, old, config, ret);
	if (r < 0)
		return r;
	set_lend_fds(*ret, &reload->taken);
	return reload->taken.failed ? -ENOMEM : 0;
}

static int build_sets(struct reload *reload)
{
	const struct config *config = reload->config, *old = reload->manager->config;
	struct reload_result *result = &reload->result;

	reload->successors = calloc(config->n_sets + 1, sizeof(*reload->successors));
	result->added = calloc(config->n_sets + 1, sizeof(char *));
	result->changed = calloc(config->n_sets + 1, sizeof(char *));
	result->removed = calloc(old->n_sets + 1, sizeof(char *));
	if (!reload->successors || !result->added || !result->changed || !result->removed)
		return -ENOMEM;
	for (size_t i = 0; i < old->n_sets; i++)
		if (!config_has(config, old->sets[i]->name) &&
		    add_name(result->removed, old->sets[i]->name) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < config->n_sets; i++) {
		int r = build_set(reload, config->sets[i], &reload->successors[i]);

		if (r < 0) {
			problem_list_add(&result->problems, config->sets[i]->origin,
			                 "cannot make the set %s: %s", config->sets[i]->name,
			                 strerror(-r));
			return r;
		}
	}
	return 0;
}

static void retire(struct reload *reload, struct set *set)
{
	struct manager *manager = reload->manager;
	const char *name = set_config(set)->name;
	const struct set *heir = manager_find_set(manager, name);

	if (heir == set)
		return;
	if (heir) {
		set_disown_fds(set, &reload->taken);
	} else {
		manager->past_late_ticks += set_status(set).late_ticks;
		alerts_resolve_all(set_alerts(set), manager_set_ops.alert, manager);
		MANAGER_TELL(manager, set_removed, name);
		keeper_forget(manager->keeper, name);
	}
	set_free(set);
}

static void commit(struct reload *reload)
{
	struct manager *manager = reload->manager;
	AUTO(config) old_config = manager->config;
	AUTO_FREE struct set **old_sets = manager->sets;
	struct set **sets = TAKE_PTR(reload->successors);
	size_t count = reload->config->n_sets;
	bool fresh[count + 1];

	for (size_t i = 0; i < count; i++) {
		fresh[i] = sets[i];
		sets[i] = sets[i] ?: manager_find_set(manager, reload->config->sets[i]->name);
	}
	manager->config = TAKE_PTR(reload->config);
	manager->sets = sets;
	for (size_t i = 0; i < old_config->n_sets; i++)
		retire(reload, old_sets[i]);
	for (size_t i = 0; i < count; i++)
		if (fresh[i])
			set_start(sets[i], manager->n_pauses > 0);
	keeper_store_soon(manager->keeper, true);
}

static int apply(struct reload *reload)
{
	struct manager *manager = reload->manager;
	struct manager_listener *listener;
	int r = 0;

	DL_FOREACH (manager->listeners, listener)
		if (r == 0 && listener->prepare)
			r = listener->prepare(listener, reload->config, &reload->result.problems);
	if (r == 0)
		r = build_sets(reload);
	if (r == 0)
		commit(reload);
	MANAGER_TELL(manager, decided, r == 0);
	return r;
}

static void log_result(const struct reload_result *result)
{
	if (result->error == 0) {
		log_fields(LOG_INFO, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_RELOADED),
		           "reloaded: %zu added, %zu changed, %zu removed",
		           count_names(result->added), count_names(result->changed),
		           count_names(result->removed));
		return;
	}
	manager_log_problems(&result->problems);
	log_fields(LOG_ERR, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_RELOAD_FAILED),
	           "the reload failed, and nothing has changed");
}

static void answer(struct reload_request **requests, const struct reload_result *result)
{
	while (*requests) {
		struct reload_request *request = *requests;

		DL_DELETE(*requests, request);
		request->done(request, result);
	}
}

static void read_config(struct job *job)
{
	struct reload *reload = (struct reload *)job;

	reload->result.error = config_load(reload->path, &reload->config, &reload->result.problems);
}

static void config_read(struct job *job)
{
	struct reload *reload = (struct reload *)job;
	struct reload_result *result = &reload->result;
	struct manager *manager = reload->manager;

	reload->reading = false;
	if (!manager) {
		reload_free(reload);
		return;
	}
	if (result->error == 0)
		result->error = apply(reload);
	if (result->error == 0) {
		manager_settle(manager);
		return;
	}
	if (result->problems.count == 0)
		problem_list_add(&result->problems,
		                 (struct origin){ .file = reload->path ?: "counterd.conf" },
		                 "cannot reload: %s", strerror(-result->error));
	manager->failed_reloads++;
	reload_settled(manager);
}

static void begin(struct manager *manager)
{
	struct reload *reload = calloc(1, sizeof(*reload));

	manager->reload_wanted = false;
	if (!reload) {
		struct reload_result result = { .error = -ENOMEM };

		manager->failed_reloads++;
		log_result(&result);
		answer(&manager->requests, &result);
		return;
	}
	reload->job = (struct job){ .run = read_config, .finish = config_read };
	reload->manager = manager;
	reload->path = manager->config_path;
	reload->reading = true;
	reload->requests = TAKE_PTR(manager->requests);
	manager->reload = reload;
	worker_submit(manager->poller->opener, &reload->job);
}

void reload_settled(struct manager *manager)
{
	if (manager->reload) {
		log_result(&manager->reload->result);
		answer(&manager->reload->requests, &manager->reload->result);
		reload_free(TAKE_PTR(manager->reload));
	}
	if (manager->reload_wanted)
		begin(manager);
}

void manager_reload(struct manager *manager, struct reload_request *request)
{
	if (request)
		DL_APPEND(manager->requests, request);
	manager->reload_wanted = true;
	if (manager->started && !manager->reload)
		begin(manager);
}

static void forget(struct reload_request **requests, struct reload_request *request)
{
	const struct reload_request *each = *requests;

	while (each && each != request)
		each = each->next;
	if (each)
		DL_DELETE(*requests, request);
}

void manager_reload_forget(struct manager *manager, struct reload_request *request)
{
	forget(&manager->requests, request);
	if (manager->reload)
		forget(&manager->reload->requests, request);
}

void reload_abandon(struct manager *manager)
{
	struct reload *reload = TAKE_PTR(manager->reload);

	if (reload && reload->reading)
		reload->manager = NULL;
	else if (reload)
		reload_free(reload);
}
