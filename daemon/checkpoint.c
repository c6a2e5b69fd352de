#include "checkpoint.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/loop.h"
#include "service/log.h"
#include "service/message_id.h"

/* Under churn, storing takes at most a twentieth of the time. */
#define FLUSH_GAP_USEC (10 * USEC_PER_MSEC)
#define FLUSH_GAP_FACTOR 20
#define FLUSH_RETRY_USEC (5 * USEC_PER_SEC)

/* No set can have this name. */
#define HOST_STATE_NAME "/bpf"

struct checkpoint {
	const struct set_table *table;
	struct store *store;
	struct event *timer;
	uint64_t not_before_usec;
	bool fds_changed;
};

static HOT void save_set(const void *set, struct journal *journal)
{
	set_save(set, journal);
}

void checkpoint_keep_new_rings(struct checkpoint *checkpoint, struct set *const *sets,
                               size_t n_sets)
{
	AUTO_CLEAR(fdbag) fds = { 0 };

	for (size_t i = 0; checkpoint && i < n_sets; i++) {
		const struct history *history = sets[i] ? set_queue(sets[i]) : NULL;

		if (history && history_has_new_fd(history) &&
		    store_has(checkpoint->store, set_config(sets[i])->name))
			history_lend_fds(history, &fds);
	}
	if (fds.count > 0 || fds.failed)
		store_keep_also(checkpoint->store, &fds);
}

HOT void checkpoint_save(struct checkpoint *checkpoint, const struct set *set)
{
	const char *name = set_config(set)->name;
	int r;

	if (!checkpoint || !set_can_be_saved(set))
		return;
	r = store_update(checkpoint->store, name, save_set, set);
	if (r < 0)
		log_fields(LOG_ERR,
		           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED, "COUNTERD_SET", name),
		           "%s: cannot save its state for a restart: %s", name, strerror(-r));
}

void checkpoint_forget(struct checkpoint *checkpoint, const char *name)
{
	if (checkpoint)
		store_forget(checkpoint->store, name);
}

void checkpoint_store_soon(struct checkpoint *checkpoint, bool fds_too)
{
	uint64_t now = clock_usec(CLOCK_MONOTONIC);

	if (!checkpoint)
		return;
	checkpoint->fds_changed |= fds_too;
	if (!evtimer_pending(checkpoint->timer, NULL))
		loop_schedule(checkpoint->timer, MAX(checkpoint->not_before_usec, now) - now);
}

static void save_host(const void *host, struct buffer *out)
{
	host_save(host, out);
}

/* The states go first: they hold the last counts of the fds that the store is about to lose. */
static int store_all(struct checkpoint *checkpoint, struct fdbag *fds)
{
	const struct host *host = checkpoint->table->host;
	int r = 0;

	/* Such a set asks again when it is ready. Until then the store must keep what it has. */
	for (size_t i = 0; i < set_table_count(checkpoint->table); i++)
		if (!set_can_be_saved(checkpoint->table->sets[i]))
			return 0;
	for (size_t i = 0; i < set_table_count(checkpoint->table); i++) {
		checkpoint_save(checkpoint, checkpoint->table->sets[i]);
		if (fds)
			set_lend_fds(checkpoint->table->sets[i], fds);
	}
	if (!fds)
		return 0;
	host_lend_fds(host, fds);
	if (host_has_state(host))
		r = store_write(checkpoint->store, HOST_STATE_NAME, save_host, host);
	else
		store_forget(checkpoint->store, HOST_STATE_NAME);
	return r ?: fds->failed ? -ENOMEM : store_keep(checkpoint->store, fds);
}

static void flush(struct checkpoint *checkpoint, bool fds_too)
{
	uint64_t start = clock_usec(CLOCK_MONOTONIC);
	AUTO_CLEAR(fdbag) fds = { 0 };

	event_del(checkpoint->timer);
	checkpoint->fds_changed = false;
	if (store_all(checkpoint, fds_too ? &fds : NULL) < 0) {
		checkpoint->not_before_usec = start + FLUSH_RETRY_USEC;
		checkpoint_store_soon(checkpoint, true);
		return;
	}
	checkpoint->not_before_usec =
	        start +
	        MAX(FLUSH_GAP_USEC, (clock_usec(CLOCK_MONOTONIC) - start) * FLUSH_GAP_FACTOR);
}

void checkpoint_flush(struct checkpoint *checkpoint)
{
	if (checkpoint)
		flush(checkpoint, true);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct checkpoint *checkpoint = userdata;

	flush(checkpoint, checkpoint->fds_changed);
}

int checkpoint_restore_host(struct checkpoint *checkpoint)
{
	struct snapshot saved;
	int r;

	if (!checkpoint || store_read(checkpoint->store, HOST_STATE_NAME, &saved) < 0)
		return 0;
	r = host_restore(checkpoint->table->host, saved,
	                 store_version(checkpoint->store, HOST_STATE_NAME),
	                 store_inherited_fds(checkpoint->store));
	if (r == 0 || r == -ENOMEM)
		return r;
	log_fields(
	        LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST),
	        "cannot go on with the saved BPF maps (%s); what they counted since the last tick "
	        "is lost",
	        r == -ENOENT ? "they are missing, or of another version" : strerror(-r));
	return 0;
}

int checkpoint_restore(struct checkpoint *checkpoint, struct set_config *config, struct set **ret)
{
	struct saved_set saved;
	int r;

	r = checkpoint ? store_read(checkpoint->store, config->name, &saved.bytes) : -ENOENT;
	if (r < 0)
		return r == -ENOMEM ? r : -ENOENT;
	saved.version = store_version(checkpoint->store, config->name);
	saved.fds = store_inherited_fds(checkpoint->store);
	r = set_table_make_set(checkpoint->table, config, &saved, ret);
	/* A shortage may pass, and the state will still be there for the next start. */
	if (r == 0 || r == -ENOMEM)
		return r;
	log_fields(LOG_WARNING,
	           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST, "COUNTERD_SET", config->name),
	           "%s: cannot go on from its saved state (%s); starting a new epoch", config->name,
	           r == -EBADMSG ? "it is damaged" : strerror(-r));
	return -ENOENT;
}

int checkpoint_new(struct event_base *base, struct store *store, const struct set_table *table,
                   struct checkpoint **ret)
{
	AUTO_FREE struct checkpoint *checkpoint = malloc(sizeof(*checkpoint));

	if (!checkpoint)
		return -ENOMEM;
	*checkpoint = (struct checkpoint){ .table = table, .store = store };
	checkpoint->timer = evtimer_new(base, on_timer, checkpoint);
	if (!checkpoint->timer)
		return -ENOMEM;
	*ret = TAKE_PTR(checkpoint);
	return 0;
}

void checkpoint_free(struct checkpoint *checkpoint, bool started)
{
	AUTO_CLEAR(fdbag) fds = { 0 };

	if (!checkpoint)
		return;
	if (started)
		store_all(checkpoint, &fds);
	/* Freeing a set would stop its hardware counters. The process's exit closes them. */
	for (size_t i = 0; i < set_table_count(checkpoint->table); i++)
		if (checkpoint->table->sets[i])
			set_disown_fds(checkpoint->table->sets[i], NULL);
	host_disown_fds(checkpoint->table->host);
	event_free(checkpoint->timer);
	free(checkpoint);
}
