/*
 * Each name has a state file, written in place on every tick. The state files and the counters go
 * to systemd together in one bundle, which is packed again only when the fds change.
 */
#include "service/store.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/hash.h"
#include "service/activation.h"
#include "service/crash_guard.h"
#include "service/fdstore.h"
#include "service/log.h"

/* No perf event has this id, and fdbag_new_token() never gives it. */
#define STATE_TOKEN 0

struct state {
	struct state_file *file;
	/* By this process. */
	bool written;
	UT_hash_handle hh;
};

struct store {
	struct poller *poller;
	struct crash_guard *guard;
	struct fdstore *fdstore;
	struct state *states;
	/* The only one that may have a copy in memory; or NULL. */
	struct state *last_read;
	struct fdbag inherited;
	int guard_fd;
};

static const char *loss_reason(int error)
{
	switch (error) {
	case -EBADMSG:
		return "it is damaged";
	case -EPROTONOSUPPORT:
		return "it is of an unknown version";
	case -EMFILE:
		return "it holds more fds than LimitNOFILE allows";
	default:
		return strerror(-error);
	}
}

static void log_loss(const char *what, const char *reason)
{
	log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST),
	           "the saved state of %s cannot be used: %s; starting a new epoch", what, reason);
}

static HOT struct state *find_state(const struct store *store, const char *name)
{
	struct state *state;

	HASH_FIND_STR(store->states, name, state);
	return state;
}

/* Takes the file, even on failure. */
static struct state *add_state(struct store *store, struct state_file *file)
{
	struct state *state = calloc(1, sizeof(*state));
	const char *name = state_file_name(file);

	if (state) {
		state->file = file;
		HASH_ADD_KEYPTR(hh, store->states, name, strlen(name), state);
		if (HASH_ADDED(state))
			return state;
	}
	state_file_free(file);
	free(state);
	return NULL;
}

static void remove_state(struct store *store, struct state *state)
{
	if (store->last_read == state)
		store->last_read = NULL;
	HASH_DEL(store->states, state);
	state_file_free(state->file);
	free(state);
}

static int inherit_fd(void *userdata, const char *name, int fd)
{
	struct store *store = userdata;

	if (strcmp(name, ACTIVATION_SOCKET_NAME) == 0)
		return 0;
	if (strcmp(name, CRASH_GUARD_FD_NAME) == 0 && store->guard_fd < 0) {
		store->guard_fd = fd;
		return 0;
	}
	return fdstore_inherit(store->fdstore, name, fd);
}

static int open_states(struct store *store)
{
	for (size_t i = 0; i < store->inherited.count; i++) {
		struct fdbag_entry *entry = &store->inherited.entries[i];
		struct state_file *file;
		int r;

		if (entry->token != STATE_TOKEN)
			continue;
		r = state_file_open(TAKE_FD(entry->fd), &file);
		if (r == -ENOMEM)
			return r;
		if (r < 0)
			log_loss("a set", loss_reason(r));
		else if (!add_state(store, file))
			return -ENOMEM;
	}
	return 0;
}

static int unpack(struct store *store)
{
	struct rlimit limit;
	int r;

	if (crash_guard_tripped(store->guard)) {
		log_loss("the sets", "the daemon has died after each start with it");
		return 0;
	}
	/* The last process had raised it too. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	r = fdstore_unpack(store->fdstore, &store->inherited);
	/* A shortage may pass, and the bundle will still be there for the next start. */
	if (r == -ENOMEM)
		return r;
	if (r < 0 && r != -ENOENT)
		log_loss("the sets", loss_reason(r));
	return open_states(store);
}

/*
 * systemd tells the size of the store in $FDSTORE only since version 254, so its absence proves
 * nothing. A service manager that has no store closes what it is sent, which does no harm.
 */
static bool have_fd_store(void)
{
	return getenv("NOTIFY_SOCKET") && strcmp(getenv("FDSTORE") ?: "", "0") != 0;
}

int store_new(struct poller *poller, struct store **ret)
{
	AUTO(store) store = NULL;
	int r;

	if (!have_fd_store()) {
		*ret = NULL;
		return 0;
	}
	store = malloc(sizeof(*store));
	if (!store)
		return -ENOMEM;
	*store = (struct store){ .poller = poller, .inherited.owning = true, .guard_fd = -1 };

	r = fdstore_new(poller, &store->fdstore);
	if (r == 0)
		r = activation_for_each(inherit_fd, store);
	if (r == 0)
		r = crash_guard_new(poller, TAKE_FD(store->guard_fd), &store->guard);
	if (r == 0)
		r = unpack(store);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(store);
	return 0;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	while (store->states)
		remove_state(store, store->states);
	fdbag_clear(&store->inherited);
	fdstore_free(store->fdstore);
	crash_guard_free(store->guard);
	auto_close(&store->guard_fd);
	free(store);
}

