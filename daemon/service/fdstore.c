/*
 * The last close of a tracepoint blocks for 50 ms, and closing a bundle may be that for hundreds.
 * So a removed bundle stays open here until a barrier shows that systemd has let go of it, and is
 * then closed off the loop.
 */
#include "service/fdstore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/hash.h"
#include "base/number.h"
#include "service/log.h"

/* The names in the fd store are a released format. */
#define NAME_PREFIX "parcel-"
#define ADDENDUM_PREFIX "addendum-"

/* Past this many, systemd is not keeping up, and more messages could block the loop. */
#define MAX_UNCONFIRMED 2

#define EXIT_WAIT_USEC (2 * USEC_PER_SEC)

struct entry {
	struct fdstore *fdstore;
	struct fd_bundle bundle;
	char name[256];
	/* 0 for what is not named like a bundle. */
	uint64_t number;
	/* It is an addendum whose fds are in no bundle yet, so it must stay. */
	bool is_needed;
	/* Once it is removed: a pipe, which systemd closes when it has read that far. */
	struct poller_item barrier;
	struct entry *prev, *next;
};

struct fdstore {
	struct poller *poller;
	uint64_t last_number;
	/* Newest first, and addenda last. Several bundles only until the first is stored. */
	struct entry *stored;
	struct entry *removed;
	size_t n_removed;
	/* Waits for systemd to catch up. */
	struct entry *unsent;
};

static int entry_new(struct fdstore *fdstore, struct entry **ret)
{
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct entry){ .fdstore = fdstore, .barrier.fd = -1 };
	*ret = entry;
	return 0;
}

static void entry_free(struct entry *entry)
{
	if (!entry)
		return;
	poller_item_close(&entry->barrier);
	fd_bundle_close(&entry->bundle, entry->fdstore->poller);
	free(entry);
}
DEFINE_AUTO(entry, entry_free)

static int send_unsent(struct fdstore *fdstore);

static void send_unsent_or_log(struct fdstore *fdstore)
{
	int r = fdstore->unsent ? send_unsent(fdstore) : 0;

	if (r < 0)
		log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED),
		           "cannot pass the counters to systemd: %s", strerror(-r));
}

static void on_barrier(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct entry *entry = userdata;
	struct fdstore *fdstore = entry->fdstore;

	DL_DELETE(fdstore->removed, entry);
	fdstore->n_removed--;
	entry_free(entry);
	if (fdstore->n_removed < MAX_UNCONFIRMED)
		send_unsent_or_log(fdstore);
}

/* sd_notify_barrier(), without the wait. */
static int entry_await_barrier(struct entry *entry)
{
	int ends[2], r;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	entry->barrier.fd = ends[0];
	r = sd_pid_notify_with_fds(0, false, "BARRIER=1", &ends[1], 1);
	close(ends[1]);
	if (r < 0)
		return r;
	return poller_add(entry->fdstore->poller, &entry->barrier, 0, on_barrier, entry);
}

