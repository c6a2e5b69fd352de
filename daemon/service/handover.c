/*
 * The last close of a tracepoint blocks for 50 ms, and closing a parcel may be that for hundreds.
 * So a removed parcel stays open here until a barrier shows that systemd has let go of it, and is
 * then closed off the loop.
 */
#include "service/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/hash.h"
#include "base/number.h"
#include "service/log.h"

#define NAME_PREFIX "parcel-"

/* Past this many, systemd is not keeping up, and more messages could block the loop. */
#define MAX_UNCONFIRMED 2

#define EXIT_WAIT_USEC (2 * USEC_PER_SEC)

struct entry {
	struct handover *handover;
	struct parcel parcel;
	char name[256];
	/* 0 for what is not named like a parcel. */
	uint64_t number;
	/* Once it is removed: a pipe, which systemd closes when it has read that far. */
	struct poller_item barrier;
	struct entry *prev, *next;
};

struct handover {
	struct poller *poller;
	uint64_t last_number;
	/* Newest first. More than one only until the first handover. */
	struct entry *stored;
	struct entry *removed;
	size_t n_removed;
	/* Waits for systemd to catch up. */
	struct entry *unsent;
};

static int entry_new(struct handover *handover, struct entry **ret)
{
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct entry){ .handover = handover, .barrier.fd = -1 };
	*ret = entry;
	return 0;
}

static void entry_free(struct entry *entry)
{
	if (!entry)
		return;
	poller_item_close(&entry->barrier);
	parcel_close(&entry->parcel, entry->handover->poller);
	free(entry);
}
DEFINE_AUTO(entry, entry_free)

static int send_unsent(struct handover *handover);

static void send_unsent_or_log(struct handover *handover)
{
	int r = handover->unsent ? send_unsent(handover) : 0;

	if (r < 0)
		log_fields(LOG_WARNING, LOG_FIELDS("MESSAGE_ID", MESSAGE_ID_STORE_FAILED),
		           "cannot pass the counters to systemd: %s", strerror(-r));
}

static void on_barrier(UNUSED evutil_socket_t fd, UNUSED short what, void *userdata)
{
	struct entry *entry = userdata;
	struct handover *handover = entry->handover;

	DL_DELETE(handover->removed, entry);
	handover->n_removed--;
	entry_free(entry);
	if (handover->n_removed < MAX_UNCONFIRMED)
		send_unsent_or_log(handover);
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
	return poller_add(entry->handover->poller, &entry->barrier, 0, on_barrier, entry);
}

static void remove_stored(struct handover *handover)
{
	struct entry *entry, *next;

	DL_FOREACH_SAFE (handover->stored, entry, next) {
		/* It stays on the list, for the next handover to try again. */
		if (sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", entry->name) < 0)
			continue;
		DL_DELETE(handover->stored, entry);
		if (entry_await_barrier(entry) < 0) {
			entry_free(entry);
			continue;
		}
		DL_APPEND(handover->removed, entry);
		handover->n_removed++;
	}
}

static int send_unsent(struct handover *handover)
{
	AUTO(entry) entry = TAKE_PTR(handover->unsent);
	char message[sizeof(entry->name) + 32];
	int r;

	entry->number = ++handover->last_number;
	snprintf(entry->name, sizeof(entry->name), NAME_PREFIX "%" PRIu64, entry->number);
	/* systemd would take the hang-up of a socket with no sender as a sign to drop it. */
	snprintf(message, sizeof(message), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", entry->name);
	r = sd_pid_notify_with_fds(0, false, message, entry->parcel.sockets,
	                           entry->parcel.n_sockets);
	if (r < 0)
		return r;
	remove_stored(handover);
	DL_PREPEND(handover->stored, entry);
	entry = NULL;
	return 0;
}

int handover_new(struct poller *poller, struct handover **ret)
{
	struct handover *handover = calloc(1, sizeof(*handover));

	if (!handover)
		return -ENOMEM;
	handover->poller = poller;
	*ret = handover;
	return 0;
}

void handover_free(struct handover *handover)
{
	struct entry *entry, *next;

	if (!handover)
		return;
	send_unsent_or_log(handover);
	if (handover->removed)
		sd_notify_barrier(false, EXIT_WAIT_USEC);
	DL_CONCAT(handover->removed, handover->stored);
	DL_FOREACH_SAFE (handover->removed, entry, next)
		entry_free(entry);
	free(handover);
}

static int newest_first(const struct entry *a, const struct entry *b)
{
	return (a->number < b->number) - (a->number > b->number);
}

int handover_inherit(struct handover *handover, const char *name, int fd)
{
	struct entry *entry;

	DL_FOREACH (handover->stored, entry)
		if (strcmp(entry->name, name) == 0 && entry->parcel.n_sockets < PARCEL_MAX_SOCKETS)
			break;
	if (!entry) {
		int r = entry_new(handover, &entry);

		if (r < 0) {
			close(fd);
			return r;
		}
		snprintf(entry->name, sizeof(entry->name), "%s", name);
		if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0 &&
		    number_parse(name + strlen(NAME_PREFIX), 10, &entry->number) == 0 &&
		    entry->number > handover->last_number)
			handover->last_number = entry->number;
		DL_INSERT_INORDER(handover->stored, entry, newest_first);
	}
	entry->parcel.sockets[entry->parcel.n_sockets++] = fd;
	return 0;
}

int handover_unpack(struct handover *handover, struct fdbag *bag)
{
	struct entry *entry;
	int failure = -ENOENT;

	DL_FOREACH (handover->stored, entry) {
		/* A name that we never give is from another version. */
		int r = entry->number > 0 ? parcel_unpack(&entry->parcel, bag) : -EPROTONOSUPPORT;

		if (r == 0)
			return 0;
		/* These closes are quick, as the parcel still holds every one. */
		fdbag_clear(bag);
		if (entry == handover->stored)
			failure = r;
	}
	return failure;
}

int handover_store(struct handover *handover, const struct fdbag *const *bags, size_t n_bags)
{
	AUTO(entry) entry = NULL;
	int r = entry_new(handover, &entry);

	if (r == 0)
		r = parcel_pack(&entry->parcel, bags, n_bags);
	if (r < 0)
		return r;
	entry_free(handover->unsent);
	handover->unsent = TAKE_PTR(entry);
	return handover->n_removed < MAX_UNCONFIRMED ? send_unsent(handover) : 0;
}
