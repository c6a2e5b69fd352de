/* Framing and dispatch, over a real socket. Messages are written with ' for " and | for NUL. */
#include <sys/param.h>
#include <sys/socket.h>

#include "support/test.h"
#include "support/varlink.h"

#define CALL(method, rest) "{'method':'org.test." method "'" rest "}|"
#define ECHO(n) CALL("Echo", ",'parameters':{'n':" #n "}")
#define ECHOED(n) "{'parameters':{'n':" #n "}}|"
#define HOLD CALL("Hold", ",'more':true")
#define SERVICE_ERROR(name, parameters)                                                            \
	"{'parameters':{" parameters "},'error':'org.varlink.service." name "'}|"
#define INVALID(name) SERVICE_ERROR("InvalidParameter", "'parameter':'" name "'")
#define LIMIT(name, value)                                                                         \
	"{'parameters':{'limit':'" name "','value':" #value "},'error':'org.test.Limit'}|"
/* The end of the connection, as a client sees it. */
#define CLOSED "."

static struct fixture {
	struct test_server test;
	struct varlink_call *held;
	unsigned echoes, produced, releases;
} fixture;

static void echo(struct varlink_call *call, UNUSED void *userdata)
{
	fixture.echoes++;
	varlink_call_reply(call, json_pack("{s:O}", "n", varlink_call_get(call, "n")), false);
}

static void send_filler(struct varlink_call *call, size_t size)
{
	varlink_call_reply(call, json_pack("{s:o}", "s", json_sprintf("%*s", (int)size, "")), true);
}

static void produce(void *call)
{
	fixture.produced++;
	send_filler(call, 1000);
}

static void release(UNUSED void *call)
{
	fixture.releases++;
}

static void hold(struct varlink_call *call, UNUSED void *userdata)
{
	static const struct varlink_call_ops ops = { produce, release };

	varlink_call_hold(call, &ops, call);
	fixture.held = call;
}

static int set_up(UNUSED void **state)
{
	static const struct varlink_field fields[] = { { "n", JSON_INTEGER, .required = true },
		                                       { "s", JSON_STRING },
		                                       { 0 } };
	static const struct varlink_method methods[] = { { "Echo", echo, fields },
		                                         { "Hold", hold, .streams = true },
		                                         { 0 } };
	static const struct varlink_interface interface = { "org.test", "text", methods };

	fixture = (struct fixture){ 0 };
	test_server_start(&fixture.test, &interface, NULL);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	test_server_stop(&fixture.test);
	return 0;
}

static size_t n_connections(void)
{
	test_server_settle(&fixture.test);
	return varlink_server_n_connections(fixture.test.server);
}

static int connect_client(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	assert_ok(
	        connect(fd, (struct sockaddr *)&fixture.test.address, sizeof(struct sockaddr_un)));
	return fd;
}

static void translate(char *text, size_t size, const char from[2], const char to[2])
{
	for (size_t i = 0; i < size; i++)
		if (text[i] == from[0] || text[i] == from[1])
			text[i] = to[text[i] == from[1]];
}

static void say_part(int fd, const char *text, size_t size)
{
	AUTO_FREE char *raw = strndup(text, size);

	translate(raw, size, "'|", "\"");
	assert_int_equal(send(fd, raw, size, MSG_NOSIGNAL), size);
}

static void say(int fd, const char *text)
{
	say_part(fd, text, strlen(text));
}

/* All that the server has to send by now. */
static char *hear(int fd)
{
	struct buffer heard = { 0 };
	char data[65536];
	ssize_t size;

	do {
		test_server_settle(&fixture.test);
		size = recv(fd, data, sizeof(data), 0);
		buffer_add(&heard, data, (size_t)MAX(size, 0));
	} while (size > 0);
	if (size == 0 || errno != EAGAIN)
		buffer_add_string(&heard, CLOSED);
	translate(heard.data, heard.size, "\"", "'|");
	return buffer_take_string(&heard);
}

static void expect(int fd, const char *expected)
{
	AUTO_FREE char *heard = hear(fd);

	assert_string_equal(heard, expected);
}

static void exchange(const char *request, const char *expected)
{
	AUTO_CLOSE int fd = connect_client();

	say(fd, request);
	expect(fd, expected);
}