static void remove_stored(struct fdstore *fdstore)
{
	struct entry *entry, *next;

	DL_FOREACH_SAFE (fdstore->stored, entry, next) {
		if (entry->is_needed)
			continue;
		/* It stays on the list, for the next fdstore_replace() to try again. */
		if (sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", entry->name) < 0)
			continue;
		DL_DELETE(fdstore->stored, entry);
		if (entry_await_barrier(entry) < 0) {
			entry_free(entry);
			continue;
		}
		DL_APPEND(fdstore->removed, entry);
		fdstore->n_removed++;
	}
}

static int entry_send(struct entry *entry, const char *prefix, uint64_t number)
{
	char message[sizeof(entry->name) + 32];

	snprintf(entry->name, sizeof(entry->name), "%s%" PRIu64, prefix, number);
	/* systemd would take the hang-up of a socket with no sender as a sign to drop it. */
	snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", entry->name);
	return sd_pid_notify_with_fds(0, false, message, entry->bundle.sockets,
	                              entry->bundle.n_sockets);
}

static int send_unsent(struct fdstore *fdstore)
{
	AUTO(entry) entry = TAKE_PTR(fdstore->unsent);
	int r;

	entry->number = ++fdstore->last_number;
	r = entry_send(entry, NAME_PREFIX, entry->number);
	if (r < 0)
		return r;
	remove_stored(fdstore);
	DL_PREPEND(fdstore->stored, entry);
	entry = NULL;
	return 0;
}

int fdstore_new(struct poller *poller, struct fdstore **ret)
{
	struct fdstore *fdstore = calloc(1, sizeof(*fdstore));

	if (!fdstore)
		return -ENOMEM;
	fdstore->poller = poller;
	*ret = fdstore;
	return 0;
}

void fdstore_free(struct fdstore *fdstore)
{
	struct entry *entry, *next;

	if (!fdstore)
		return;
	send_unsent_or_log(fdstore);
	if (fdstore->removed)
		sd_notify_barrier(false, EXIT_WAIT_USEC);
	DL_CONCAT(fdstore->removed, fdstore->stored);
	DL_FOREACH_SAFE (fdstore->removed, entry, next)
		entry_free(entry);
	free(fdstore);
}

static int newest_first(const struct entry *a, const struct entry *b)
{
	return (a->number < b->number) - (a->number > b->number);
}

int fdstore_inherit(struct fdstore *fdstore, const char *name, int fd)
{
	struct entry *entry;

	DL_FOREACH (fdstore->stored, entry)
		if (strcmp(entry->name, name) == 0 &&
		    entry->bundle.n_sockets < FD_BUNDLE_MAX_SOCKETS)
			break;
	if (!entry) {
		int r = entry_new(fdstore, &entry);

		if (r < 0) {
			close(fd);
			return r;
		}
		snprintf(entry->name, sizeof(entry->name), "%s", name);
		if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
		    number_parse(name + strlen(NAME_PREFIX), 10, &entry->number) == 0 &&
		    entry->number > fdstore->last_number)
			fdstore->last_number = entry->number;
		DL_INSERT_INORDER(fdstore->stored, entry, newest_first);
	}
	entry->bundle.sockets[entry->bundle.n_sockets++] = fd;
	return 0;
}

/* A damaged one costs only its own fds. */
static int unpack_addenda(const struct fdstore *fdstore, struct fdbag *bag)
{
	const struct entry *entry;

	DL_FOREACH (fdstore->stored, entry)
		if (strncmp(entry->name, ADDENDUM_PREFIX, strlen(ADDENDUM_PREFIX)) == 0 &&
		    fd_bundle_unpack(&entry->bundle, bag) == -ENOMEM)
			return -ENOMEM;
	return 0;
}

int fdstore_unpack(struct fdstore *fdstore, struct fdbag *bag)
{
	struct entry *entry;
	int failure = -ENOENT;

	DL_FOREACH (fdstore->stored, entry) {
		/* A name that we never give is from another version. */
		int r = entry->number > 0 ? fd_bundle_unpack(&entry->bundle, bag)
		                          : -EPROTONOSUPPORT;

		r = r ?: unpack_addenda(fdstore, bag);
		if (r == 0)
			return 0;
		/* These closes are quick, as the bundle still holds every one. */
		fdbag_clear(bag);
		if (entry == fdstore->stored)
			failure = r;
	}
	return failure;
}

int fdstore_replace(struct fdstore *fdstore, const struct fdbag *const *bags, size_t n_bags)
{
	AUTO(entry) entry = NULL;
	int r = entry_new(fdstore, &entry);

	if (r == 0)
		r = fd_bundle_pack(&entry->bundle, bags, n_bags);
	if (r < 0)
		return r;
	entry_free(fdstore->unsent);
	fdstore->unsent = TAKE_PTR(entry);
	for (struct entry *stored = fdstore->stored; stored; stored = stored->next)
		stored->is_needed = false;
	return fdstore->n_removed < MAX_UNCONFIRMED ? send_unsent(fdstore) : 0;
}

int fdstore_add(struct fdstore *fdstore, const struct fdbag *bag)
{
	AUTO(entry) entry = NULL;
	int r = entry_new(fdstore, &entry);

	r = r ?: fd_bundle_pack(&entry->bundle, &bag, 1);
	r = r ?: entry_send(entry, ADDENDUM_PREFIX, fdbag_new_token());
	if (r < 0)
		return r;
	entry->is_needed = true;
	DL_APPEND(fdstore->stored, entry);
	entry = NULL;
	return 0;
}
