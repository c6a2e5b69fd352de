#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "service/fd_bundle.h"

#define N_FILES 7

/* Tokens from 1, each for the eventfd that holds token % N_FILES + 1. */
static void pack(struct fd_bundle *bundle, size_t count)
{
	AUTO_CLEAR(fdbag) first = { 0 };
	AUTO_CLEAR(fdbag) rest = { 0 };
	const struct fdbag *bags[] = { &first, &rest };
	int files[N_FILES];

	for (unsigned i = 0; i < N_FILES; i++)
		files[i] = eventfd(i + 1, 0);
	for (size_t token = 1; token <= count; token++)
		fdbag_add(token <= 3 ? &first : &rest, token, files[token % N_FILES]);
	assert_ok(fd_bundle_pack(bundle, bags, ARRAY_SIZE(bags)));
	for (unsigned i = 0; i < N_FILES; i++)
		close(files[i]);
}

static void assert_holds(const struct fd_bundle *bundle, size_t count)
{
	AUTO_CLEAR(fdbag) bag = { .owning = true };

	assert_ok(fd_bundle_unpack(bundle, &bag));
	assert_int_equal(bag.count, count);
	for (size_t token = 1; token <= count; token++) {
		AUTO_CLOSE int fd = fdbag_take(&bag, token);
		eventfd_t value;

		assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
		assert_ok(eventfd_read(fd, &value));
		assert_int_equal(value, token % N_FILES + 1);
		assert_ok(eventfd_write(fd, value));
	}
}

static int unpack_and_drop(const struct fd_bundle *bundle)
{
	AUTO_CLEAR(fdbag) bag = { .owning = true };

	return fd_bundle_unpack(bundle, &bag);
}

static void fd_bundle_clear(struct fd_bundle *bundle)
{
	AUTO(poller) poller = NULL;

	assert_ok(poller_new(&poller));
	fd_bundle_close(bundle, poller);
}

static rlim_t set_fd_limit(rlim_t soft)
{
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = MIN(soft, limit.rlim_max);
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	return limit.rlim_cur;
}

static void test_fds_come_back_as_often_as_asked(UNUSED void **state)
{
	static const size_t counts[] = { 0, 1, 3, 255, 256, 257, 700 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		AUTO_CLEAR(fd_bundle) bundle = { 0 };

		pack(&bundle, counts[i]);
		assert_holds(&bundle, counts[i]);
		assert_holds(&bundle, counts[i]);
	}
}

static void test_more_than_a_socket_holds(UNUSED void **state)
{
	size_t count = MIN(set_fd_limit(RLIM_INFINITY) - 100, 60000);
	AUTO_CLEAR(fd_bundle) bundle = { 0 };
	int moved;

	pack(&bundle, count);
	assert_holds(&bundle, count);
	if (bundle.n_sockets == 1)
		skip_because("one socket holds all that the fd limit allows");

	moved = bundle.sockets[0];
	bundle.sockets[0] = bundle.sockets[bundle.n_sockets - 1];
	bundle.sockets[bundle.n_sockets - 1] = moved;
	assert_holds(&bundle, count);

	close(bundle.sockets[--bundle.n_sockets]);
	assert_int_equal(unpack_and_drop(&bundle), -EBADMSG);
}

static void test_a_try_that_stopped_halfway_spoils_nothing(UNUSED void **state)
{
	AUTO_CLEAR(fd_bundle) bundle = { 0 };

	pack(&bundle, 700);
	set_fd_limit(400);
	assert_int_equal(unpack_and_drop(&bundle), -EMFILE);
	set_fd_limit(RLIM_INFINITY);
	assert_holds(&bundle, 700);
}

static int unpack_message(const void *message, size_t size)
{
	AUTO_CLEAR(fd_bundle) bundle = { .n_sockets = 1 };
	int pair[2];

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	assert_int_equal(write(pair[1], message, size), size);
	close(pair[1]);
	bundle.sockets[0] = pair[0];
	return unpack_and_drop(&bundle);
}

static void test_what_is_not_a_bundle(UNUSED void **state)
{
	AUTO_CLEAR(fd_bundle) no_socket = { .sockets = { eventfd(0, 0) }, .n_sockets = 1 };
	struct {
		char magic[8];
		uint64_t version, total, token;
	} message = { "cntrfds", 1, 1, 5 };

	assert_int_equal(unpack_and_drop(&no_socket), -EBADMSG);
	assert_int_equal(unpack_message("junk", 4), -EBADMSG);
	/* A token with no fd. */
	assert_int_equal(unpack_message(&message, sizeof(message)), -EBADMSG);
	message.version = 1000;
	assert_int_equal(unpack_message(&message, sizeof(message)), -EPROTONOSUPPORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_fds_come_back_as_often_as_asked),
		cmocka_unit_test(test_more_than_a_socket_holds),
		cmocka_unit_test(test_a_try_that_stopped_halfway_spoils_nothing),
		cmocka_unit_test(test_what_is_not_a_bundle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