static void test_exchanges(UNUSED void **state)
{
	static const char *const exchanges[][2] = {
		{ ECHO(1) ECHO(2), ECHOED(1) ECHOED(2) },
		{ ECHO(9223372036854775807), ECHOED(9223372036854775807) },
		{ " {\n'parameters' : {'n':1,'s':null},\t'method':'org.test.Echo'}\r\n|",
		  ECHOED(1) },
		{ CALL("Echo", ",'parameters':{'n':1},'more':true,'oneway':false,'upgrade':null"),
		  ECHOED(1) },
		{ CALL("Echo", ",'parameters':{'n':1},'com.vendor':{'x':1}"), ECHOED(1) },
		{ CALL("Echo", ",'parameters':{'n':1},'oneway':true") CALL("No", ",'oneway':true")
		          CALL("Hold", ",'oneway':true") ECHO(2),
		  ECHOED(2) },
		{ CALL("Echo", ",'parameters':{'n':1},'upgrade':true") ECHO(2),
		  INVALID("upgrade") ECHOED(2) },
		{ CALL("Echo", "") CALL("Echo", ",'parameters':null") ECHO(null),
		  INVALID("n") INVALID("n") INVALID("n") },
		{ ECHO(-1) ECHO(1.5) ECHO(true) ECHO(18446744073709551615),
		  INVALID("n") INVALID("n") INVALID("n") INVALID("n") },
		{ CALL("Echo", ",'parameters':{'n':1,'s':18446744073709551615}"), INVALID("s") },
		{ CALL("Echo", ",'parameters':{'n':1,'s':'a\\u0000b'}"), INVALID("s") },
		{ CALL("Echo", ",'parameters':{'n':1,'other':1}"), INVALID("other") },
		{ CALL("Echo", ",'parameters':[1]"), INVALID("parameters") },
		{ CALL("Hold", ""), SERVICE_ERROR("ExpectedMore", "") },
		{ CALL("echo", ""), SERVICE_ERROR("MethodNotFound", "'method':'org.test.echo'") },
		{ "{'method':'Echo'}|", SERVICE_ERROR("MethodNotFound", "'method':'Echo'") },
		{ "{'method':'org.tes.Echo'}|",
		  SERVICE_ERROR("InterfaceNotFound", "'interface':'org.tes'") },
		{ "{'method':'org.varlink.service.GetInfo'}|",
		  "{'parameters':{'vendor':'vendor','product':'product','version':'1','url':'url',"
		  "'interfaces':['org.test','org.varlink.service']}}|" },
		{ "{'method':'org.varlink.service.GetInterfaceDescription',"
		  "'parameters':{'interface':'org.test'}}|",
		  "{'parameters':{'description':'text'}}|" },
		{ "{'method':'org.varlink.service.GetInterfaceDescription',"
		  "'parameters':{'interface':'a.b'}}|",
		  SERVICE_ERROR("InterfaceNotFound", "'interface':'a.b'") },
	};

	for (size_t i = 0; i < ARRAY_SIZE(exchanges); i++)
		exchange(exchanges[i][0], exchanges[i][1]);
	assert_int_equal(n_connections(), 0);
}

