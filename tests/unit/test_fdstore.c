#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "service/fdstore.h"

#define N_STEPS 40
#define N_SEEDS 50
/* Removing one takes two messages, and a sender blocks once 11 are unread. */
#define MAX_STORED 4

/* Plays systemd. It acts on each message at once, but may take long to answer a barrier. */
struct manager {
	int socket;
	struct stored_fd {
		char name[64];
		int fd;
	} stored[MAX_STORED + 2];
	size_t n_stored;
	int barriers[N_STEPS];
	size_t n_barriers;
	size_t n_bundles;
};

static void manager_listen(struct manager *manager)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(address.sun_family);

	manager->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	/* With no path, the kernel picks an abstract name. */
	assert_ok(bind(manager->socket, (struct sockaddr *)&address, size));
	size = sizeof(address);
	assert_ok(getsockname(manager->socket, (struct sockaddr *)&address, &size));
	address.sun_path[0] = '@';
	assert_ok(setenv("NOTIFY_SOCKET", address.sun_path, true));
}

static void manager_remove(struct manager *manager, const char *name)
{
	for (size_t i = manager->n_stored; i-- > 0;)
		if (strcmp(manager->stored[i].name, name) == 0) {
			close(manager->stored[i].fd);
			manager->stored[i] = manager->stored[--manager->n_stored];
		}
}

/* Returns false if there is no message. */
static bool manager_read(struct manager *manager)
{
	char text[256] = "", name[64];
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	struct iovec part = { text, sizeof(text) - 1 };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int fd;

	if (recvmsg(manager->socket, &message, 0) < 0)
		return false;
	assert_false(message.msg_flags & MSG_CTRUNC);
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	if (sscanf(text, "FDSTORE=1\nFDPOLL=0\nFDNAME=%63s", name) == 1) {
		struct stored_fd *stored = &manager->stored[manager->n_stored++];

		snprintf(stored->name, sizeof(stored->name), "%s", name);
		stored->fd = fd;
		manager->n_bundles += strncmp(name, "parcel-", strlen("parcel-")) == 0;
	} else if (sscanf(text, "FDSTOREREMOVE=1\nFDNAME=%63s", name) == 1) {
		manager_remove(manager, name);
	} else {
		assert_string_equal(text, "BARRIER=1");
		manager->barriers[manager->n_barriers++] = fd;
	}
	return true;
}

static void manager_answer_barriers(struct manager *manager)
{
	while (manager->n_barriers > 0)
		close(manager->barriers[--manager->n_barriers]);
}

/* What a daemon would get if this one were killed now: the tokens from 1 to `last`, at least. */
static void assert_successor_gets(const struct manager *manager, struct poller *poller,
                                  uint64_t last)
{
	AUTO_CLEAR(fdbag) bag = { .owning = true };
	struct fdstore *fdstore;

	assert_ok(fdstore_new(poller, &fdstore));
	for (size_t i = 0; i < manager->n_stored; i++)
		assert_ok(fdstore_inherit(fdstore, manager->stored[i].name,
		                          dup(manager->stored[i].fd)));
	assert_ok(fdstore_unpack(fdstore, &bag));
	for (uint64_t token = 1; token <= last; token++)
		assert_true(fdbag_has(&bag, token));
	fdstore_free(fdstore);
}

/* Returns how many bundles were sent late, behind an addendum that they lack. */
static size_t play(uint64_t seed, struct poller *poller)
{
	AUTO_CLEAR(fdbag) all = { 0 };
	AUTO_CLOSE int file = eventfd(0, 0);
	const struct fdbag *bags[] = { &all };
	struct manager manager = { 0 };
	struct fdstore *fdstore;
	size_t n_bundled = 0, n_late = 0;

	manager_listen(&manager);
	fdbag_add(&all, 1, file);
	assert_ok(fdstore_new(poller, &fdstore));
	for (int step = 0; step < N_STEPS; step++) {
		uint64_t choice = step == 0 ? 0 : test_below(&seed, 4);
		size_t n_bundles = manager.n_bundles;

		if (choice < 2) {
			assert_ok(fdstore_replace(fdstore, bags, ARRAY_SIZE(bags)));
			n_bundled = all.count;
		} else if (choice == 2 && manager.n_stored < MAX_STORED) {
			AUTO_CLEAR(fdbag) one = { 0 };

			fdbag_add(&one, all.count + 1, file);
			fdbag_add(&all, all.count + 1, file);
			assert_ok(fdstore_add(fdstore, &one));
		} else {
			manager_answer_barriers(&manager);
			assert_true(event_base_loop(poller->base, EVLOOP_NONBLOCK) >= 0);
		}
		while (manager_read(&manager))
			assert_successor_gets(&manager, poller, all.count);
		n_late += manager.n_bundles > n_bundles && n_bundled < all.count;
	}

	/* Nobody would answer the barrier that it waits for at exit. */
	assert_ok(unsetenv("NOTIFY_SOCKET"));
	fdstore_free(fdstore);
	manager_answer_barriers(&manager);
	while (manager.n_stored > 0)
		close(manager.stored[--manager.n_stored].fd);
	close(manager.socket);
	return n_late;
}

static void test_a_kill_after_any_message_loses_no_fd(UNUSED void **state)
{
	size_t n_late = 0;

	for (uint64_t seed = 1; seed <= N_SEEDS; seed++) {
		AUTO(poller) poller = NULL;

		assert_ok(poller_new(&poller));
		n_late += play(seed, poller);
	}
	assert_true(n_late > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_kill_after_any_message_loses_no_fd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