static int read_state(struct store *store, struct state *state, struct snapshot *ret)
{
	if (store->last_read && store->last_read != state)
		state_file_end_read(store->last_read->file);
	store->last_read = state;
	return state_file_read(state->file, ret);
}

int store_read(struct store *store, const char *name, struct snapshot *ret)
{
	struct state *state = find_state(store, name);
	int r = state ? read_state(store, state, ret) : -ENOENT;

	if (r == 0 || r == -ENOENT || r == -ENOMEM)
		return r;
	log_fields(LOG_WARNING,
	           LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STATE_LOST, "COUNTERD_SET", name),
	           "the saved state of set %s cannot be used: %s; starting a new epoch", name,
	           loss_reason(r));
	return -EBADMSG;
}

bool store_has(const struct store *store, const char *name)
{
	return find_state(store, name);
}

unsigned store_version(const struct store *store, const char *name)
{
	return state_file_version(find_state(store, name)->file);
}

int store_for_each(struct store *store, store_visit_fn visit, void *userdata)
{
	int r = 0;

	for (struct state *state = store->states; r == 0 && state; state = state->hh.next) {
		struct snapshot bytes;
		int error = read_state(store, state, &bytes);

		if (error == -ENOMEM)
			return error;
		if (error == 0)
			r = visit(userdata, state_file_name(state->file), bytes,
			          state_file_version(state->file));
	}
	return r;
}

struct fdbag *store_inherited_fds(struct store *store)
{
	return &store->inherited;
}

static HOT int begin_write(struct store *store, const char *name, struct state **ret)
{
	struct state *state = find_state(store, name);

	if (!state) {
		struct state_file *file;
		int r = state_file_new(name, &file);

		if (r < 0)
			return r;
		state = add_state(store, file);
		if (!state)
			return -ENOMEM;
	}
	state->written = true;
	*ret = state;
	return 0;
}

static int end_write(struct state *state, int result)
{
	/* Going on from the state before would repeat sample numbers. A new epoch is honest. */
	if (result < 0)
		state_file_empty(state->file);
	return result;
}

HOT int store_write(struct store *store, const char *name, store_fn save, const void *userdata)
{
	AUTO_CLEAR(buffer) draft = { 0 };
	struct state *state;
	int r = begin_write(store, name, &state);

	if (r < 0)
		return r;
	draft = state_file_draft(state->file);
	save(userdata, &draft);
	return end_write(state, draft.failed
	                                ? -ENOMEM
	                                : state_file_write(state->file, draft.data, draft.size));
}

HOT int store_update(struct store *store, const char *name, state_file_fn save, const void *source)
{
	struct state *state;
	int r = begin_write(store, name, &state);

	return r < 0 ? r : end_write(state, state_file_update(state->file, save, source));
}

void store_empty(struct store *store, const char *name)
{
	struct state *state = find_state(store, name);

	if (state)
		state_file_empty(state->file);
}

void store_forget(struct store *store, const char *name)
{
	struct state *state = find_state(store, name);

	if (!state)
		return;
	/* systemd has the file until the next bundle. */
	state_file_empty(state->file);
	remove_state(store, state);
}

static void close_inherited(struct store *store)
{
	for (size_t i = 0; i < store->inherited.count; i++)
		if (store->inherited.entries[i].fd >= 0)
			poller_close_later(store->poller, TAKE_FD(store->inherited.entries[i].fd));
	fdbag_clear(&store->inherited);
}

static void log_unkept(const struct fdbag *fds, int error)
{
	log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED),
	           "cannot store %zu fds with systemd, so a restart may lose counts: %s",
	           fds->count,
	           error == -ETOOMANYREFS ? "raise LimitNOFILE to three times that"
	                                  : strerror(-error));
}

int store_keep(struct store *store, const struct fdbag *fds)
{
	AUTO_CLEAR(fdbag) files = { 0 };
	const struct fdbag *bags[] = { &files, fds };
	struct state *state, *next;
	int r;

	HASH_ITER (hh, store->states, state, next) {
		if (state->written)
			fdbag_add(&files, STATE_TOKEN, state_file_fd(state->file));
		else
			remove_state(store, state);
	}
	r = fdstore_replace(store->fdstore, bags, ARRAY_SIZE(bags));
	close_inherited(store);
	if (r < 0) {
		log_unkept(fds, r);
		return r;
	}
	crash_guard_restored(store->guard);
	return 0;
}

void store_keep_also(struct store *store, const struct fdbag *fds)
{
	int r = fdstore_add(store->fdstore, fds);

	if (r < 0)
		log_unkept(fds, r);
}
