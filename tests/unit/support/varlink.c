#include "support/varlink.h"

#include "api/socket.h"
#include "support/test.h"

void test_server_start(struct test_server *test, const struct varlink_interface *interface,
                       void *userdata)
{
	const struct varlink_config config = {
		.vendor = "vendor",
		.product = "product",
		.version = "1",
		.url = "url",
		.interface = interface,
		.quota = { .connections = 4 * TEST_CONNECTIONS,
		           .user_connections = TEST_CONNECTIONS,
		           .user_queued_bytes = TEST_QUEUED_BYTES,
		           .user_socket_bytes = TEST_QUEUED_BYTES,
		           .user_requests_per_second = 1000000,
		           .user_loop_percent = 100,
		           .burst_seconds = 3600 },
		.limit_error = "org.test.Limit",
		.stop_error = "org.test.Stop",
		.userdata = userdata,
	};
	int fd;

	*test = (struct test_server){ .base = event_base_new(),
		                      .directory = "/tmp/counterd-XXXXXX",
		                      .address = { .sun_family = AF_UNIX } };
	assert_non_null(test->base);
	assert_non_null(mkdtemp(test->directory));
	snprintf(test->address.sun_path, sizeof(test->address.sun_path), "%s/socket",
	         test->directory);
	fd = api_listen(test->address.sun_path, NULL);
	assert_true(fd >= 0);
	assert_ok(varlink_server_new(test->base, fd, &config, &test->server));
	varlink_server_start(test->server);
}

void test_server_stop(struct test_server *test)
{
	varlink_server_free(test->server);
	event_base_free(test->base);
	assert_ok(unlink(test->address.sun_path));
	assert_ok(rmdir(test->directory));
}

/* With this flag libevent returns only after a turn in which no callback ran. */
void test_server_settle(const struct test_server *test)
{
	assert_true(event_base_loop(test->base, EVLOOP_NONBLOCK) >= 0);
}