static void test_a_malformed_call_closes_after_the_earlier_replies(UNUSED void **state)
{
	static const char *const malformed[] = {
		"|",
		"[]|",
		"1|",
		"{}|",
		"{'method':|",
		"{'method':1}|",
		"{'method':'a.\xff'}|",
		"{'method':'org.test.Echo\\u0000'}|",
		"{'method':'a.B'}{}|",
		CALL("Echo", ",'id':1"),
		CALL("Echo", ",'more':1"),
		CALL("Echo", ",'more':true,'oneway':true"),
		CALL("Echo", ",'upgrade':true,'oneway':true"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
		char request[256];

		snprintf(request, sizeof(request), ECHO(1) "%s" ECHO(2), malformed[i]);
		exchange(request, ECHOED(1) CLOSED);
	}
}

static void test_requests_may_be_cut_anywhere(UNUSED void **state)
{
	AUTO_CLEAR(buffer) requests = { 0 };
	AUTO_CLEAR(buffer) replies = { 0 };
	AUTO_CLOSE int fd = connect_client();
	uint64_t seed = 1;

	for (int i = 0; i < 1000; i++) {
		buffer_printf(&requests, CALL("Echo", ",'parameters':{'n':%d}"), i);
		buffer_printf(&replies, "{'parameters':{'n':%d}}|", i);
	}
	for (size_t done = 0, size; done < requests.size; done += size) {
		size = 1 + test_random(&seed) % (test_random(&seed) % 100 ? 60 : 9000);
		size = MIN(size, requests.size - done);
		say_part(fd, requests.data + done, size);
		test_server_settle(&fixture.test);
	}
	expect(fd, buffer_string(&replies));
}

static void exchange_padded(size_t size, const char *end, const char *expected)
{
	AUTO_CLEAR(buffer) request = { 0 };

	buffer_printf(&request, "%*s%s", (int)size, "{'method':'org.test.Echo'}", end);
	exchange(buffer_string(&request), expected);
}

static void exchange_nested(int depth, const char *expected)
{
	static const char open[] = "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[";
	static const char shut[] = "]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]";
	char request[256];

	snprintf(request, sizeof(request), CALL("Echo", ",'a.b':'\\'%s','c.d':%.*s%.*s"), open,
	         depth - 1, open, depth - 1, shut);
	exchange(request, expected);
}

static void test_size_and_depth_are_limited(UNUSED void **state)
{
	exchange_padded(VARLINK_MAX_REQUEST_BYTES, "|", INVALID("n"));
	exchange_padded(VARLINK_MAX_REQUEST_BYTES + 1, "|", LIMIT("requestBytes", 16384) CLOSED);
	exchange_padded(VARLINK_MAX_REQUEST_BYTES + 1, "", LIMIT("requestBytes", 16384) CLOSED);
	exchange_nested(VARLINK_MAX_REQUEST_DEPTH, INVALID("n"));
	exchange_nested(VARLINK_MAX_REQUEST_DEPTH + 1, LIMIT("requestDepth", 32) CLOSED);
}

static void test_a_stream_holds_back_later_calls_and_outlasts_a_half_close(UNUSED void **state)
{
	AUTO_CLOSE int fd = connect_client();

	say(fd, HOLD ECHO(1));
	shutdown(fd, SHUT_WR);
	expect(fd, "");
	varlink_call_reply(fixture.held, json_object(), true);
	expect(fd, "{'parameters':{},'continues':true}|");
	assert_int_equal(fixture.echoes, 0);
	varlink_call_reply(fixture.held, json_object(), false);
	varlink_call_reply(fixture.held, json_object(), false);
	assert_int_equal(fixture.releases, 0);
	expect(fd, "{'parameters':{}}|" ECHOED(1) CLOSED);
	assert_int_equal(fixture.releases, 1);
}

static void test_a_silent_stream_notices_a_close(UNUSED void **state)
{
	for (unsigned half_close = 0; half_close < 2; half_close++) {
		int fd = connect_client();

		say(fd, HOLD);
		if (half_close)
			shutdown(fd, SHUT_WR);
		assert_int_equal(n_connections(), 1);
		assert_int_equal(fixture.releases, half_close);
		close(fd);
		assert_int_equal(n_connections(), 0);
		assert_int_equal(fixture.releases, half_close + 1);
	}
}

static void test_a_close_cancels_what_follows_a_call_that_wants_a_reply(UNUSED void **state)
{
	int fd = connect_client();

	say(fd, CALL("Echo", ",'parameters':{'n':1},'oneway':true") ECHO(2) ECHO(3));
	close(fd);
	assert_int_equal(n_connections(), 0);
	assert_int_equal(fixture.echoes, 2);

	fd = connect_client();
	say(fd, HOLD);
	close(fd);
	assert_int_equal(n_connections(), 0);
	assert_null(fixture.held);
}

static void test_a_paced_call_waits_for_its_reader(UNUSED void **state)
{
	AUTO_CLOSE int fd = connect_client();
	AUTO_FREE char *heard = NULL;
	char data[200000];
	unsigned stalled_at;
	ssize_t size;

	say(fd, HOLD);
	expect(fd, "");
	varlink_call_pace(fixture.held, true);
	test_server_settle(&fixture.test);
	assert_false(varlink_call_has_room(fixture.held));
	stalled_at = fixture.produced;

	size = recv(fd, data, sizeof(data), 0);
	test_server_settle(&fixture.test);
	assert_true(fixture.produced > stalled_at);
	varlink_call_pace(fixture.held, false);
	heard = hear(fd);
	assert_int_equal((size_t)size + strlen(heard),
	                 fixture.produced *
	                         (1000 + strlen("{'parameters':{'s':''},'continues':true}|")));
}

static void test_stalled_clients_use_up_only_their_queues(UNUSED void **state)
{
	AUTO_CLOSE int stalled = connect_client();
	AUTO_CLOSE int other = connect_client();
	AUTO_FREE char *heard = NULL;

	say(stalled, HOLD);
	expect(stalled, "");
	send_filler(fixture.held, 4 * TEST_QUEUED_BYTES);
	say(other, ECHO(1) HOLD);
	expect(other, ECHOED(1));
	send_filler(fixture.held, 4 * TEST_QUEUED_BYTES);
	expect(other, LIMIT("queuedBytes", 1048576));

	close(TAKE_FD(stalled));
	say(other, HOLD);
	expect(other, "");
	send_filler(fixture.held, 4 * TEST_QUEUED_BYTES);
	heard = hear(other);
	assert_true(strlen(heard) > 4 * TEST_QUEUED_BYTES);
	send_filler(fixture.held, VARLINK_MAX_REPLY_BYTES);
	expect(other, LIMIT("replyBytes", 16777216));
}

/* Its socket is too full for a reply, and it has sent more than was read. */
static void test_a_client_that_waits_for_its_users_quota_costs_nothing(UNUSED void **state)
{
	AUTO_CLOSE int behind = connect_client();
	AUTO_CLOSE int stalled = connect_client();
	AUTO_FREE char *heard = NULL;
	struct varlink_call *call;
	int socket_bytes;

	say(behind, HOLD);
	expect(behind, "");
	call = fixture.held;
	say(stalled, HOLD);
	expect(stalled, "");
	assert_ok(getsockopt(behind, SOL_SOCKET, SO_SNDBUF, &socket_bytes,
	                     &(socklen_t){ sizeof(int) }));
	for (int i = 0; i < 4; i++)
		send_filler(call, (size_t)socket_bytes / 10);
	varlink_call_reply(call, json_object(), false);
	send_filler(fixture.held, 4 * TEST_QUEUED_BYTES);

	/* A loop that spins would never settle. */
	say(behind, ECHO(1));
	test_server_settle(&fixture.test);
	assert_int_equal(fixture.echoes, 0);
	heard = hear(behind);
	assert_contains(heard, ECHOED(1));
}

static void test_a_surplus_connection_is_told_why(UNUSED void **state)
{
	int fds[TEST_CONNECTIONS];

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = connect_client();
	assert_int_equal(n_connections(), TEST_CONNECTIONS);
	for (int i = 0; i < 2 * VARLINK_EXTRA_FDS; i++) {
		AUTO_CLOSE int fd = connect_client();

		/* Just the turn that refuses it: by a later one it may have lingered enough. */
		assert_ok(event_base_loop(fixture.test.base, EVLOOP_ONCE));
		say(fd, ECHO(1));
		expect(fd, LIMIT("connections", 16) CLOSED);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		close(fds[i]);
	assert_int_equal(n_connections(), 0);
	exchange(ECHO(1), ECHOED(1));
}

static void test_a_stop_completes_a_stalled_stream(UNUSED void **state)
{
	static const char end[] = "true}|{'parameters':{},'error':'org.test.Stop'}|" CLOSED;
	AUTO_CLOSE int fd = connect_client();
	AUTO_FREE char *heard = NULL;

	say(fd, HOLD);
	expect(fd, "");
	while (varlink_call_has_room(fixture.held))
		send_filler(fixture.held, 7000);
	varlink_server_free(TAKE_PTR(fixture.test.server));
	assert_int_equal(fixture.releases, 1);
	heard = hear(fd);
	assert_string_equal(heard + strlen(heard) - strlen(end), end);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_exchanges),
		TEST(test_a_malformed_call_closes_after_the_earlier_replies),
		TEST(test_requests_may_be_cut_anywhere),
		TEST(test_size_and_depth_are_limited),
		TEST(test_a_stream_holds_back_later_calls_and_outlasts_a_half_close),
		TEST(test_a_silent_stream_notices_a_close),
		TEST(test_a_close_cancels_what_follows_a_call_that_wants_a_reply),
		TEST(test_a_paced_call_waits_for_its_reader),
		TEST(test_stalled_clients_use_up_only_their_queues),
		TEST(test_a_client_that_waits_for_its_users_quota_costs_nothing),
		TEST(test_a_surplus_connection_is_told_why),
		TEST(test_a_stop_completes_a_stalled_stream),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
