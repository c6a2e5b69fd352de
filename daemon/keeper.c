#include "keeper.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "manager_private.h"
#include "service/log.h"
#include "service/message_id.h"

/* Under churn, storing takes at most a twentieth of the time. */
#define FLUSH_GAP_USEC (10 * USEC_PER_MSEC)
#define FLUSH_GAP_FACTOR 20
#define FLUSH_RETRY_USEC (5 * USEC_PER_SEC)

struct keeper {
	struct manager *manager;
	struct store *store;
	struct event *timer;
	uint64_t not_before_usec;
	bool fds_changed;
};

static HOT void save_set(const void *set, struct buffer *out)
{
	set_save(set, out);
}

HOT void keeper_save(struct keeper *keeper, const struct set *set)
{
	const char *name = set_config(set)->name;
	int r;

	if (!keeper)
		return;
	r = store_write(keeper->store, name, save_set, set);
	if (r < 0)
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED, "COUNTERD_SET", name),
		           "%s: cannot save its state for a restart: %s", name, strerror(-r));
}

void keeper_forget(struct keeper *keeper, const char *name)
{
	if (keeper)
		store_forget(keeper->store, name);
}

void keeper_store_soon(struct keeper *keeper, bool fds_too)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);

	if (!keeper)
		return;
	keeper->fds_changed |= fds_too;
	if (!evtimer_pending(keeper->timer, NULL))
		loop_schedule(keeper->timer, MAX(keeper->not_before_usec, now) - now);
}

/* The states go first: they hold the last counts of the fds that the store is about to lose. */
static int store_all(struct keeper *keeper, struct fdbag *fds)
{
	for (size_t i = 0; i < manager_n_sets(keeper->manager); i++) {
		keeper_save(keeper, manager_set_at(keeper->manager, i));
		if (fds)
			set_lend_fds(manager_set_at(keeper->manager, i), fds);
	}
	if (!fds)
		return 0;
	return fds->failed ? -ENOMEM : store_keep(keeper->store, fds);
}

static void flush(struct keeper *keeper, bool fds_too)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	AUTO_CLEAR(fdbag) fds = { 0 };

	event_del(keeper->timer);
	keeper->fds_changed = false;
	if (store_all(keeper, fds_too ? &fds : NULL) < 0) {
		keeper->not_before_usec = start + FLUSH_RETRY_USEC;
		keeper_store_soon(keeper, true);
		return;
	}
	keeper->not_before_usec =
	        start +
	        MAX(FLUSH_GAP_USEC, (clock_usec(CLOCK_MONOTONIC) - start) * FLUSH_GAP_FACTOR);
}

void keeper_flush(struct keeper *keeper)
{
	if (keeper)
		flush(keeper, true);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct keeper *keeper = userdata;

	flush(keeper, keeper->fds_changed);
}

int keeper_restore(struct keeper *keeper, struct set_config *config, struct set **ret)
{
	struct snapshot saved;
	int r;

	if (!keeper || store_read(keeper->store, config->name, &saved) < 0)
		return -ENOENT;
	r = set_new(keeper->manager->host, config, &manager_set_ops, keeper->manager, &saved,
	            store_inherited_fds(keeper->store), ret);
	/* A shortage may pass, and the state will still be there for the next start. */
	if (r == 0 || r == -ENOMEM)
		return r;
	log_fields(LOG_WARNING,
	           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST, "COUNTERD_SET", config->name),
	           "%s: cannot go on from its saved state (%s); starting a new epoch", config->name,
	           r == -EBADMSG ? "it is damaged" : strerror(-r));
	return -ENOENT;
}

int keeper_new(struct manager *manager, struct store *store, struct keeper **ret)
{
	AUTO_FREE struct keeper *keeper = malloc(sizeof(*keeper));

	if (!keeper)
		return -ENOMEM;
	*keeper = (struct keeper){ .manager = manager, .store = store };
	keeper->timer = evtimer_new(manager->poller->base, on_timer, keeper);
	if (!keeper->timer)
		return -ENOMEM;
	*ret = TAKE_PTR(keeper);
	return 0;
}

void keeper_free(struct keeper *keeper, bool started)
{
	AUTO_CLEAR(fdbag) fds = { 0 };

	if (!keeper)
		return;
	if (started)
		store_all(keeper, &fds);
	/* Freeing a set would stop its hardware counters. The process's exit closes them. */
	for (size_t i = 0; i < manager_n_sets(keeper->manager); i++)
		if (manager_set_at(keeper->manager, i))
			set_disown_fds(manager_set_at(keeper->manager, i), NULL);
	event_free(keeper->timer);
	free(keeper);
}
